"""The one way that a loop is compiled, and where its machine code is kept between runs."""

import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite.binding import get_host_cpu_name

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(rb"^from gwas_mcei([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_SPARE_BYTES = 1 << 18


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that runs without Python's lock, and divides by zero as numpy does."""
    folder = _cache_folder(Path(inspect.getfile(function)))
    # numba reads this setting as it wraps a function. Left empty, it means the package's own folder, where
    # files that pip does not know outlive an uninstall and shadow the next install.
    config: Any = numba.config
    setting, config.CACHE_DIR = config.CACHE_DIR, folder
    try:
        return cast(Function, numba.njit(nogil=True, cache=bool(folder), error_model="numpy", **options)(function))
    finally:
        config.CACHE_DIR = setting


def summing_kernel(function: Function) -> Function:
    """As `kernel`, but floats may be added in any order, so that a sum can run on vectors."""
    return kernel(function, fastmath={"reassoc", "contract"})


@cache
def _cache_folder(module: Path) -> str:
    """Return a folder for one module's kernels, or nothing."""
    build = (sys.version, numba.__version__, np.__version__, get_host_cpu_name(), sorted(_sources(module).items()))
    return str(root / hashlib.sha256(repr(build).encode()).hexdigest()[:20]) if (root := _cache_root()) else ""


@cache
def _cache_root() -> Path | None:
    """Return a place of this user's own to write, if there is any."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    try:
        base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path()
        if str(base).startswith("~"):  # There is no home folder.
            return None
        root = Path(base, f"gwas-mcei-{user}").absolute()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.lstat().st_uid != user:  # What is loaded from here is run.
            return None
        # numba stops the run if it cannot save, as when a quota is used up.
        with tempfile.TemporaryFile(dir=root) as probe:
            probe.write(bytes(_SPARE_BYTES))
    except (OSError, RuntimeError):
        return None
    return root


def _sources(module: Path) -> dict[str, bytes]:
    """Return digests of a module and all that it imports of ours: numba misses an edit to a callee or constant."""
    sources, waiting = {}, [str(module)]
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path], imported = _read(path)
            waiting += imported
    return sources


@cache
def _read(path: str) -> tuple[bytes, list[str]]:
    """Return a module's digest, and the files of ours that it imports."""
    source, paths = Path(path).read_bytes(), []
    for dotted, names in _IMPORT.findall(source):
        stem = os.path.join(os.path.dirname(__file__), *dotted.decode().split(".")[1:])
        within = ["__init__", *re.findall(r"\w+", names.decode())]
        paths += [f"{stem}.py", *(os.path.join(stem, f"{name}.py") for name in within)]
    return hashlib.sha256(source).digest(), list(filter(os.path.isfile, paths))
