import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from gwas_mcei.confounder import refine
from workflows import encoders


def test_the_gain_is_that_of_the_true_frequencies_and_noise_gains_nothing():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3000, 1))
    chance = expit(2 * rng.normal(size=(30, 1)) * z.T)
    counts = rng.binomial(2, chance).astype(float)
    truth = 1000 * np.mean(binom.logpmf(counts, 2, chance) - binom.logpmf(counts, 2, 0.5))
    counts[rng.random(counts.shape) < 0.05] = np.nan
    linear, logistic = encoders.likelihood_gains(counts, z)
    assert linear < logistic == pytest.approx(truth, rel=0.1)
    assert max(encoders.likelihood_gains(counts, rng.normal(size=(3000, 5)))) < 0


def test_a_trained_model_scans_a_cline_with_calibrated_tests(monkeypatch, capsys):
    monkeypatch.setattr(refine, "STEPS", 5)
    monkeypatch.setattr(encoders, "ENCODERS", ["mlp"])
    monkeypatch.setattr(encoders, "DECODERS", ["binomial"])
    encoders.main(["--cline", "300", "2000", "--traits", "1"])
    row = dict(zip(encoders.HEADINGS, capsys.readouterr().out.splitlines()[2].strip("| ").split(" | "), strict=True))
    assert int(row["Dimension"]) >= 1
    assert 0.8 < float(row["Null, gradient"]) < 1.25 < float(row["Causal"])
