"""Kills, full disks, damage and bad input never leave a wrong result that looks finished."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gwas_mcei
from gwas_mcei.cli.main import main
from gwas_mcei.files.publishing import open_output
from gwas_mcei.results.folder import SCAN
from tests.cohorts import table
from tests.folders import contents


def command(cohort, out, *extra):
    return [
        str(word)
        for word in ("scan", "--bfile", cohort.prefix, "--pheno", cohort.pheno, "--no-report", "--out", out, *extra)
    ]


@pytest.fixture(scope="module")
def finished(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    assert main(command(small, out)) == 0
    assert sorted(contents(out)) == ["disease.tsv", "individual-level/confounders.tsv", "trait.tsv"]
    return out


def test_bad_input_gives_one_line_and_leaves_results_alone(small, finished, tmp_path, capsys):
    out = shutil.copytree(finished, tmp_path / "out")
    for ending in ("bed", "bim", "fam"):
        shutil.copy(f"{small.prefix}.{ending}", tmp_path / f"cut.{ending}")
    (tmp_path / "cut.bed").write_bytes((tmp_path / "cut.bed").read_bytes()[:-1])
    (tmp_path / "strangers.tsv").write_text("FID IID y\na b 1.5\nc d 2.5\n")
    truncated = command(small, out)
    truncated[2] = str(tmp_path / "cut")
    wrong = {
        "cut.bed": truncated,
        "height": command(small, out, "--pheno-name", "height"),
        "no samples match": command(small, out, "--pheno", tmp_path / "strangers.tsv"),
        "no such GPU": command(small, out, "--device", "cuda:99"),
        "--maf must lie": command(small, out, "--maf", "5"),
        "no variants named": command(small, out, "--condition", "rs0"),
        "not a finished model": command(small, out, "--model", tmp_path),
    }
    for cause, words in wrong.items():
        assert main(words) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("error:") and cause in line
        assert contents(out) == contents(finished) and (out / "run.json").exists()


def test_a_killed_scan_resumes_to_the_same_results(small, finished, tmp_path):
    killer = (
        "import os, sys; from gwas_mcei.study import scan_stage as api; from gwas_mcei.cli.main import main;"
        "note = api.remember; api.remember = lambda *a: (note(*a), os.kill(os.getpid(), 9)); main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", killer, *command(small, tmp_path)]).returncode == -signal.SIGKILL
    assert [path.name for path in tmp_path.iterdir()] == ["individual-level"]
    assert main(command(small, tmp_path)) == 0
    assert contents(tmp_path) == contents(finished)
    assert "confounder" not in json.loads((tmp_path / "run.json").read_text())["seconds"]


@pytest.mark.parametrize("change", [["--seed", "5"], ["--inverse-normal"], ["--mac", "40"]])
def test_changed_options_do_not_reuse_interrupted_work(small, finished, tmp_path, monkeypatch, change):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("gwas_mcei.files.publishing.Output.publish", interrupt)
        assert main(command(small, tmp_path / "a", *change)) == 130
    assert main(command(small, tmp_path / "a")) == 0
    assert contents(tmp_path / "a") == contents(finished)


def test_a_changed_trait_does_not_reuse_interrupted_work(small, finished, tmp_path, monkeypatch):
    pheno = tmp_path / "pheno.tsv"
    pheno.write_text(small.pheno.read_text().replace("\t-0.", "\t0."))
    with monkeypatch.context() as patch:
        patch.setattr("gwas_mcei.files.publishing.Output.publish", lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            main(command(small, tmp_path / "a", "--pheno", pheno))
    shutil.copy(small.pheno, pheno)
    assert main(command(small, tmp_path / "a", "--pheno", pheno)) == 0
    assert contents(tmp_path / "a") == contents(finished)


@pytest.mark.parametrize("room", [20_000, 200_000])
def test_a_full_disk_keeps_the_earlier_results(small, finished, tmp_path, room):
    out, limits = shutil.copytree(finished, tmp_path / "out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status = main(command(small, out, "--method", "linear"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and contents(out).items() >= contents(finished).items()
    assert (
        main(command(small, out, "--method", "linear"))
        == main(command(small, tmp_path / "b", "--method", "linear"))
        == 0
    )
    assert contents(out).items() >= contents(tmp_path / "b").items()


def test_a_full_disk_gets_a_path_and_no_traceback(small, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    words = [sys.executable, "-B", "-m", "gwas_mcei", *command(small, tmp_path, "--method", "linear")]
    result = subprocess.run(words, preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(f"error: [Errno 27] File too large: '{tmp_path}")


def test_two_runs_do_not_mix(small, finished, tmp_path, capsys):
    out = shutil.copytree(finished, tmp_path / "out")
    with open_output(out, SCAN):
        for words in command(small, out), ["gather", finished, "--out", out], ["report", out]:
            assert main(words) == 2 and "another run" in capsys.readouterr().err


def test_a_damaged_or_newer_model_is_refused(small, tmp_path):
    model = gwas_mcei.fit(small.prefix, pheno=small.pheno, out=tmp_path / "model")
    for number, file in enumerate(sorted(model.folder.glob("*.npz"))):
        copy = shutil.copytree(model.folder, tmp_path / f"copy{number}")
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        (copy / file.name).write_bytes(content)
        with pytest.raises(gwas_mcei.InputError, match="damaged"):
            (gwas_mcei.predict if file.name.startswith(("variants", "weights")) else gwas_mcei.scan)(
                small.prefix, model=copy
            )
    (model.folder / "model.json").write_text(json.dumps(vars(model.record) | {"traits": {}} | {"format_version": 99}))
    with pytest.raises(gwas_mcei.InputError, match="upgrade"):
        gwas_mcei.load_model(model.folder)


def test_trait_names_stay_text(small, tmp_path):
    pheno = tmp_path / "pheno.tsv"
    pheno.write_text(small.pheno.read_text().replace("trait\tdisease", "../x\t<script>", 1))
    found = gwas_mcei.scan(small.prefix, pheno=pheno, out=tmp_path / "out", method="linear")
    assert list(found.results) == ["../x", "<script>"] and len(found.results["../x"]) == 3000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "pheno.tsv"]
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


def test_a_version_1_model_still_gives_its_results(tmp_path):
    """The archive was written by release 0.1.0 and must never be remade: users hold models like it."""
    shutil.unpack_archive(Path(__file__).with_name("model_version_1.zip"), tmp_path)
    found = gwas_mcei.scan(tmp_path / "cohort", model=tmp_path / "model")
    assert [trait["solver"] for trait in found.run["traits"].values()] == ["iterative", "iterative", "exact"]
    for trait, results in found.results.items():
        earlier = gwas_mcei.read_results(tmp_path / f"{trait}.parquet")
        assert results[["snp", "status", "n"]].equals(earlier[["snp", "status", "n"]])
        # The model is the same; the test no longer rescales its errors without evidence.
        assert (results["beta"] - earlier["beta"]).abs().div(earlier["standard_error"]).quantile(0.9) < 0.03
        ratio = (results["standard_error"] / earlier["standard_error"]).median()
        assert ratio == pytest.approx(1, abs=0.1 if trait == "disease" else 0.01)
        assert results["neg_log_10_p_value"].corr(earlier["neg_log_10_p_value"]) > 0.98
    warned = [text.split(":")[0] for text in found.run["warnings"] if "fit the model again" in text]
    assert warned == ["trait", "disease"]
    again = gwas_mcei.fit(
        tmp_path / "cohort",
        model=tmp_path / "model",
        pheno=table(gwas_mcei.open_genotypes(tmp_path / "cohort"), y=np.arange(120) % 7),
    )
    assert again.record.format_version == 2
    assert again.confounders.equals(gwas_mcei.load_model(tmp_path / "model").confounders)
