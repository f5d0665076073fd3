"""Survival, interactions, codings and repeated records on their way through two steps and the files."""

import numpy as np
import pandas as pd
import pytest

import gwas_mcei
from gwas_mcei.errors import InputError
from tests.cohorts import in_memory, independent, table, z_scores

N = 300
DESIGNS = {
    "survival": {"time": "y", "event": "died", "interaction": "heat", "covar_name": "heat"},
    "records": {"pheno_name": "y", "repeated": True, "interaction": "heat", "covar_name": "heat"},
    "genotypic": {"pheno_name": "y", "covar_name": "heat"},
}


@pytest.fixture(scope="module")
def cohort():
    """The last of three chromosomes is X, and a stretch of the second has nothing to test."""
    rng, sex = np.random.default_rng(0), 1 + np.arange(N) % 2
    counts = independent(rng, 600, N, missing=0.01)
    counts[400:, sex == 1], counts[390:400] = 2 * (counts[400:, sex == 1] > 0), 0
    genotypes = in_memory(counts, np.repeat(["1", "2", "X"], 200), sex)
    visits = [
        table(genotypes, y=rng.exponential(size=N), died=rng.integers(2, size=N), heat=rng.integers(2, size=N))
        for _ in range(4)
    ]
    return genotypes, visits


@pytest.mark.parametrize("design", DESIGNS)
def test_gathered_parts_equal_one_scan(cohort, design, tmp_path):
    genotypes, visits = cohort
    frame, coding = (
        pd.concat(visits) if design == "records" else visits[0],
        design if design == "genotypic" else "additive",
    )
    options, tests = {"pheno": frame, "covar": frame, **DESIGNS[design]}, {"coding": coding, "report": False}
    whole = gwas_mcei.scan(genotypes, **options, **tests).results["y"]
    model = gwas_mcei.fit(genotypes, **options, out=tmp_path / "model").folder
    places = [{"chr": "1,X"}, {"chr": "2", "to_bp": 390_000}, {"chr": "2", "from_bp": 390_001}]
    for number, place in enumerate(places):
        gwas_mcei.scan(genotypes, model=model, **place, **tests, out=tmp_path / str(number))
    gathered = gwas_mcei.gather([tmp_path / part for part in "012"], tmp_path / "all")
    pd.testing.assert_frame_equal(
        gwas_mcei.read_results(gathered / "y.tsv"), whole, rtol=1e-4, atol=1e-6, check_dtype=False
    )
    term = "dominance" if design == "genotypic" else "interaction"
    assert (whole[f"{term}_status"][390:400] == "monomorphic").all() and (
        whole[f"{term}_status"][400:] == "ok"
    ).mean() > 0.7

    fewer = gwas_mcei.scan(genotypes.select_samples(np.arange(N - 1, 2, -1)), model=model, **tests).results["y"]
    assert fewer[f"{term}_beta"].corr(whole[f"{term}_beta"]) > 0.95 and fewer["n"].max() == N - 3
    if design == "genotypic":
        gwas_mcei.scan(genotypes, model=model, **places[0], report=False, out=tmp_path / "other")
        with pytest.raises(InputError, match="differ in --coding"):
            gwas_mcei.gather([tmp_path / "other", tmp_path / "1"], tmp_path / "mixed", partial=True)


def test_a_gene_of_one_variant_has_that_variants_hazard_ratio(tmp_path):
    rng = np.random.default_rng(1)
    counts = rng.binomial(1, 0.008, (9, 2000))
    genotypes, onset = in_memory(counts, 1), rng.exponential(size=2000) / np.exp(1.5 * counts[:4].sum(axis=0))
    (tmp_path / "groups").write_text("one var v0\nrisky var v1 v2 v3\nnull var v4 v5 v6 v7 v8\n")
    options = {
        "pheno": table(genotypes, t=onset.clip(max=0.3), e=onset < 0.3),
        "time": "t",
        "event": "e",
        "method": "linear",
    }
    genes = gwas_mcei.sets(genotypes, group_file=tmp_path / "groups", max_frequency=0.01, **options).results["t"]
    single, burden = gwas_mcei.scan(genotypes, **options).results["t"], genes.query("test == 'burden'").iloc[0]
    assert burden["beta"] == pytest.approx(single["beta"][0], rel=0.02) and z_scores(single)[0] > 3
    combined = genes.query("test == 'combined'").set_index("set")["neg_log_10_p_value"]
    assert combined["risky"] > 6 and combined["null"] < 2
