"""Timing whole processes, for the benchmark."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

GWAS_MCEI = [sys.executable, "-m", "gwas_mcei"]
# These pin OpenBLAS to older instructions, for us and for the peers.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Timing:
    """A process's wall time and peak memory; for a scan, also its passes and int8 operations."""

    seconds: float
    megabytes: float
    finished: bool = True
    passes: float | None = None
    operations: int | None = None


def time_command(
    command: Sequence[object],
    *,
    folder: Path,
    repeats: int = 1,
    limit: float = 3600,
    variables: Mapping[str, str] | None = None,
) -> Timing:
    """Return the median run. Each starts in `folder` with no `out` in it, and is stopped at the limit."""
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | dict(variables or {})
    runs = []
    for _ in range(repeats):
        shutil.rmtree(folder / "out", ignore_errors=True)
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen([*map(str, command)], cwd=folder, env=environment, stdout=log, stderr=log)
            stopper = threading.Timer(limit, process.kill)
            stopper.start()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            stopper.cancel()
            if status and seconds < limit:
                log.seek(0)
                sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-2000:].decode(errors='replace')}")
        record = folder / "out" / "run.json"
        run = json.loads(record.read_text()) if record.exists() and "scan" in command else {}
        runs.append(Timing(seconds, usage.ru_maxrss / 1024, not status, run.get("passes"), run.get("int8_operations")))
    middle = statistics.median_high(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == middle)


def int8_rate() -> float:
    """Return the int8 operations a second that all cores reach on matrices that stay in cache."""
    import torch

    torch.set_num_threads(1)
    left, right, cores = (
        torch.ones(512, 2048, dtype=torch.int8),
        torch.ones(2048, 256, dtype=torch.int8),
        os.cpu_count() or 1,
    )
    torch._int_mm(left, right)
    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda _: torch._int_mm(left, right)[0, 0].item(), range(1000 * cores)))
    return 1000 * cores * 2 * left.numel() * right.shape[1] / (time.perf_counter() - start)


if __name__ == "__main__":
    print(int8_rate())
