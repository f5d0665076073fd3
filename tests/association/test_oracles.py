"""The mixed models against dense calculations in float64, on both solvers."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import gwas_mcei
from gwas_mcei.engine.memory import MemoryPlan
from gwas_mcei.engine.panel import build_panel
from gwas_mcei.engine.runtime import open_runtime
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.reml import Measure, Spectrum
from gwas_mcei.outcome.solvers import iterative
from gwas_mcei.simulate.crosses import cross_lines
from tests.cohorts import imputed, in_memory, standardised, structured, table, z_scores

N, M = 500, 2400
TESTED = np.arange(800, 1200)  # chromosome 3 of 6
RARE = TESTED[-40:]


@pytest.fixture(scope="module")
def counts():
    """Three populations; a fifth of the samples share half of another's calls; the last tested variants are rare."""
    rng = np.random.default_rng(0)
    counts = structured(rng, M, np.arange(N) % 3, fst=0.05)
    counts[:, :99] = np.where(rng.random((M, 99)) < 0.5, counts[:, 99:198], counts[:, :99])
    counts[RARE] = rng.permuted(np.tile(np.arange(N) < 7, (len(RARE), 1)), axis=1)
    counts[(rng.random((M, N)) < 0.004) & (counts != 1)] = np.nan
    return counts


def kinship_without(counts, rows):
    frequency, calls = np.nanmean(counts, axis=1) / 2, np.floor(counts + 0.5)
    others = standardised(calls[(np.abs(frequency - 0.5) <= 0.49) & ~np.isin(np.arange(len(counts)), rows)])
    return others.T @ others / len(others)


def projection(covariance, fixed):
    inverse = np.linalg.inv(covariance)
    return inverse - inverse @ fixed @ np.linalg.solve(fixed.T @ inverse @ fixed, fixed.T @ inverse)


def random_terms(null, kinship, column=2):
    variances, z = null.variances[column], null.design.z
    return variances.genetic * kinship + z * variances.z @ z.T


@pytest.mark.parametrize("method", ["mcei", "lmm"])
@pytest.mark.parametrize("case", ["calls", "dosages", "very large effect"])
def test_quantitative_traits_equal_generalised_least_squares(counts, case, method, solver):
    rng, large = np.random.default_rng(1), case == "very large effect"
    if case == "dosages":
        counts = np.abs(counts - rng.random(counts.shape, np.float32) * (counts > 0) * 0.3)
    genotypes, age, x = in_memory(counts, 6, dosages=case == "dosages"), rng.normal(size=N), imputed(counts)
    y = rng.normal(size=M) @ x / 40 + 3 * (np.arange(N) % 3) + age + rng.normal(size=N) + large * 20 * x[TESTED[0]]
    model = gwas_mcei.fit(genotypes, pheno=table(genotypes, y=y), covar=table(genotypes, age=age), method=method)
    results, null = gwas_mcei.scan(genotypes, model=model, mac=3).results["y"], model.null("y")
    assert model.record.traits["y"].solver == solver and (large or null.variances[2].genetic > 0.05)
    assert large or null.variances[2].z.any() == (method == "mcei")
    covariance = random_terms(null, kinship_without(counts, TESTED))
    covariance += np.diag(null.variances[2].noise / null.design.noise_weights)
    p, response = projection(covariance, sm.add_constant(age)), null.responses[:, 2] * null.design.unit
    information, score = np.sum(x[TESTED] @ p * x[TESTED], axis=1), x[TESTED] @ p @ response
    beta, error = (
        score / information,
        np.sqrt((response @ p @ response / information - (score / information) ** 2) / (N - 3)),
    )
    found = results.loc[TESTED]
    assert (found["status"] == "ok").all()
    # Without a dense matrix, x' P x is calibrated on average and not variant by variant.
    tolerance = 2e-3 if solver == "exact" else 0.15
    weak = slice(int(large), None)
    assert np.max(np.abs(found["beta"] - beta)[weak] / np.maximum(error, np.abs(beta))[weak]) < 2 * tolerance
    ratio = (found["standard_error"] / error).to_numpy()
    # The default also lets the residuals have their say, beyond chance.
    assert np.median(ratio) == pytest.approx(1, abs=tolerance / 4 if method == "lmm" else 0.05)
    assert np.median(ratio[-len(RARE) :]) == pytest.approx(np.median(ratio), abs=tolerance)
    if method == "lmm":
        np.testing.assert_allclose(ratio[weak], 1, atol=2 * tolerance)
    if large:
        assert found["beta"].iloc[0] == pytest.approx(beta[0], abs=error[0])
        assert found["beta"].iloc[0] == pytest.approx(20, abs=4 * error[0])
        assert ratio[0] == pytest.approx(1, abs=0.02 if method == "lmm" else 0.15)
    np.testing.assert_allclose(
        results["neg_log_10_p_value"][TESTED[1:]],
        -np.log10(2 * stats.t.sf(np.abs(found["beta"] / found["standard_error"])[1:], N - 3)),
        atol=1e-5,
    )


def test_a_fitted_null_gives_the_scores_covariance(counts, solver):
    rng, genotypes, x = np.random.default_rng(2), in_memory(counts, 6), imputed(counts)
    y = rng.normal(size=M) @ x / 60 + np.arange(N) % 3 + rng.normal(size=N)
    null, block = gwas_mcei.fit(genotypes, pheno=table(genotypes, y=y)).null("y"), x[TESTED[::10]]
    covariance = random_terms(null, kinship_without(counts, TESTED)) + null.variances[2].noise * np.eye(N)
    expected = block @ projection(covariance, np.ones((N, 1))) @ block.T
    with open_runtime() as runtime:
        source = null.solution.kinship
        solved = null.solve(2, source and DenseKinship.of(source, null.design.used, runtime).without(2))
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(solved.gram(block) / scale, expected / scale, atol=1e-3 if solver == "exact" else 0.05)


@pytest.mark.parametrize("heritability", [0.05, 0.3, 0.8])
def test_rounded_solves_of_many_samples_stay_near_the_dense_ones(heritability, monkeypatch):
    """Above 1,000 samples most products take one digit, and at a low heritability the last pass is spared."""
    monkeypatch.setattr("gwas_mcei.study.fitter.EXACT_SAMPLES", 0)
    rng, n = np.random.default_rng(8), 1500
    counts = structured(rng, M, np.arange(n) % 3, fst=0.05)
    counts[:, :99] = np.where(rng.random((M, 99)) < 0.5, counts[:, 99:198], counts[:, :99])
    genotypes, genetic = in_memory(counts, 6), rng.normal(size=M) @ standardised(counts) / np.sqrt(M)
    y = np.sqrt(heritability) * genetic + np.sqrt(1 - heritability) * rng.normal(size=n)
    null = gwas_mcei.fit(genotypes, pheno=table(genotypes, y=y), predictors="no").null("y")
    assert null.variances[2].genetic > 0 and null.solution.kinship is None
    covariance = random_terms(null, kinship_without(counts, TESTED)) + null.variances[2].noise * np.eye(n)
    expected = projection(covariance, np.ones((n, 1))) @ null.responses[:, 2]
    assert np.linalg.norm(null.solve(2).residual - expected) < 0.01 * np.linalg.norm(expected)


def test_deflated_solves_of_a_cross_are_as_exact_and_take_far_fewer_products(monkeypatch):
    monkeypatch.setattr("gwas_mcei.study.fitter.EXACT_SAMPLES", 0)
    rng, n = np.random.default_rng(11), 600
    switches = rng.random((2, 6, M // 6, n)) < 4 / (M // 6)
    switches[:, :, 0] = rng.random((2, 6, n)) < 0.5
    counts = np.sum(switches.cumsum(axis=2) % 2, axis=0).reshape(M, n).astype(np.float32)
    genotypes, genetic, work = in_memory(counts, 6), rng.normal(size=M) @ counts, []
    traits = table(genotypes, y=np.where(np.arange(n) % 10, 2 * genetic / genetic.std() + rng.normal(size=n), np.nan))
    for spread in np.inf, iterative.DEFLATED_SPREAD:
        monkeypatch.setattr(iterative, "DEFLATED_SPREAD", spread)
        model = gwas_mcei.fit(genotypes, pheno=traits, method="lmm", predictors="no")
        used = (null := model.null("y")).design.used
        covariance = random_terms(null, kinship_without(counts, TESTED)[used][:, used])
        covariance += null.variances[2].noise * np.eye(null.design.n)
        expected = projection(covariance, np.ones((null.design.n, 1))) @ null.responses[:, 2]
        assert np.linalg.norm(null.solve(2).residual - expected) < 0.01 * np.linalg.norm(expected)
        work.append(model.record.int8_operations)
    assert work[1] < 0.75 * work[0]


@pytest.mark.parametrize("samples", [slice(None), slice(1, None, 3)])
def test_a_dense_kinship_is_the_same_whether_or_not_its_parts_are_kept(counts, samples):
    genotypes, used = in_memory(counts, 6), np.isin(np.arange(N), np.arange(N)[samples])
    values, left_out = np.random.default_rng(9).normal(size=(N, 2)), np.array([2, 6])
    expected, kept = [kinship_without(counts, rows) for rows in (TESTED, [])], []
    for memory in 8 << 30, 1 << 20:
        with open_runtime() as runtime:
            runtime.memory = MemoryPlan(memory)
            source = KinshipSource.of(build_panel(genotypes, np.arange(M), runtime), np.ones(N, bool))
            kinship = DenseKinship.of(source, source.covered, runtime)
            product = kinship.times(values, left_out, runtime)
        kept.append(len(kinship.parts))
        for column, (group, whole) in enumerate(zip(left_out, expected, strict=True)):
            np.testing.assert_allclose(kinship.without(group).matrix(used, 3), 3 * whole[used][:, used], atol=1e-5)
            np.testing.assert_allclose(product[:, column], whole @ values[:, column], atol=1e-4)
    assert kept == [6, 0]


@pytest.mark.parametrize("free_noise", [True, False])
def test_reml_finds_the_highest_of_its_peaks(free_noise):
    rng, n_several = np.random.default_rng(10), 0
    for _ in range(200):
        nodes, counts = 10 ** rng.uniform(-2, 2, 4), rng.integers(1, 20, 4).astype(float)
        squares = counts * 10 ** rng.uniform(-1, 1.5, 4)
        best = Spectrum(Measure(nodes, counts), Measure(nodes, squares), np.ones(1), free_noise).best_ratio
        spread = 1 + np.outer([*np.geomspace(1e-6, 99 if free_noise else 25, 2000), best], nodes)
        misfit = np.sum(squares / spread, axis=1)
        deviance = np.log(spread) @ counts + (counts.sum() * np.log(misfit) if free_noise else misfit)
        assert deviance[-1] < deviance.min() + 1e-3
        n_several += np.sum(np.diff(np.sign(np.diff(deviance[:-1]))) < 0) > 0
    assert n_several > 0


def logistic_mode(y, fixed, covariance):
    """Return the linear predictor, the fixed effects and P, at the posterior mode."""
    eta = np.zeros(len(y))
    for _ in range(30):
        weights = special.expit(eta) * special.expit(-eta)
        working, total = eta + (y - special.expit(eta)) / weights, covariance + np.diag(1 / weights)
        p = projection(total, fixed)
        earlier, eta = eta, working - p @ working / weights
        if np.abs(eta - earlier).max() < 1e-6:
            return eta, np.linalg.lstsq(fixed, eta - covariance @ p @ working, rcond=None)[0], p
    raise AssertionError("the oracle did not converge")


@pytest.mark.parametrize("method", ["mcei", "lmm"])
def test_binary_traits_equal_a_dense_logistic_mixed_model(counts, method, solver):
    rng, genotypes, x = np.random.default_rng(3), in_memory(counts, 6), imputed(counts)
    age, liability = rng.normal(size=N), rng.normal(size=M) @ x / 12 + 1.3 * x[TESTED[0]] + np.arange(N) % 3
    y = 1 * (rng.random(N) < special.expit(liability - liability.mean() + age - 1))
    tables = {"pheno": table(genotypes, y=y), "covar": table(genotypes, age=age)}
    model = gwas_mcei.fit(genotypes, **tables, method=method, sparse=False)
    found, null = gwas_mcei.scan(genotypes, model=model).results["y"].loc[TESTED], model.null("y")
    assert null.variances[2].genetic > 0.3
    fixed, covariance = sm.add_constant(age), random_terms(null, kinship_without(counts, TESTED))
    eta, _, p = logistic_mode(y, fixed, covariance)
    np.testing.assert_allclose(null.fitted[:, 2], eta, atol=0.05)
    information = np.sum(x[TESTED] @ p * x[TESTED], axis=1)
    z = x[TESTED] @ (y - special.expit(eta)) / np.sqrt(information)
    weak, tolerance = np.abs(z) < 1.7, 0.02 if solver == "exact" else 0.1
    np.testing.assert_allclose((found["beta"] * np.sqrt(information))[weak], z[weak], atol=tolerance, rtol=tolerance)
    assert np.median(found["standard_error"] * np.sqrt(information)) == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(
        found["p_value"], 2 * stats.norm.sf(np.abs(found["beta"] / found["standard_error"])), rtol=1e-4
    )
    # Strong effects are those of the model with the variant in it, but for Firth's slight shrinkage.
    for row in np.argsort(-np.abs(z[: -len(RARE)]))[:3]:
        refitted = logistic_mode(y, np.column_stack([x[TESTED[row]], fixed]), covariance)[1][0]
        assert found["beta"].iloc[row] == pytest.approx(refitted, rel=0.06)
    if method == "lmm":
        kinship = kinship_without(counts, [])
        eta, _, p = logistic_mode(y, fixed, random_terms(null, kinship))
        residual = y - special.expit(eta)
        assert residual @ kinship @ residual / np.sum(p * kinship) == pytest.approx(1, abs=0.04)  # REML's equation


@pytest.mark.parametrize("heritability", [0.3, 0.9])
def test_reml_on_a_breeding_population_equals_the_dense_one(heritability, solver):
    rng = np.random.default_rng(4)
    counts, chromosomes, _ = cross_lines(rng, 900, 12, 400, 8)
    genotypes, x = in_memory(counts, chromosomes), standardised(counts)
    y = rng.normal(size=400) @ x * np.sqrt(heritability / 400) + rng.normal(size=900) * np.sqrt(1 - heritability)
    axes, sizes, _ = np.linalg.svd(x.T / 20, full_matrices=False)
    along, nodes = (axes.T @ y) ** 2, sizes**2

    def deviance(share):
        ratio = share / (1 - share)
        return np.log1p(ratio * nodes).sum() + 899 * np.log(900 * y.var() - along @ (1 - 1 / (1 + ratio * nodes)))

    expected = optimize.minimize_scalar(deviance, bounds=(0, 0.99), method="bounded").x
    fitted = gwas_mcei.fit(genotypes, pheno=table(genotypes, y=y), method="lmm").record.traits["y"]
    assert fitted.heritability == pytest.approx(expected, abs=1e-3 if solver == "exact" else fitted.heritability_se)
    assert fitted.heritability_se < 0.07


def test_a_cross_whose_kinship_has_a_few_huge_eigenvalues_is_fitted(monkeypatch):
    rng, n, sizes = np.random.default_rng(0), 2000, [2000] + [100] * 6
    counts = np.vstack(
        [
            np.logical_xor.accumulate(rng.random((m, 2, n)) < np.r_[0.5, [1 / m] * (m - 1)][:, None, None]).sum(axis=1)
            for m in sizes
        ]
    )
    genotypes = in_memory(counts, np.repeat(np.arange(1, 8), sizes))
    pheno = table(genotypes, y=counts[500] + 0.4 * counts[1250] + rng.normal(size=n))
    monkeypatch.setattr("gwas_mcei.study.fitter.EXACT_SAMPLES", 0)
    monkeypatch.setattr("gwas_mcei.outcome.solvers.krylov.MOST_STEPS", 40)
    found = gwas_mcei.fit(genotypes, pheno=pheno, predictors="no").record.traits["y"]
    monkeypatch.setattr("gwas_mcei.engine.panel.PRECISE_SAMPLES", n)
    expected = gwas_mcei.fit(genotypes, pheno=pheno, predictors="no").record.traits["y"]
    assert found.heritability == pytest.approx(expected.heritability, abs=2e-3)


@pytest.mark.parametrize("is_binary", [False, True])
def test_conditioning_a_saved_model_is_as_good_as_fitting_it_again(counts, solver, is_binary):
    rng, counts = np.random.default_rng(5), counts.copy()
    lead, proxy, second = TESTED[:3]
    counts[proxy] = np.where(rng.random(N) < 0.9, counts[lead], counts[proxy])
    genotypes, x = in_memory(counts, 6), imputed(counts)
    y = rng.normal(size=M) @ x / 60 + 2 * x[lead] + 0.8 * x[second] + rng.normal(size=N)
    pheno = table(genotypes, y=1 * (y > y.mean()) if is_binary else y)
    scan = gwas_mcei.scan(genotypes, model=gwas_mcei.fit(genotypes, pheno=pheno), condition=f"v{lead}")
    again = gwas_mcei.scan(genotypes, pheno=pheno, condition=f"v{lead}").results["y"].loc[TESTED[1:-40]]
    found = scan.results["y"].loc[TESTED[1:-40]]
    assert scan.results["y"]["status"][lead] == "collinear" and scan.run["options"]["condition"] == [f"v{lead}"]
    difference = z_scores(found) - z_scores(again)
    # The saved variances are kept, and a disease's had taken up some of the locus.
    assert np.std(difference) < (0.45 if is_binary else 0.3)
    assert abs(difference[0]) < 0.7 and z_scores(found)[1] > 0.85 * z_scores(again)[1] > 3
    assert np.mean(z_scores(found)[2:] ** 2) == pytest.approx(np.mean(z_scores(again)[2:] ** 2), abs=0.15)
