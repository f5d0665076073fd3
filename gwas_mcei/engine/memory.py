"""The one plan for memory: what is granted, and how much of it each kind of work may hold."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isqrt
from pathlib import Path, PurePosixPath

import psutil

from gwas_mcei.engine.groups import MOST_GROUPS
from gwas_mcei.errors import InputError

DEFAULT_MEMORY, LEAST_MEMORY = 8 << 30, 512 << 20
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# An eigendecomposition holds about seven float64 copies of a dense kinship.
EXACT_BYTES_PER_PAIR = 56
# An estimate of what an iterative fit of 23 groups holds during a pass.
FIT_BYTES_PER_SAMPLE = 3300
# Beyond these, sharing a pass saves no more time.
MOST_TRAITS_PER_FIT, MOST_TRAITS_PER_PASS, MOST_EXACT_TRAITS_PER_PASS = 12, 32, 128
MOST_WAVE_BYTES = 1 << 27
PROCESS_BYTES = 400 << 20
# A result row, in its block and again in its segment.
ROW_BYTES = 128


@dataclass(frozen=True)
class MemoryPlan:
    """One share each is for the model's panel, for the traits at work, and for libraries, tables and blocks."""

    total: int

    @classmethod
    def of(cls, memory: int | str | None, cores: int) -> "MemoryPlan":
        """By default a quarter of the grant is left to the system's cache of the genotype files."""
        return cls(min(DEFAULT_MEMORY, granted_memory(cores) * 3 // 4) if memory is None else parse_memory(memory))

    @property
    def share(self) -> int:
        return self.total // 3

    @property
    def most_dense_samples(self) -> int:
        """Return the size of the largest kinship that a user can give. There is then no panel."""
        return isqrt(self.total // EXACT_BYTES_PER_PAIR)

    def rotations(self, n_samples: int) -> int:
        """Eigenvectors, by row and by column, are kept in the panel's share, of which a small cohort needs little."""
        return self.share * 3 // 4 // (8 * n_samples**2)

    def kinship_parts(self, n_samples: int) -> int:
        """So are the groups' own parts of a dense kinship, in a quarter of it."""
        return self.share // (16 * n_samples**2)

    def processes(self, n_samples: int) -> int:
        """A worker process has its own libraries and batch, and each left-out group's part and eigenvectors."""
        return max(1, 2 * self.share // (PROCESS_BYTES + 12 * n_samples**2 * MOST_GROUPS))

    def traits_per_fit(self, n_samples: int, *, beside_panel: bool) -> int:
        """The traits get the panel's share too if it lies elsewhere."""
        return _within((2 - beside_panel) * self.share // (FIT_BYTES_PER_SAMPLE * n_samples), MOST_TRAITS_PER_FIT)

    def traits_per_pass(self, stratum_bytes: int, segment_units: int, *, exact: bool) -> int:
        """A trait holds its model and its operands for up to three strata, and a segment's rows. No panel is held."""
        most = MOST_EXACT_TRAITS_PER_PASS if exact else MOST_TRAITS_PER_PASS
        return _within((2 - exact) * self.share // (4 * stratum_bytes + ROW_BYTES * segment_units), most)

    def strata_per_wave(self, stratum_bytes: int) -> int:
        """Half of the traits' share is for operands, which take these bytes a stratum."""
        return max(1, min(self.share // 2, MOST_WAVE_BYTES) // stratum_bytes)

    def units_per_round(self, n_traits: int) -> int:
        """The other half is for rows that wait to be written."""
        return min(self.share // 2, MOST_WAVE_BYTES) // (ROW_BYTES * n_traits)


def _within(count: int, most: int) -> int:
    return max(1, min(count, most))


def granted_memory(cores: int) -> int:
    """Return the bytes that the machine, a container or a batch scheduler allows."""
    limits = [psutil.virtual_memory().total]
    for path in _cgroup_memory_limits():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    for name, copies in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cores)):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[name]) * copies << 20)
    return min(limit for limit in limits if limit > 0)


def _cgroup_memory_limits() -> Iterator[Path]:
    """Yield the files that may limit this process's cgroup, or any above it. Version 2 names no controllers."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        own = PurePosixPath(group.lstrip("/"))
        for folder in own, *own.parents:
            if not controllers:
                yield from (CGROUP_ROOT / folder / name for name in ("memory.max", "memory.high"))
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / folder / "memory.limit_in_bytes"


def parse_memory(memory: int | str) -> int:
    """Return bytes for a size such as `2G` or `1500MB`. A bare number is megabytes, as in PLINK."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([MGT])I?B?)?", str(memory).strip().upper())
    if match is None:
        raise InputError(f"--memory {memory} is not a size such as 2G or 1500M")
    size = int(float(match[1]) * 1024 ** ("MGT".index(match[2] or "M") + 2))
    if size < LEAST_MEMORY:
        raise InputError(f"--memory {memory} is too little: give at least {LEAST_MEMORY >> 20}M")
    return size
