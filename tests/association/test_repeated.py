"""Repeated records, against generalised least squares on the records themselves."""

import numpy as np
import pandas as pd
import pytest

import gwas_mcei
from gwas_mcei.errors import InputError
from tests.association.test_oracles import TESTED, M, N, counts, kinship_without, projection  # noqa: F401
from tests.cohorts import assert_same, imputed, in_memory, independent, standardised, table, z_scores


def plots(genotypes, rng, n_trials=5):
    """Every sample is in the first trial, and in each other with a chance of its own."""
    grown = rng.random((genotypes.n_samples, n_trials)) < rng.random((genotypes.n_samples, 1))
    owner, trial = rng.permutation(np.argwhere(grown | (np.arange(n_trials) == 0))).T
    return (
        owner,
        trial,
        pd.DataFrame({"IID": genotypes.samples["iid"].to_numpy()[owner], "trial": [f"t{t}" for t in trial]}),
    )


def test_repeated_records_equal_a_dense_model_of_the_records(counts, solver):  # noqa: F811
    rng, genotypes, x = np.random.default_rng(0), in_memory(counts, 6), imputed(counts)
    owner, trial, frame = plots(genotypes, rng)
    lasting = rng.normal(size=M) @ standardised(counts) * np.sqrt(0.5 / M) + rng.normal(size=N) * np.sqrt(0.5)
    frame["y"] = lasting[owner] + 3 * trial + 1.5 * rng.normal(size=len(owner))
    options = {"pheno_name": "y", "covar_name": "trial", "repeated": True, "method": "lmm"}
    model = gwas_mcei.fit(genotypes, pheno=frame, covar=frame, **options)
    found, null = gwas_mcei.scan(genotypes, model=model).results["y"].loc[TESTED], model.null("y")
    assert model.record.traits["y"].repeatability == pytest.approx(lasting.var() / (lasting.var() + 2.25), abs=0.06)
    variances, squared_unit = null.variances[2], null.design.unit**2
    noise, own = np.polyfit(1 / np.bincount(owner), variances.noise / null.design.noise_weights * squared_unit, 1)
    assert noise == pytest.approx(2.25, rel=0.15) and own + variances.genetic * squared_unit == pytest.approx(
        1, abs=0.25
    )
    between = variances.genetic * squared_unit * kinship_without(counts, TESTED) + own * np.eye(N)
    p = projection(between[owner][:, owner] + noise * np.eye(len(owner)), np.eye(5)[trial])
    information = np.sum(x[TESTED][:, owner] @ p * x[TESTED][:, owner], axis=1)
    z = x[TESTED][:, owner] @ p @ frame["y"].to_numpy() / np.sqrt(information)
    # The trials' effects are fitted within samples and again between them, which costs four degrees of freedom.
    assert np.std(z_scores(found) - z) < 0.15 and (found["n"] <= N).all()
    assert np.median(found["standard_error"] * np.sqrt(information)) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("share_between", [0, 0.5, 0.99])
def test_an_exposure_that_varies_among_records_is_tested_within_samples_and_between(share_between):
    rng, n = np.random.default_rng(1), 500
    x, owner = independent(rng, 300, n), np.repeat(np.arange(n), 3)
    within = np.tile([-1.0, 0, 1], n) * np.sqrt(1 - share_between)
    heat = 20 + within + np.sqrt(share_between) * rng.normal(size=n)[owner] / 2
    # Lines of a higher level respond more, so the two effects' estimates are correlated.
    level = 0.3 * rng.normal(size=n)
    y = (level + 0.5 * x[0])[owner] + (0.6 * x[1] + level)[owner] * within + 0.6 * x[1, owner] * (heat - within - 20)
    frame = pd.DataFrame({"IID": [f"s{at}" for at in owner], "heat": heat, "y": y + 0.5 * rng.normal(size=3 * n)})
    options = {"pheno_name": "y", "covar_name": "heat", "repeated": True, "interaction": "heat", "method": "linear"}
    found = gwas_mcei.scan(in_memory(x), pheno=frame, covar=frame, **options).results["y"]
    assert (found["interaction_status"] == "ok").all() and found["interaction_neg_log_10_p_value"].idxmax() == 1
    for row, effect, main in (0, 0, 0.5), (1, 0.6, -12):
        assert found["interaction_beta"][row] == pytest.approx(effect, abs=3 * found["interaction_standard_error"][row])
        assert found["main_beta"][row] == pytest.approx(main, abs=3 * found["main_standard_error"][row])
    null = found[2:]
    for name in "interaction", "joint":
        assert null[f"{name}_neg_log_10_p_value"].mean() * np.log(10) == pytest.approx(1, abs=0.17)
    # At another exposure, the effect's variance rests on the covariance.
    variance = null["main_standard_error"] ** 2 + 42 * null["interaction_covariance"]
    variance += 21**2 * null["interaction_standard_error"] ** 2
    assert np.mean((null["main_beta"] + 21 * null["interaction_beta"]) ** 2 / variance) == pytest.approx(1, abs=0.22)


@pytest.fixture
def trial():
    rng = np.random.default_rng(2)
    genotypes = in_memory(independent(rng, 10, 80))
    owner, number, frame = plots(genotypes, rng)
    return genotypes, frame.assign(y=number + rng.normal(size=len(frame)), ill=owner % 2, sex=owner % 3 == 0)


def scanned(genotypes, pheno, **options):
    (found,) = gwas_mcei.scan(genotypes, pheno=pheno, method="linear", **{"pheno_name": "y"} | options).results.values()
    return found


def test_records_of_removed_samples_have_no_say(trial):
    genotypes, frame = trial
    wild, options = (
        frame.assign(y=frame["y"] * (1 + 99 * (frame["IID"] == "s1"))),
        {"covar_name": "trial", "repeated": True},
    )
    kept = frame[frame["IID"] != "s1"]
    assert_same(
        scanned(genotypes, wild, covar=wild, remove=["s1"], **options), scanned(genotypes, kept, covar=kept, **options)
    )


def test_what_all_of_a_samples_records_share_counts_once(trial):
    genotypes, frame = trial
    once, options = frame.drop_duplicates("IID"), {"pheno_name": "ill", "covar_name": "sex"}
    expected = scanned(genotypes, once, covar=once, **options)
    for covar in frame, once:
        assert_same(scanned(genotypes, frame, covar=covar, repeated=True, **options), expected)


def test_models_that_differ_only_in_their_slopes_are_told_apart():
    rng = np.random.default_rng(3)
    genotypes = in_memory(independent(rng, 10, 60))
    frame = pd.concat(table(genotypes, y=rng.normal(size=60), a=at % 2, b=at // 2) for at in range(4))
    options = {"pheno": frame, "covar": frame, "pheno_name": "y", "covar_name": "a,b", "method": "linear"}
    models = [gwas_mcei.fit(genotypes, **options, repeated=True, interaction=name) for name in ("a", "b", None)]
    assert len({model.record.model_id for model in models}) == 3


def test_records_that_cannot_be_used_are_refused(trial):
    genotypes, frame = trial
    with pytest.raises(InputError, match="is repeated; keep one row for each sample, or give --repeated"):
        scanned(genotypes, frame)
    with pytest.raises(InputError, match="not line for line"):
        scanned(genotypes, frame, covar=frame[::-1], covar_name="trial", repeated=True)
    with pytest.raises(InputError, match=r"differs among a sample's records.*--trait-type quantitative"):
        scanned(genotypes, frame.assign(y=frame["y"] > 1), repeated=True)
