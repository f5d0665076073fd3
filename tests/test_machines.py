"""Machines as users have them: caches, cgroups, and logs without a terminal."""

import importlib
import logging
import os
import sys
import threading
import time

import pytest

from gwas_mcei import compiled, progress
from gwas_mcei.engine import memory, runtime

KERNELS = """
from gwas_mcei.compiled import kernel
from gwas_mcei.probe_middle import STEP

@kernel
def advance(value):
    return value + STEP
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, from a package whose constant lies two imports away."""
    package = tmp_path / "package"
    package.mkdir()
    (package / "probe_kernels.py").write_text(KERNELS)
    (package / "probe_middle.py").write_text("from gwas_mcei import (\n    probe_step,\n)\nSTEP = probe_step.STEP\n")
    monkeypatch.setattr("gwas_mcei.__path__", [str(package)])
    monkeypatch.setattr(compiled, "__file__", str(package / "compiled.py"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(package)

    def load(step=1):
        (package / "probe_step.py").write_text(f"STEP = {step}\n")
        importlib.invalidate_caches()
        for remembered in compiled._cache_folder, compiled._cache_root, compiled._read:
            remembered.cache_clear()
        advance = importlib.import_module("gwas_mcei.probe_kernels").advance
        assert advance(1) == 1 + step
        for name in "probe_kernels", "probe_middle", "probe_step":
            del sys.modules[f"gwas_mcei.{name}"], vars(sys.modules["gwas_mcei"])[name]
        assert len([*package.iterdir()]) == 3
        return advance.stats

    return load


def test_kernels_are_cached_outside_the_package_until_anything_they_import_changes(load_kernel):
    assert [bool(load_kernel(step).cache_hits) for step in (1, 1, 2)] == [False, True, False]


def test_kernels_run_without_a_folder_of_the_users_own(load_kernel, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
        assert load_kernel().cache_path is None
    (tmp_path / "file").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    assert load_kernel().cache_path is None
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert load_kernel().cache_path is None


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/slurm/job:7/step", {"slurm/job:7/step/memory.max": "max", "slurm/job:7/memory.max": 700 << 20}),
        ("0::/job", {"job/memory.max": 900 << 20, "job/memory.high": 700 << 20, "other/memory.max": 1}),
        ("0::/", {"memory.max": 700 << 20}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
            {
                "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
                "memory/job/memory.limit_in_bytes": 700 << 20,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": 700 << 20}),
    ],
)
def test_the_tightest_cgroup_above_the_process_limits_memory(own, limits, tmp_path, monkeypatch):
    for name, content in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert memory.granted_memory(1) == 700 << 20


def test_a_long_run_without_a_terminal_logs_what_it_is_doing(monkeypatch, caplog, capsys):
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    with caplog.at_level(logging.INFO, "gwas_mcei"), runtime.open_runtime():
        wait_for(lambda: "min: computing" in caplog.text)
        with progress.progress_bar("Reading", 8) as bar:
            bar.update(2)
            wait_for(lambda: "min: Reading, 25%" in caplog.text)
    wait_for(lambda: not any("(report)" in thread.name for thread in threading.enumerate()))
    assert capsys.readouterr().err == ""
