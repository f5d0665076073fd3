"""Every command publishes one way: nothing of the user's is touched, and nothing earlier is lost."""

import errno
import json
import os
import shutil

import pytest

import gwas_mcei
from gwas_mcei.cli.main import main
from gwas_mcei.files.publishing import open_output
from gwas_mcei.results.folder import SCAN
from tests.folders import contents


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("tiny") / "cohort"
    return gwas_mcei.simulate_cohort(prefix, n_samples=60, n_variants=120, n_chromosomes=2, n_causal=2)


def study(tiny, *words):
    return ["--bfile", tiny.prefix, "--pheno", tiny.pheno, "--pheno-name", "trait", "--threads", "1", *words]


def scan(tiny, out, *words):
    return main(["scan", *study(tiny, "--method", "linear", "--out", out, *words)])


def everything(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def left_by_kills(command, folder, copies, monkeypatch):
    """Run a command, and return a copy of what a kill would leave before each rename or deletion that it makes."""
    seen = {}

    def copying(step):
        def wrapped(*arguments, **options):
            # A store's many chunks are one step: they lie in a draft that is thrown away whole.
            files = [path for path in everything(folder) if (folder / path).is_file()]
            state = frozenset(path.parts[: 3 if command[0] == "convert" else None] for path in files)
            if state not in seen:
                seen[state] = shutil.copytree(folder, copies / str(len(seen)))
            return step(*arguments, **options)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        assert main(command) == 0
    return list(seen.values())


@pytest.mark.parametrize("name", ["scan", "fit", "fit in place", "gather", "convert"])
def test_a_rerun_finishes_what_a_kill_at_any_step_left(tiny, tmp_path, monkeypatch, name):
    folder, linear = tmp_path / "folder", ["--method", "linear"]
    out, parts = folder / "out", [tmp_path / "part1", tmp_path / "part2"]
    first, second = {
        "scan": (["scan", *study(tiny, *linear, "--no-report", "--chr", chromosome)] for chromosome in "12"),
        "fit": (["fit", *study(tiny, *linear, *more)] for more in ([], ["--inverse-normal"])),
        "fit in place": (["fit", *study(tiny, *linear, *more)] for more in ([], ["--inverse-normal", "--model", out])),
        "gather": (["gather", parts[0], "--partial"], ["gather", *parts]),
        "convert": [["convert", "--bfile", tiny.prefix]] * 2,
    }[name]
    for number, part in enumerate(parts if name == "gather" else [], 1):
        assert scan(tiny, part, "--chr", number, "--no-report") == 0
    assert main([*first, "--out", out]) == 0
    mine = folder / "notes.txt" if name == "convert" else out / "figures/mine.png"
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    earlier, command = contents(folder), [*second, "--out", out]

    remains = left_by_kills(command, folder, tmp_path / "copies", monkeypatch)
    expected, listing = contents(folder), everything(folder)
    assert len(remains) >= 5 and set(earlier.values()) <= set(expected.values())
    for copy in remains:
        shutil.rmtree(folder)
        copy.rename(folder)
        if (out / "run.json").exists():  # What looks finished is whole.
            assert (
                gwas_mcei.read_results(out / "trait.tsv").shape[0]
                == json.loads((out / "run.json").read_text())["variants"]["selected"]
            )
        assert main(command) == 0
        assert everything(folder) == listing and contents(folder) == expected and mine.read_text() == "mine"


@pytest.mark.parametrize("name", ["trait.tsv", "report.html", "figures/qq-trait.png", "leads/trait.tsv", "figures"])
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(tiny, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert scan(tiny, tmp_path) == 2 and f"{name} exists" in capsys.readouterr().err
    assert contents(tmp_path) == {name: b"mine"}


def test_rescans_keep_a_users_files_edits_and_inputs(tiny, tmp_path, capsys):
    assert scan(tiny, tmp_path, "--no-report") == 0
    mine = dict.fromkeys(["report.html", "figures/manhattan-mine.png", "leads/mine.tsv"], b"mine")
    for name, content in mine.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    before = contents(tmp_path)
    assert main(["report", tmp_path]) == 2 and scan(tiny, tmp_path, "--no-report") == 0
    assert scan(tiny, tmp_path, "--no-report", "--keep", tmp_path / "individual-level/confounders.tsv") == 2
    assert "is an input" in capsys.readouterr().err and contents(tmp_path) == before

    (tmp_path / "trait.tsv").write_text("edited")
    assert scan(tiny, tmp_path, "--no-report") == 0
    kept = {
        "earlier/1/trait.tsv": b"edited",
        "individual-level/earlier/1/confounders.tsv": before["individual-level/confounders.tsv"],
    }
    assert contents(tmp_path) == before | kept


def test_a_fit_without_traits_keeps_the_model_that_had_them(tiny, tmp_path):
    assert (
        main(["fit", *study(tiny, "--out", tmp_path)]) == main(["fit", "--bfile", tiny.prefix, "--out", tmp_path]) == 0
    )
    assert gwas_mcei.load_model(tmp_path).traits == []
    assert list(gwas_mcei.scan(tiny.prefix, model=tmp_path / "earlier/1").results) == ["trait"]


def test_a_folder_without_a_manifest_is_rescanned_and_kept(tiny, tmp_path):
    """Release 0.1.0 wrote no manifest, and put confounders.tsv beside the results."""
    assert scan(tiny, tmp_path) == 0
    (tmp_path / ".run.json.manifest").unlink()
    os.renames(tmp_path / "individual-level/confounders.tsv", tmp_path / "confounders.tsv")
    (tmp_path / "figures/qq-mine.png").write_text("mine")
    before = contents(tmp_path)
    assert scan(tiny, tmp_path, "--no-report") == 0
    after = contents(tmp_path)
    assert set(before.values()) == set(after.values()) and after["figures/qq-mine.png"] == b"mine"
    assert "individual-level/earlier/1/trait.tsv" in after and not list(tmp_path.glob("[ce]*"))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_runs_exclude_each_other_without_flock(tiny, tmp_path, monkeypatch, capsys, code):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_flock)
    with open_output(tmp_path, SCAN):
        assert scan(tiny, tmp_path, "--no-report") == 2
        assert os.path.isfile(capsys.readouterr().err.rpartition("delete ")[2].strip())
    assert scan(tiny, tmp_path, "--no-report") == 0
    assert sorted(contents(tmp_path)) == ["individual-level/confounders.tsv", "trait.tsv"]
