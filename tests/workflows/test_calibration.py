import numpy as np
import pandas as pd
import pytest
from scipy import stats

from workflows import calibration


def test_tally_counts_tested_variants_against_their_truth():
    z = np.zeros(100)
    z[[0, 30, 35, 60, 61, 62]] = [6, 2, 4, 5, -3.5, 9]
    result = pd.DataFrame(
        {"beta": z, "standard_error": 1, "neg_log_10_p_value": -np.log10(stats.chi2.sf(z**2, 1)), "status": "ok"}
    )
    result.loc[[20, 62], "status"] = "rare"
    causal = pd.DataFrame({"row": [0, 20, 30, 35, 49], "effect": [5, 1, 2, 4, 3]})
    assert calibration.tally(
        result, np.arange(100) >= 50, np.arange(100) >= 55, causal, known_effects=True
    ) == pytest.approx(
        {"null": 49, "null_chi_square": 37.25, "null_covered": 47, "below_0.001": 2, "below_1e-05": 1}
        | {"beside": 39, "beside_chi_square": 37.25, "beside_below": 1}
        | {"causal": 4, "causal_chi_square": 56, "isolated": 2, "isolated_covered": 1}
    )


def test_the_interval_covers_the_rate_when_false_positives_clump():
    rng, tests = np.random.default_rng(0), np.full(100, 20_000)
    intervals = np.array([calibration.excess(3 * rng.poisson(0.2 / 3, 100), tests, 1e-5) for _ in range(500)])
    assert 0.93 < ((intervals[:, 1] < 1) & (intervals[:, 2] > 1)).mean() < 0.995
    assert calibration.excess(np.zeros(100), tests, 1e-5) == pytest.approx((0, 0, -np.log(0.025) / 20))


def test_the_study_runs_its_special_scenarios(capsys):
    size = "--null-tests 1000 --variants 2000 --max-samples 300 --workers 1"
    calibration.main(f"--scenarios major misplaced breeding-4000 --methods mcei {size}".split())
    header, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    major, misplaced, breeding = (dict(zip(header, row, strict=True)) for row in rows)
    assert 0.8 < float(major["beside: mean χ²"]) < 1.2 and 0.8 < float(misplaced["null mean χ²"]) < 1.2
    assert float(major["power"]) > 1.5 * float(misplaced["power"]) and breeding["beside: mean χ²"] == "-"


def test_a_small_study_tells_adjustment_from_none(capsys):
    size = "--null-tests 3000 --baseline-share 1 --variants 2000 --max-samples 400 --workers 1"
    calibration.main(f"--scenarios admixed --methods mcei linear {size}".split())
    header, _, mcei, linear = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    column = header.index("null mean χ²")
    assert 0.85 < float(mcei[column]) < 1.15
    assert float(linear[column]) > 1.3
