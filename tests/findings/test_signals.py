from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gwas_mcei
from gwas_mcei.cli.main import main
from gwas_mcei.errors import InputError
from gwas_mcei.findings.search import around
from gwas_mcei.findings.single_effects import Scored, fit_effects
from tests.cohorts import in_memory, independent, table

FROZEN = Path(__file__).parent / "susie_output"


def linked(rng, m, n, copying):
    haplotypes = rng.random((m, 2, n)) < 0.4
    for variant in range(1, m):
        haplotypes[variant] = np.where(rng.random((2, n)) < copying, haplotypes[variant - 1], haplotypes[variant])
    return haplotypes.sum(axis=1).astype(np.float32)


def fine_map(genotypes, y, **options):
    return gwas_mcei.signals(genotypes, pheno=table(genotypes, y=y), threads=1, **options).results["y"]


def leads(found):
    return found.groupby("signal").head(1)


@pytest.fixture(scope="module")
def frozen():
    counts = np.array([list(line) for line in (FROZEN / "counts.txt").read_text().split()], np.float32)
    return counts, np.loadtxt(FROZEN / "trait.txt")


@pytest.mark.parametrize("dosages", [False, True])
def test_a_linear_model_gives_susies_sets_and_the_joint_regression(frozen, dosages):
    (counts, y), expected = frozen, pd.read_table(FROZEN / "expected.tsv")
    found = fine_map(in_memory(counts, 1, dosages=dosages), y, method="linear", threshold=1e-5)
    rows = found["snp"].str[1:].astype(int)
    sets = expected.query("set > 0").groupby("set").groups.values()
    assert sorted(map(sorted, sets)) == sorted(sorted(own) for _, own in rows.groupby(found["signal"]))
    np.testing.assert_allclose(found["pip"], expected["pip"][rows], atol=0.01)
    chosen = rows[leads(found).index].to_numpy()
    for row, variant in zip(found.itertuples(), rows, strict=True):
        columns = counts[np.where(np.arange(3) == row.signal - 1, variant, chosen)].T
        fit = sm.OLS(y, sm.add_constant(columns)).fit()
        assert (row.beta, row.standard_error) == pytest.approx((fit.params[row.signal], fit.bse[row.signal]), rel=0.02)
        if variant in chosen:
            without = sm.OLS(y, sm.add_constant(np.delete(columns, row.signal - 1, axis=1))).fit()
            assert row.variance_explained == pytest.approx(fit.rsquared - without.rsquared, rel=1e-3)
            assert row.p_value == pytest.approx(fit.pvalues[row.signal], rel=0.01)


def test_small_tiles_and_few_variants_a_round_give_the_same_signals(frozen, monkeypatch):
    genotypes, options = in_memory(frozen[0], 1), {"method": "linear", "threshold": 1e-5}
    whole = fine_map(genotypes, frozen[1], **options)
    monkeypatch.setattr("gwas_mcei.findings.search.TASK_BUDGETS", 1 << 16)
    monkeypatch.setattr("gwas_mcei.findings.inclusion.MOST_JOINING", 6)
    pd.testing.assert_frame_equal(fine_map(genotypes, frozen[1], **options), whole, atol=0.01, rtol=0.01)


def test_a_variant_that_tags_two_causal_ones_is_not_the_signal():
    correlation = np.array([[1, 0.8, 0.35], [0.8, 1, 0.8], [0.35, 0.8, 1]])
    effects = fit_effects(Scored(correlation @ [15.0, 0, 14], correlation, 100, 1000.0, 0, 1.0), 2)
    assert sorted(effects.means.argmax(axis=1)) == [0, 2]


def test_a_major_locus_in_long_ld_is_one_signal_and_hides_no_other(solver):
    rng = np.random.default_rng(0)
    counts = np.vstack([linked(rng, 200, 500, 0.99), independent(rng, 600, 500, missing=0.01)])
    y = 4 * counts[60] + 0.6 * counts[190] + rng.normal(size=500)
    found = fine_map(in_memory(counts), y)
    assert found.set_index("snp")["signal"][["v60", "v190"]].tolist() == [1, 2] and found["signal"].max() == 2
    assert leads(found)["beta"].tolist() == pytest.approx([4, 0.6], abs=0.2)
    assert leads(found)["standard_error"].max() < 0.1  # The null's noise would make it 0.2.


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_recessive_locus_is_one_signal(is_binary):
    rng = np.random.default_rng(1)
    counts = linked(rng, 60, 600, 0.97)
    counts[40] = np.where(rng.random(600) < 0.8, counts[30] == 1, counts[40])  # It tags the heterozygotes.
    y = 6.0 * (counts[30] == 2) + rng.normal(size=600)
    found = fine_map(in_memory(counts, 1), 1 * (y > 2.5) if is_binary else y, method="linear")
    assert leads(found)["snp"].tolist() == ["v30"]


def test_joint_effects_on_a_disease_and_a_hazard_are_those_of_their_likelihoods():
    rng = np.random.default_rng(2)
    counts = independent(rng, 20, 700)
    risk, genotypes = counts[3] - counts[12], in_memory(counts, 1)
    y, time = 1 * (rng.logistic(size=700) < risk - risk.mean()), rng.exponential(size=700) / np.exp(risk)
    pheno, columns = table(genotypes, y=y, time=time, event=rng.integers(2, size=700)), counts[[3, 12]].T
    options = {"pheno_name": "y", "time": "time", "event": "event", "method": "linear", "threads": 1}
    found = gwas_mcei.signals(genotypes, pheno=pheno, **options).results
    fits = {
        "y": sm.Logit(y, np.c_[columns, np.ones(700)]).fit(disp=0),
        "time": sm.PHReg(time, columns, pheno["event"]).fit(),
    }
    for name, fit in fits.items():
        assert found[name]["snp"].tolist() == ["v3", "v12"]
        np.testing.assert_allclose(found[name]["beta"], fit.params[:2], rtol=0.01)
        np.testing.assert_allclose(found[name]["standard_error"], fit.bse[:2], rtol=0.12)


def test_a_region_reaches_by_distance_or_by_count():
    places = np.random.default_rng(0).permutation(2000) * 10
    hit = np.flatnonzero(places == 10_000)
    assert np.array_equal(around(hit, places, 4000), np.abs(places - 10_000) <= 4000)
    assert np.array_equal(around(hit, places, 0), np.abs(places - 10_000) <= 2500)


def test_signals_and_a_scan_share_a_folder_and_lose_nothing(small, tmp_path, capsys):
    inputs = ["--bfile", small.prefix, "--pheno", small.pheno, "--method", "linear", "--threads", 1, "--out", tmp_path]
    assert main(["scan", *inputs, "--no-report"]) == 0
    scan, own = (tmp_path / "trait.tsv").read_bytes(), tmp_path / "signals/trait.tsv"
    assert main(["signals", *inputs]) == 0
    first = own.read_bytes()
    assert len(gwas_mcei.read_signals(own))
    (tmp_path / "signals/notes.txt").write_text("mine")
    assert main(["signals", *inputs, "--threshold", "1e-200"]) == 0
    assert gwas_mcei.read_signals(own).empty and (tmp_path / "earlier/1/signals/trait.tsv").read_bytes() == first
    assert (tmp_path / "trait.tsv").read_bytes() == scan and (tmp_path / "signals/notes.txt").exists()
    for wrong in ["--coding", "dominant"], ["--max-p", "0.1"], ["--threshold", "fdr"], ["--interaction", "z"]:
        assert main(["signals", *inputs, *wrong]) == 2 and wrong[0] in capsys.readouterr().err
    with pytest.raises(InputError, match="not a result file"):
        gwas_mcei.read_signals(tmp_path / "trait.tsv")
