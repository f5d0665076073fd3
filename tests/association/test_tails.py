import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, special, stats

import gwas_mcei
from gwas_mcei.outcome.logistic import fit_logistic
from gwas_mcei.outcome.saddlepoint import two_sided_log_p
from gwas_mcei.outcome.tails import t_log_p
from tests.cohorts import in_memory, independent, table


@pytest.mark.parametrize("seed", range(5))
def test_saddlepoint_tails_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    mean, weights = rng.uniform(0.05, 0.4, 16), rng.exponential(size=16) - 0.3
    outcomes = np.array(list(itertools.product([0, 1], repeat=16)))
    chances, sums = np.prod(np.where(outcomes, mean, 1 - mean), axis=1), (outcomes - mean) @ weights
    z = sums / np.sqrt(chances @ sums**2)
    law = np.column_stack([-mean, 1 - mean]), np.column_stack([1 - mean, mean])
    for score in np.array([0.5, 0.65, 0.8, 1]) * z.max():
        exact = chances[np.abs(z) >= score - 1e-9].sum()
        assert two_sided_log_p(score, np.ones(16), weights, *law, 0.0) == pytest.approx(np.log(exact), abs=0.35)


def test_t_tails_do_not_underflow():
    t = np.array([0.0, 3.0, 30.0, 42.0, 44.0, 300.0])
    density = [lambda u, at=at: np.exp(stats.t.logpdf(at + u, 2000) - stats.t.logpdf(at, 2000)) for at in t]
    expected = [np.log(2 * integrate.trapezoid(each(grid := np.linspace(0, 9, 90001)), grid)) for each in density]
    np.testing.assert_allclose(t_log_p(t, 2000), expected + stats.t.logpdf(t, 2000), atol=2e-3)


def test_logistic_fits_equal_statsmodels_and_survive_separation():
    rng = np.random.default_rng(0)
    basis = sm.add_constant(rng.normal(size=(300, 3)))
    outcome = 1.0 * (rng.random(300) < special.expit(basis @ [-1, 1, 0, 2]))
    np.testing.assert_allclose(
        fit_logistic(basis, outcome, np.zeros(4))[0], sm.Logit(outcome, basis).fit(disp=0).params, atol=1e-5
    )
    assert np.isfinite(fit_logistic(basis, 1.0 * (basis[:, 1] > 0), np.full(4, 1e-4))[0]).all()


def slow_firth(basis, outcome):
    def penalised(coefficients):
        eta = basis @ coefficients
        information = basis.T * (special.expit(eta) * special.expit(-eta)) @ basis
        return np.logaddexp(0, eta).sum() - outcome @ eta - np.linalg.slogdet(information)[1] / 2

    return optimize.minimize(penalised, np.zeros(basis.shape[1])).x


def test_binary_traits_against_firth_statsmodels_and_an_exact_test():
    rng, n = np.random.default_rng(1), 2000
    counts, age = independent(rng, 40, n), rng.normal(size=n)
    common = 1 * (rng.random(n) < special.expit(age + 0.4 * counts[5] - 1))
    rare = 1 * (np.arange(n) < 20)
    for row, (in_cases, in_controls) in enumerate([(3, 7), (5, 0), (2, 30)]):
        counts[row] = (np.arange(n) < in_cases) | (np.arange(n) >= n - in_controls)
    genotypes = in_memory(counts)
    results = gwas_mcei.scan(genotypes, pheno=table(genotypes, y=rare), method="linear").results["y"]
    assert (results["n_cases"] == 20).all() and (results["n_controls"] == 1980).all()
    for row in range(3):
        assert results["beta"][row] == pytest.approx(
            slow_firth(sm.add_constant(counts[row].astype(float)), rare)[1], abs=0.01
        )
        exact = stats.hypergeom.sf(counts[row, :20].sum() - 1, n, 20, int(counts[row].sum()))
        assert exact / 5 < results["p_value"][row] < 3 * exact
    tables = {"pheno": table(genotypes, y=common), "covar": table(genotypes, age=age)}
    results = gwas_mcei.scan(genotypes, **tables, method="linear").results["y"]
    for row in range(5, 40):
        fit = sm.Logit(common, np.column_stack([counts[row], age, np.ones(n)])).fit(disp=0)
        assert results["beta"][row] == pytest.approx(fit.params[0], abs=0.1 * fit.bse[0])
        assert results["standard_error"][row] == pytest.approx(fit.bse[0], rel=0.03)


def test_a_separated_trait_does_not_stop_the_others(solver):
    rng = np.random.default_rng(2)
    genotypes, site = in_memory(independent(rng, 1200, 300)), np.arange(300) % 3
    traits = table(genotypes, whole=1 * (site == 0), part=(site > 0) * rng.integers(0, 2, 300), copy=site * 1.5)
    found = gwas_mcei.scan(genotypes, pheno=traits, covar=table(genotypes, site=site), categorical="site")
    assert set(found.run["skipped_traits"]) == {"whole", "copy"}
    assert found.run["traits"]["part"]["lambda_gc"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("freedom", [3, 99, 100, 2000, 500_000])
def test_students_tail_matches_scipys(freedom):
    t = np.linspace(-30, 30, 400)
    np.testing.assert_allclose(t_log_p(t, freedom), np.log(2 * stats.t.sf(np.abs(t), freedom)), rtol=1e-9)
