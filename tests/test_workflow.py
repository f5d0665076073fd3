"""The Snakemake workflow, run as users run it, on a tiny cohort."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from gwas_mcei.results.files import file_stems, read_results
from gwas_mcei.results.sets import read_sets
from gwas_mcei.simulate.cohort import simulate_cohort

pytest.importorskip("snakemake.api")

SNAKEFILE = Path(__file__).parents[1] / "snakemake/Snakefile"
TRAIT = "it's $(touch gotcha) {y}"
HAS_GEMMA = bool(shutil.which("gemma"))


def snakemake(folder, *arguments, succeeds=True):
    command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--cores", "2", "--show-failed-logs", *arguments]
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert (result.returncode == 0) == succeeds, result.stdout
    return result.stdout


def test_the_workflow_runs_once_keeps_the_confounder_and_scatters(tmp_path):
    cohort = simulate_cohort(tmp_path / "my cohort", n_samples=200, n_variants=1200, n_chromosomes=4, n_causal=4)
    traits = pd.read_table(cohort.pheno, dtype=str).rename(columns={"trait": TRAIT})
    traits.sample(190, random_state=0).to_csv(tmp_path / "a;b.tsv", sep="\t", index=False)
    settings = ["--config", "bfile=my cohort", "pheno=a;b.tsv", f"covar={cohort.covar}", "threads=1"]
    first = [*settings, f"pheno_name={TRAIT}", f"gemma={HAS_GEMMA}"]
    results, stem = tmp_path / "results", file_stems([TRAIT])[TRAIT]

    snakemake(tmp_path, *first)
    assert all((results / method / "report.html").is_file() for method in ("mcei", "lmm"))
    pairs = pd.read_table(results / "compare" / stem / "pairs.tsv")
    assert list(pairs["other"]) == ["lmm", "GEMMA"][: 1 + HAS_GEMMA]
    assert (pairs["beta_r"] > 0.8).all() and not (tmp_path / "gotcha").exists()
    assert "Nothing to be done" in snakemake(tmp_path, *first)
    snakemake(tmp_path, "--report", "all.html", *first)
    assert "Comparisons" in (tmp_path / "all.html").read_text()

    one_step = read_results(results / f"mcei/{stem}.tsv")
    more = [*settings, f"pheno_name={TRAIT},disease", "methods=[mcei]", "chromosomes=['3,4', '1,2']"]
    (tmp_path / "genes.bed").write_text("4 0 999999999 last\n1 0 999999999 first\n")
    more += ["genes=genes.bed", "set_options=--max-frequency 0.1"]
    log = snakemake(tmp_path, "results/gemma/disease/pheno.txt", "results/mcei/report.html", *more)
    assert "scan_part" in log and "fit_confounder" not in log
    written = pd.read_table(results / "gemma/disease/pheno.txt", header=None)[0].dropna()
    assert len(written) == 190 and list(written) == list(pd.read_table(cohort.pheno)["disease"][written.index])
    assert len(read_results(results / "mcei/disease.tsv")) == 1200
    pd.testing.assert_frame_equal(read_results(results / f"mcei/{stem}.tsv"), one_step, rtol=1e-4, atol=1e-4)
    combined = read_sets(results / "mcei/sets/disease.tsv").query("test == 'combined' and status == 'ok'")
    assert list(combined["set"]) == ["first", "last"] and (results / "mcei/sets/report.html").is_file()


def test_names_stay_text_and_every_file_that_a_job_reads_is_an_input(tmp_path):
    read = ["g.pgen", "g.pvar.zst", "g.psam", "a.bgen", "a.sample", "p", "gone.txt", "ids.txt", "k.grm.bin", "k.grm.id"]
    read += ["seq.bed", "seq.bim", "seq.fam", "genes.gff", "poor.txt", "new.vcf", "near.txt", "some.txt"]
    for name in read:
        (tmp_path / name).touch()
    (tmp_path / "study.yaml").write_text(
        "{pfile: g, test_bgen: [a.bgen], pheno: p, pheno_name: [21001_0_0, 250.10, no], methods: [mcei],"
        " trait_options: --remove=gone.txt --kinship k, test_options: --extract ids.txt,"
        " fit_options: --sequence seq, genes: genes.gff, set_options: --exclude poor.txt,"
        " time: 1.10, event: e, repeated: true, coding: recessive, signal_options: --extract near.txt,"
        " predict_vcf: new.vcf, predict_options: --keep some.txt, cross_validate: 4}"
    )
    settings = ["--configfile", "study.yaml", "--config", "label_name=1.50"]
    plan = snakemake(tmp_path, "--dry-run", "--printshellcmds", *settings)
    inputs = {
        Path(name).name for line in plan.splitlines() if "input:" in line for name in line.replace(",", " ").split()
    }
    assert inputs >= set(read)
    assert "--pheno-name=21001_0_0,250.10,no " in plan and "--label-name=1.50 " in plan
    assert "--time=1.10 --event=e --repeated " in plan and "--predictors=yes --cross-validate=4 " in plan
    assert "signals --model results/models/mcei --bgen=a.bgen " in plan and plan.count("--coding=recessive") == 1
    assert "--memory $((4000 * 3 / 4))M" in plan


def test_the_workflow_passes_the_linter_and_refuses_a_mistyped_setting(tmp_path):
    snakemake(tmp_path, "--lint", "--configfile", SNAKEFILE.parent / "config/example.yaml")
    assert "'covars' was unexpected" in snakemake(tmp_path, "--config", "bfile=a", "covars=b", succeeds=False)
