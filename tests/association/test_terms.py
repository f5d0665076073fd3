"""Interactions and dominance, against regressions with all the terms, dense mixed models and PLINK 2."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import gwas_mcei
from gwas_mcei.association.codings import recoded
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.packing import to_dense, to_packed
from gwas_mcei.outcome.tails import chi_square_log_p
from tests.association.test_oracles import TESTED, M, N, counts, kinship_without, projection, random_terms  # noqa: F401
from tests.cohorts import imputed, in_memory, independent, table


def deviate(neg_log_10_p):
    return -special.ndtri_exp(-np.asarray(neg_log_10_p) * np.log(10) - np.log(2))


def test_chi_square_tails_do_not_underflow():
    values = np.array([0.0, 3, 900, 1300, 5000])
    np.testing.assert_allclose(chi_square_log_p(values, np.full(5, 2)), -values / 2)
    np.testing.assert_allclose(chi_square_log_p(values, np.ones(5)), np.log(2) + stats.norm.logsf(values**0.5), 1e-8)


@pytest.mark.parametrize(("coding", "values"), [("dominant", [0, 1, 1]), ("recessive", [0, 0, 1])])
def test_calls_and_dosages_are_recoded_alike(coding, values):
    calls = independent(np.random.default_rng(0), 5, 23, missing=0.1)
    expected = np.interp(calls, [0, 1, 2], values)
    np.testing.assert_array_equal(to_dense(recoded(to_packed(calls), coding), 23), expected)
    np.testing.assert_allclose(recoded(0.9 * calls, coding), np.interp(0.9 * calls, [0, 1, 2], values), atol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "numeric", "categorical"])
def test_an_interaction_equals_weighted_least_squares(kind):
    rng, n = np.random.default_rng(1), 900
    x, age = imputed(calls := independent(rng, 12, n, missing=0.02)), rng.normal(size=n)
    level, dose = rng.choice(3, n, p=[0.6, 0.25, 0.15]), 40 + 5 * rng.normal(size=n)
    given = {"binary": 1 * (level == 1), "numeric": dose, "categorical": np.array(list("abc"))[level]}[kind]
    e = 1.0 * (level[:, None] == [1, 2]) if kind == "categorical" else given[:, None]
    unit = (e[:, 0] - e[:, 0].mean()) / e[:, 0].std()
    y = 0.5 * x[0] + 0.3 * x[1] * unit + age * unit + rng.normal(size=n) * np.exp(0.3 * unit)
    genotypes = in_memory(calls, dosages=kind == "numeric")
    tables = {"pheno": table(genotypes, y=y), "covar": table(genotypes, age=age, e=given)}
    model = gwas_mcei.fit(genotypes, **tables, interaction="e", method="linear")
    found, weights = gwas_mcei.scan(genotypes, model=model).results["y"], model.null("y").design.noise_weights
    assert np.polyfit(unit, np.log(weights), 1)[0] == pytest.approx(-0.6, abs=0.2)
    fixed, size = np.column_stack([np.ones(n), age, e, e * age[:, None], *[e**2] * (kind == "numeric")]), e.shape[1]
    # The terms' noise is judged on the samples that carry them, as by a sandwich that all variants share.
    null, lever = sm.WLS(y, fixed, weights).fit(), weights * (unit - np.average(unit, weights=weights)) ** 2
    wider = np.average(null.wresid**2, weights=lever) / np.mean(null.wresid**2) if size == 1 else 1
    for row, ours in found.iterrows():
        fit = sm.WLS(y, np.column_stack([x[row], x[row, :, None] * e, fixed]), weights).fit()
        along = fit.cov_params()[:, 1]
        covariance = fit.cov_params() + (wider - 1) * np.outer(along, along) / along[1]
        names = ["main", "interaction", "interaction_2"][: 1 + size]
        errors, unit_rows = np.sqrt(np.diag(covariance))[: 1 + size], np.eye(len(fit.params))
        np.testing.assert_allclose(
            [ours[f"{name}_beta"] for name in names], fit.params[: 1 + size], 0.02, errors.min() / 20
        )
        np.testing.assert_allclose([ours[f"{name}_standard_error"] for name in names], errors, rtol=0.03)
        assert ours["interaction_covariance"] == pytest.approx(covariance[0, 1], rel=0.06)
        for name, first in ("interaction", 1), ("joint", 0):
            expected = -np.log10(fit.f_test(unit_rows[first : 1 + size], covariance).pvalue)
            assert ours[f"{name}_neg_log_10_p_value"] == pytest.approx(expected, rel=0.1, abs=0.03)
    assert found["interaction_neg_log_10_p_value"].idxmax() == 1


@pytest.mark.parametrize("term", ["interaction", "dominance"])
def test_further_terms_equal_a_dense_mixed_model(counts, solver, term):  # noqa: F811
    rng, genotypes, x = np.random.default_rng(2), in_memory(counts, 6), imputed(counts)
    smoker, rows = 1.0 * (rng.random(N) < 0.3 + np.arange(N) % 3 / 10), TESTED[:200]
    y = rng.normal(size=M) @ x / 40 + np.arange(N) % 3 * (1 + smoker) + rng.normal(size=N) * (1 + smoker)
    tables = {"pheno": table(genotypes, y=y), "covar": table(genotypes, smoker=smoker)}
    model = gwas_mcei.fit(genotypes, **tables, interaction="smoker" if term == "interaction" else None)
    coding = "genotypic" if term == "dominance" else "additive"
    found, null = gwas_mcei.scan(genotypes, model=model, coding=coding).results["y"].loc[rows], model.null("y")
    z, variances = model.cohort.confounder.z, null.variances[2]
    fixed = np.column_stack([np.ones(N), smoker, *[z * (smoker - smoker.mean())[:, None]] * (term == "interaction")])
    covariance = random_terms(null, kinship_without(counts, TESTED)) + np.diag(
        variances.noise / null.design.noise_weights
    )
    p, response = projection(covariance, fixed), null.responses[:, 2] * null.design.unit
    second = x[rows] * smoker if term == "interaction" else imputed(1 - np.abs(counts[rows] - 1))
    terms = np.stack([x[rows], second], axis=1)
    inverse, score = np.linalg.pinv(terms @ p @ terms.transpose(0, 2, 1)), terms @ p @ response
    beta = np.einsum("vjk,vk->vj", inverse, score)[:, 1]
    error = np.sqrt(inverse[:, 1, 1] * (response @ p @ response) / (N - fixed.shape[1]))
    tested = (found[f"{term}_status"] == "ok").to_numpy()
    assert tested.mean() > 0.8 and z.shape[1] and variances.genetic > 0.05
    tolerance = 0.03 if solver == "exact" else 0.15
    np.testing.assert_allclose((found[f"{term}_beta"] / error)[tested], (beta / error)[tested], tolerance, tolerance)
    assert np.median((found[f"{term}_beta"] / beta)[tested]) == pytest.approx(1, abs=tolerance / 5)
    assert np.median((found[f"{term}_standard_error"] / error)[tested]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("family", ["binary", "survival"])
def test_a_large_main_effect_is_no_interaction_in_a_generalised_model(family):
    rng, n = np.random.default_rng(3), 4000
    x, smoker = rng.binomial(2, 0.08, (6, n)), 1 * (rng.random(n) < 0.4)
    eta = 1.2 * x[:3].sum(axis=0) + 1.2 * x[3] * smoker + smoker - 4
    onset, genotypes = rng.exponential(size=n) / np.exp(eta), in_memory(x)
    frame = table(genotypes, t=onset.clip(max=1), y=1 * (onset < 1), smoker=smoker)
    trait = {"pheno_name": "y"} if family == "binary" else {"time": "t", "event": "y"}
    options = {"covar_name": "smoker", "interaction": "smoker", "method": "linear", **trait}
    (found,) = gwas_mcei.scan(genotypes, pheno=frame, covar=frame, **options).results.values()
    for row, ours in found.iterrows():
        terms = np.column_stack([x[row], x[row] * smoker, smoker, np.ones(n)])
        fit = sm.Logit(frame["y"], terms) if family == "binary" else sm.PHReg(frame["t"], terms[:, :3], frame["y"])
        fit = fit.fit(disp=0)
        beta, error = np.asarray(fit.params)[1], np.asarray(fit.bse)[1]
        assert ours["interaction_beta"] == pytest.approx(beta, abs=0.3 * error)
        assert deviate(ours["interaction_neg_log_10_p_value"]) == pytest.approx(abs(beta) / error, rel=0.15, abs=0.1)


def test_too_few_carriers_give_a_reason_and_leave_the_main_test():
    rng, site = np.random.default_rng(4), np.arange(300) % 3
    calls = rng.binomial(2, 0.3, (4, 300))
    calls[1, site > 0], calls[2, site == 0], calls[3, site == 2] = 0, 0, 0
    genotypes = in_memory(calls)
    tables = {"pheno": table(genotypes, y=rng.normal(size=300)), "covar": table(genotypes, site=site)}
    found = gwas_mcei.scan(genotypes, **tables, interaction="site", categorical="site", method="linear").results["y"]
    assert (found["status"] == "ok").all()
    assert found["interaction_status"].tolist() == ["ok", "few_exposed_carriers", "ok", "ok"]
    assert found["joint_neg_log_10_p_value"].notna().tolist() == [True, False, True, True]
    # With no carrier in the first category, there is nothing for the others to be set against.
    assert found["interaction_beta"].notna().tolist() == [True, False, False, True]
    assert found["interaction_2_beta"].notna().tolist() == [True, False, False, False]


def test_an_effect_in_one_population_interacts_with_z(counts):  # noqa: F811
    rng, genotypes, x = np.random.default_rng(5), in_memory(counts, 6), imputed(counts)
    row = TESTED[np.argmax(x[TESTED][:, ::3].var(axis=1))]
    y = 1.5 * x[row] * (np.arange(N) % 3 == 0) + np.arange(N) % 3 + rng.normal(size=N)
    scan = gwas_mcei.scan(genotypes, pheno=table(genotypes, y=y), interaction="z")
    strength = scan.results["y"]["interaction_neg_log_10_p_value"]
    assert scan.run["exposures"] == ["z1", "z2", "z3"] and strength.idxmax() == row and strength[row] > 8
    assert strength.drop(row).mean() * np.log(10) == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match="finds no ancestry"):
        gwas_mcei.scan(genotypes, pheno=table(genotypes, y=y), interaction="z", method="linear")


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs PLINK 2")
@pytest.mark.parametrize("coding", ["dominant", "recessive", "genotypic"])
def test_codings_equal_plink_2s(coding, tmp_path):
    rng, n = np.random.default_rng(6), 800
    x, age = rng.binomial(2, rng.uniform(0.15, 0.45, (30, 1)), (30, n)), rng.normal(size=n)
    eta, genotypes = 0.9 * (x[0] == 2) + 0.5 * (x[1] > 0) + 0.4 * (x[2] == 1) + 0.4 * age, in_memory(x)
    (tmp_path / "g.bed").write_bytes(b"\x6c\x1b\x01" + to_packed(x.astype(np.float32)).tobytes())
    (tmp_path / "g.bim").write_text("".join(f"1 v{at} 0 {at + 1} A G\n" for at in range(30)))
    (tmp_path / "g.fam").write_text("".join(f"f s{at} 0 0 0 -9\n" for at in range(n)))
    pheno = table(genotypes, y=eta + rng.normal(size=n), d=1 + (rng.random(n) < special.expit(eta - 0.5)))
    pheno.to_csv(tmp_path / "p", sep="\t", index=False)
    (covar := table(genotypes, age=age)).to_csv(tmp_path / "c", sep="\t", index=False)
    command = f"plink2 --bfile g --pheno p --covar c --glm {coding} hide-covar no-firth --out o --threads 1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    results = gwas_mcei.scan(genotypes, pheno=pheno, covar=covar, coding=coding, method="linear").results
    for name, ending, tolerance in ("y", "linear", 0.005), ("d", "logistic", 0.12):
        theirs, ours = pd.read_csv(tmp_path / f"o.{name}.glm.{ending}", sep="\t"), results[name]
        theirs = theirs.rename(columns={"LOG(OR)_SE": "SE"}).assign(
            beta=theirs.get("BETA", np.log(theirs.get("OR", 1)))
        )
        tests = {"ADD": "", "DOMDEV": "dominance_"} if coding == "genotypic" else {coding[:3].upper(): ""}
        for test, prefix in tests.items():
            own = theirs[theirs["TEST"] == test].reset_index()
            np.testing.assert_allclose((ours[f"{prefix}beta"] - own["beta"]) / own["SE"], 0, atol=2 * tolerance)
            np.testing.assert_allclose(ours[f"{prefix}standard_error"], own["SE"], rtol=tolerance)
        own = theirs[theirs["TEST"] == ("GENO_2DF" if coding == "genotypic" else test)]
        np.testing.assert_allclose(ours["neg_log_10_p_value"], -np.log10(own["P"]), rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(ours["effect_allele_frequency"], x.mean(axis=1) / 2)
