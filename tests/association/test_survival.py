"""Times to an event, against R's coxph, a dense frailty model, and exact tails."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gwas_mcei
from gwas_mcei.errors import InputError
from gwas_mcei.outcome import cox
from tests.association.test_oracles import TESTED, M, N, counts, kinship_without, random_terms  # noqa: F401
from tests.cohorts import imputed, in_memory, independent, table

FROZEN = Path(__file__).parent / "coxph_output"
CASES = {
    "uncensored": {"time": "onset", "event": "always"},
    "tied": {"time": "years", "event": "seen"},
    "delayed": {"time": "years", "event": "seen", "entry": "entry"},
    "few": {"time": "years", "event": "early"},
}


@pytest.mark.parametrize("case", CASES)
def test_hazard_ratios_and_errors_equal_coxphs(case):
    samples = pd.read_csv(FROZEN / "samples.tsv", sep="\t", dtype={"calls": str})
    genotypes = in_memory(np.transpose([list(map(int, row)) for row in samples.pop("calls")]))
    frame, expected = table(genotypes, **samples), pd.read_csv(FROZEN / "expected.tsv", sep="\t").query("case == @case")
    scan = gwas_mcei.scan(genotypes, pheno=frame, covar=frame, covar_name="age", method="linear", **CASES[case])
    (found,), expected = scan.results.values(), expected.reset_index()
    assert (found["n_events"] == samples[CASES[case]["event"]].sum()).all()
    np.testing.assert_allclose((found["beta"] - expected["beta"]) / expected["error"], 0, atol=0.03)
    # Ours agree with the p-value, and Wald's falls behind that at the first variant's z of up to 10.
    np.testing.assert_allclose(found["standard_error"][1:], expected["error"][1:], rtol=0.015)
    assert found["standard_error"][0] == pytest.approx(expected["error"][0], rel=0.07)


def efron(times, eta):
    """Return the partial likelihood's gradient and whole Hessian, event by event."""
    entry, exit, event = times.T
    gradient, hessian = event.astype(float), np.zeros((len(eta), len(eta)))
    for time in np.unique(exit[event == 1]):
        tied = (exit == time) & (event == 1)
        turns = np.arange(tied.sum())[:, None] / tied.sum()
        chances = np.exp(eta) * ((entry < time) & (exit >= time)) * (1 - turns * tied)
        chances /= chances.sum(axis=1, keepdims=True)
        gradient -= chances.sum(axis=0)
        hessian += np.diag(chances.sum(axis=0)) - chances.T @ chances
    return gradient, hessian


def test_the_likelihoods_sums_equal_those_over_each_risk_set():
    rng = np.random.default_rng(0)
    entry, eta, columns = rng.integers(0, 5, 60), rng.normal(size=60), rng.normal(size=(60, 3))
    times = np.column_stack([entry, entry + rng.integers(1, 9, 60), rng.random(60) < 0.7])
    values, (gradient, hessian) = cox.ranked(times).astype(float), efron(times, eta)
    score, information = cox.derivatives(values, eta, columns)
    np.testing.assert_allclose(score, gradient, atol=1e-10)
    np.testing.assert_allclose(information, columns.T @ hessian @ columns, atol=1e-9)
    np.testing.assert_allclose(cox.expected_events(values, eta)[1], np.diag(hessian), atol=1e-10)
    rise = cox.log_likelihood(values, eta + 1e-6 * columns[:, 0]) - cox.log_likelihood(values, eta)
    assert rise * 1e6 == pytest.approx(gradient @ columns[:, 0], abs=1e-3)


def frailty_mode(times, fixed, covariance):
    """Return the linear predictor, the fixed effects, the residuals and P, at the mode."""
    prior, eta = covariance + 1e4 * fixed @ fixed.T, np.zeros(len(times))
    for _ in range(20):
        gradient, hessian = efron(times, eta)
        solved = np.linalg.solve(
            np.eye(len(eta)) + hessian @ prior, np.column_stack([gradient + hessian @ eta, hessian])
        )
        earlier, eta = eta, prior @ solved[:, 0]
        if np.abs(eta - earlier).max() < 1e-4:
            return eta, 1e4 * solved[:, 0] @ fixed, solved[:, 0], solved[:, 1:]
    raise AssertionError("the oracle did not converge")


def test_survival_equals_a_dense_frailty_model(counts, solver):  # noqa: F811
    rng, genotypes, x = np.random.default_rng(3), in_memory(counts, 6), imputed(counts)
    age, hazard = rng.normal(size=N), rng.normal(size=M) @ x / 30 + 0.7 * x[TESTED[0]] + np.arange(N) % 3 / 2
    onset = np.ceil(8 * np.sqrt(rng.exponential(size=N) / np.exp(hazard - hazard.mean() + age / 2)))
    times = np.column_stack([np.floor(rng.random(N) * onset.clip(max=3)), onset.clip(max=11), onset <= 11])
    frame = table(genotypes, entry=times[:, 0], t=times[:, 1], died=times[:, 2], age=age)
    options = {"time": "t", "event": "died", "entry": "entry", "covar_name": "age", "sparse": False}
    model = gwas_mcei.fit(genotypes, pheno=frame, covar=frame, **options)
    found, null = gwas_mcei.scan(genotypes, model=model).results["t"].loc[TESTED], model.null("t")
    assert null.variances[2].genetic > 0.2 and model.record.traits["t"].events == times[:, 2].sum()
    covariance = random_terms(null, kinship_without(counts, TESTED))
    eta, _, residual, p = frailty_mode(times, age[:, None], covariance)
    assert np.std(null.fitted[:, 2] - eta) < 0.02
    z = x[TESTED] @ residual / np.sqrt(np.sum(x[TESTED] @ p * x[TESTED], axis=1))
    weak, ours = np.abs(z) < 1.8, found["beta"] / found["standard_error"]
    np.testing.assert_allclose(ours[weak], z[weak], atol=0.02, rtol=0.05 if solver == "exact" else 0.1)
    assert np.median(ours / z) == pytest.approx(1, abs=0.03)
    refitted = frailty_mode(times, np.column_stack([x[TESTED[0]], age]), covariance)[1][0]
    assert found["beta"].iloc[0] == pytest.approx(refitted, rel=0.03)


def test_a_few_carriers_who_die_first_get_the_tail_of_their_waiting_times():
    rng = np.random.default_rng(1)
    onset, calls = np.sort(rng.exponential(size=2000)), np.zeros((3, 2000))
    calls[0, 60:300:40] = calls[1, 200:600:40] = calls[2, 5:65:10] = 1
    genotypes = in_memory(calls, 1)
    frame = table(genotypes, t=onset, died=1)
    found = gwas_mcei.scan(genotypes, pheno=frame, time="t", event="died", method="linear").results["t"]
    exact = stats.gamma.cdf(calls @ np.cumsum(1 / np.arange(2000, 0, -1)), calls.sum(axis=1))
    np.testing.assert_allclose(found["neg_log_10_p_value"], -np.log10(exact), rtol=0.03)


@pytest.fixture
def followed():
    rng = np.random.default_rng(2)
    genotypes = in_memory(independent(rng, 8, 40))
    return genotypes, table(genotypes, start=1.0, t=2 + rng.random(40), a=np.arange(40) % 2, b=1 * (np.arange(40) > 9))


def test_columns_are_paired_in_order_and_events_may_be_coded_as_r_has_them(followed):
    genotypes, frame = followed
    frame = frame.assign(u=frame["t"], c=frame["a"] + 1, words=np.where(frame["a"], "Dead", "alive"))
    scan = gwas_mcei.scan(genotypes, pheno=frame, time="u,t,t,t", event="b,a,c,words", pheno_name="b", method="linear")
    assert list(scan.results) == ["u", "t_a", "t_c", "t_words", "b"]
    assert scan.results["u"]["n_events"][0] == 30
    for name in "t_c", "t_words":
        pd.testing.assert_frame_equal(scan.results[name], scan.results["t_a"])


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (("t", -0.5), {}, "row 4, column 't': '-0.5' is a negative time"),
        (("start", 7.0), {"entry": "start"}, "row 4, column 'start'.* is an entry after the exit"),
        (("a", 2), {}, "row 4, column 'a'.* is not censored or an event"),
        (("a", 1), {"event": None}, "needs both --time and --event"),
        (("a", 1), {"time": "t,start,t", "event": "a,b"}, "--event names 2 columns"),
    ],
)
def test_impossible_times_are_refused(followed, cell, options, message):
    genotypes, frame = followed
    frame.loc[3, cell[0]] = cell[1]
    with pytest.raises(InputError, match=message):
        gwas_mcei.scan(genotypes, pheno=frame, method="linear", **{"time": "t", "event": "a"} | options)
