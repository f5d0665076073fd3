import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gwas_mcei
from tests.cohorts import assert_same


def test_mouse_cd8(mouse):
    mcei, lmm = (gwas_mcei.scan(mouse, pheno_name="pheno1", method=each).results["pheno1"] for each in ("mcei", "lmm"))
    top, marker = mcei.loc[mcei["p_value"].idxmin()], mcei.set_index("snp").loc["rs13482968"]
    assert len(mcei) == 12226 and top["chromosome"] == "17" and top["p_value"] < 1e-15
    assert marker["beta"] * (1 if marker["effect_allele"] == "G" else -1) > 0
    assert mcei["neg_log_10_p_value"].corr(lmm["neg_log_10_p_value"]) >= 0.95


@pytest.mark.skipif(not shutil.which("gemma"), reason="needs GEMMA")
def test_the_lmm_agrees_with_gemma(mouse, tmp_path):
    for step in (["-gk", "2"], ["-k", "output/g.sXX.txt", "-lmm", "1"]):
        subprocess.run(["gemma", "-bfile", mouse, "-o", "g", *step], cwd=tmp_path, check=True, capture_output=True)
    gemma = pd.read_csv(tmp_path / "output/g.assoc.txt", sep="\t", index_col="rs")
    log = (tmp_path / "output/g.log.txt").read_text()
    heritability = float(log.split("pve estimate in the null model =")[1].split()[0])
    for options in ({"loco": False}, {"kinship": tmp_path / "output/g.sXX.txt"}):
        found = gwas_mcei.scan(mouse, pheno_name="pheno1", method="lmm", **options)
        ours = found.results["pheno1"].set_index("snp").loc[gemma.index]
        assert (ours["effect_allele"] == gemma["allele1"]).all()
        assert ours["beta"].corr(gemma["beta"]) >= 0.999
        assert ours["neg_log_10_p_value"].corr(-np.log10(gemma["p_wald"])) >= 0.999
        assert found.run["traits"]["pheno1"]["heritability"] == pytest.approx(heritability, abs=0.002)


@pytest.mark.parametrize("name", ["cattle29", "maize282", "hapmap3"])
def test_public_data_runs_with_defaults(public_data, name):
    found = gwas_mcei.scan(public_data / name / name, pheno=public_data / name / "pheno.tsv")
    inflation = {trait: entry["lambda_gc"] for trait, entry in found.run["traits"].items()}
    # Ancestry all but decides this trait, which leaves next to nothing to test.
    assert inflation.pop("is_CEU_or_TSI", 0) < 1.1
    assert all(0.8 < value < 1.5 for value in inflation.values())
    if name == "hapmap3":
        labels = pd.read_csv(public_data / name / "covar.tsv", sep="\t", dtype=str)
        z = found.confounders.merge(labels, on="IID")
        means = z.groupby("population")[["z1", "z2"]].transform("mean")
        assert (means.var() / z[["z1", "z2"]].var() > 0.95).all()


def test_rice_seed_width_peaks_at_gw5(public_data):
    found = gwas_mcei.scan(
        public_data / "rice44k/rice44k", pheno=public_data / "rice44k/traits.csv", pheno_name="Seed width"
    )
    top = found.results["Seed width"].nlargest(1, "neg_log_10_p_value").iloc[0]
    assert top["chromosome"] == "5" and abs(top["base_pair_location"] - 5.35e6) < 1e5 and top["neg_log_10_p_value"] > 15


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs PLINK 2")
def test_regenies_example_gives_the_same_statistics_in_every_format(public_data, tmp_path):
    folder = public_data / "regenie_example"
    export = ["plink2", "--bfile", folder / "example", "--export", "vcf", "--out", tmp_path / "example"]
    subprocess.run(export, check=True, capture_output=True)
    model = gwas_mcei.fit(folder / "example.bed", pheno=folder / "phenotype_bin.txt", covar=folder / "covariates.txt")
    expected = gwas_mcei.scan(folder / "example.bed", model=model).results["Y1"]
    for file in (folder / "example.pgen", folder / "example.bgen", tmp_path / "example.vcf"):
        results = gwas_mcei.scan(file, model=model).results["Y1"]
        flipped = results["effect_allele"] != expected["effect_allele"]
        results.loc[flipped, "beta"] *= -1
        results.loc[flipped, "effect_allele_frequency"] = 1 - results["effect_allele_frequency"]
        assert_same(results, expected, 1e-3)
