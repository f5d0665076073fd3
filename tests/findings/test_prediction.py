import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gwas_mcei
from gwas_mcei.cli.main import main
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.errors import InputError
from gwas_mcei.findings.validation import assign_folds
from gwas_mcei.findings.weights import blending_share
from tests.cohorts import imputed, in_memory, independent, standardised, table


@pytest.fixture(scope="module")
def trained():
    """Counts, and a model of their first 300 samples for a trait with three large effects."""
    rng = np.random.default_rng(0)
    counts = independent(rng, 600, 400, missing=0.02)
    genetic = imputed(counts[[10, 200, 500]]).T @ [3, -3, 3]
    genotypes = in_memory(counts[:, :300])
    pheno = table(genotypes, y=(genetic + rng.normal(size=400))[:300])
    return counts, genetic, gwas_mcei.fit(genotypes, pheno=pheno, cross_validate=3, threads=1)


def test_the_lmms_scores_are_gblup(solver):
    rng = np.random.default_rng(1)
    counts = independent(rng, 300, 200, missing=0.02)
    genotypes, variants = in_memory(counts), standardised(counts)
    y = 50 + rng.normal(size=300) @ variants + 10 * rng.normal(size=200)
    model = gwas_mcei.fit(genotypes, pheno=table(genotypes, y=y)[:150], method="lmm", threads=1)
    kinship, variances = variants.T @ variants / 300, model.null("y").variances[-1]
    inverse = np.linalg.inv(kinship[:150, :150] + variances.noise / variances.genetic * np.eye(150))
    expected = kinship[:, :150] @ inverse @ (y[:150] - np.sum(inverse @ y[:150]) / inverse.sum())
    np.testing.assert_allclose(gwas_mcei.predict(genotypes, model)["y"], expected, atol=0.03 * expected.std())


def test_large_effects_are_predicted_in_new_samples_and_in_held_out_folds(trained):
    counts, genetic, model = trained
    scores = gwas_mcei.predict(in_memory(counts[:, 300:]), model)["y"]
    assert np.corrcoef(scores, genetic[300:])[0, 1] > 0.97
    assert np.polyfit(scores, genetic[300:], 1)[0] == pytest.approx(1, abs=0.15)
    assert model.accuracy.loc["y", "r"] == pytest.approx(np.sqrt(1 - 1 / (1 + genetic.var())), abs=0.04)


def test_cross_validation_finds_nothing_in_noise():
    rng = np.random.default_rng(2)
    genotypes = in_memory(independent(rng, 300, 200))
    pheno = table(genotypes, y=rng.normal(size=200), case=rng.integers(2, size=200))
    found = gwas_mcei.fit(genotypes, pheno=pheno, cross_validate=2, threads=1).accuracy
    assert found["r"].abs().max() < 0.2 and found.loc["case", "auc"] == pytest.approx(0.5, abs=0.12)


def test_a_score_depends_on_neither_order_nor_alleles_nor_company(trained):
    counts, _, model = trained
    expected = gwas_mcei.predict(in_memory(counts), model)["y"].to_numpy()
    turn = np.arange(600)[::-1] % 4
    other = in_memory(np.where(turn[:, None] % 2, 2 - counts[::-1], counts[::-1])[:, -3:], dosages=True)
    variants = in_memory(counts).variants[::-1].reset_index(drop=True)
    variants = variants.assign(effect_allele=np.array([*"aGTC"])[turn], other_allele=np.array([*"g0CT"])[turn])
    moved, renamed = variants.assign(position=7), variants.assign(id=".", chromosome="chr" + variants["chromosome"])
    for each in moved, renamed:
        np.testing.assert_allclose(
            gwas_mcei.predict(replace(other, variants=each), model)["y"], expected[-3:], atol=1e-4
        )


def test_variants_with_no_id_or_place_are_known_by_their_rows():
    counts = independent(rng := np.random.default_rng(3), 100, 60)
    counts[::7] = 0
    genotypes = in_memory(counts)
    nameless = replace(genotypes, variants=genotypes.variants.assign(id=".", position=0))
    pheno = table(genotypes, y=rng.normal(size=100) @ counts)
    scores = gwas_mcei.predict(nameless, gwas_mcei.fit(nameless, pheno=pheno, method="lmm", threads=1))
    assert np.corrcoef(scores["y"], pheno["y"])[0, 1] > 0.9


def test_a_missing_call_takes_the_training_mean(trained):
    counts, _, model = trained
    both = np.repeat(counts[:, :1], 2, axis=1)
    both[10] = np.nan, np.nanmean(counts[10, :300])
    first, second = gwas_mcei.predict(in_memory(both, dosages=True), model)["y"]
    assert first == pytest.approx(second, abs=0.01)


def test_too_few_shared_variants_and_models_without_weights_are_refused(trained, tmp_path):
    counts, _, model = trained
    genotypes, uncalled = in_memory(counts), np.where(np.arange(600)[:, None] < 300, np.nan, counts)
    for lacking, options in (genotypes, {"exclude": ["v10", "v200"]}), (in_memory(uncalled), {}):
        with pytest.raises(InputError, match="too few shared variants"):
            gwas_mcei.predict(lacking, model, **options)
        assert len(gwas_mcei.predict(lacking, model, min_shared=0.1, **options)) == 400
    record = json.loads((folder := model.save(tmp_path / "old")).joinpath("model.json").read_text())
    assert len(gwas_mcei.predict(genotypes, folder)) == 400
    del record["predictors"]
    (folder / "model.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="fit again with --predictors yes"):
        gwas_mcei.predict(genotypes, folder)
    with pytest.raises(InputError, match="needs the polygenic term"):
        gwas_mcei.fit(genotypes, method="pca", cross_validate=5)


def test_folds_keep_families_together_unless_one_is_too_large():
    first = np.arange(99)
    used = np.arange(100) != 7
    folds, parted = assign_folds(Relatives(first, first + 1, np.where(first % 4 < 3, 0.5, 0.11)), used, 5, 0)
    assert not parted and folds[7] == -1 and np.ptp(np.bincount(folds[used])) <= 1
    assert all(len({*family} - {-1}) == 1 for family in folds.reshape(-1, 4))
    folds, parted = assign_folds(Relatives(first, first + 1, np.full(99, 0.5)), used, 5, 0)
    assert 0 < parted < 10 and np.bincount(folds[used]).min() >= 10


def test_the_blend_follows_the_better_predictor_only_on_clear_evidence():
    errors, missed = np.random.default_rng(0).normal(size=(2, 20_000))
    shares = [blending_share(errors[:n], (errors + missed)[:n], np.ones(n)) for n in (30, 20_000)]
    assert shares == pytest.approx([0.5, 1], abs=0.06)


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_plink_reproduces_the_scores(small, tmp_path, capsys):
    pd.read_table(small.pheno).rename(columns={"trait": "=my trait"}).to_csv(pheno := tmp_path / "y.csv", index=False)
    model = gwas_mcei.fit(small.prefix, pheno=pheno, method="lmm", chr="1,2", threads=1).save(tmp_path / "model")
    command, weights = ["predict", "--bfile", small.prefix, "--model", model, "--out"], tmp_path / "weights"
    assert main([*command, tmp_path / "scores.tsv", "--weights", weights]) == 0
    scoring = [
        "--score",
        weights,
        *["1", "2", "header-read", "center", "no-mean-imputation", "cols=scoresums", "--score-col-nums", "5-6"],
    ]
    plink = ["plink2", "--bfile", small.prefix, "--read-freq", weights, *scoring, "--out", tmp_path / "plink"]
    subprocess.run([*plink, "--threads", "1", "--memory", "640"], check=True, capture_output=True)
    ours = pd.read_table(tmp_path / "scores.tsv")
    assert list(ours) == ["FID", "IID", "'=my trait", "disease"] and ours.iloc[:, 2].std() > 0.1
    np.testing.assert_allclose(pd.read_table(tmp_path / "plink.sscore").iloc[:, -2:], ours.iloc[:, 2:], atol=1e-4)
    for kept in f"{small.prefix}.fam", model / "model.json", pheno:
        assert main([*command, kept]) == 2 and "choose another name" in capsys.readouterr().err
