"""Genotype files on disk: finding them, noticing a change, and reading rows of bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from itertools import pairwise
from pathlib import Path

import numpy as np

from gwas_mcei.errors import InputError

# Reading through a gap this short costs less than another system call.
SKIPPED_BYTES = 16 << 10
SPAN_BYTES = 4 << 20


def existing_file(path: Path, *other_endings: str) -> Path:
    """Return the path, or else the first file that adds one of the endings to it."""
    for ending in ("", *other_endings):
        if (found := Path(f"{path}{ending}")).is_file():
            return found
    raise InputError(f"{path}: no such file")


@dataclass(frozen=True)
class WatchedFile:
    """A file as it was when the genotypes were opened."""

    path: Path
    size: int
    modified: int

    @classmethod
    def at(cls, path: Path) -> "WatchedFile":
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        """Refuse a file that is no longer the same."""
        if not self.path.exists():
            raise InputError(f"{self.path} is gone, or this machine cannot see it: keep it in place during the run")
        if self != self.at(self.path):
            raise InputError(f"{self.path} changed while it was being read: run again once it is complete")

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Guard a read. A change to the file is reported in place of any error that it caused."""
        self.check()
        try:
            yield
        finally:
            self.check()


def read_rows(file: FileIO, rows: np.ndarray, *, width: int, offset: int = 0) -> np.ndarray:
    """Return ascending rows of a matrix of bytes that starts at `offset`, reading neighbours in one call."""
    rows = np.asarray(rows, np.int64)
    block = np.empty((len(rows), width), np.uint8)
    if not len(rows):
        return block
    steps = np.diff(rows)
    breaks = (steps - 1) * width > SKIPPED_BYTES
    if (steps != 1).any():
        breaks |= np.diff(rows * width // SPAN_BYTES) > 0
    for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(rows)]):
        file.seek(offset + int(rows[start]) * width)
        if (steps[start : stop - 1] == 1).all():
            fill(file, block[start:stop])
        else:
            wanted = rows[start:stop] - rows[start]
            span = np.empty((wanted[-1] + 1, width), np.uint8)
            fill(file, span)
            span.take(wanted, axis=0, out=block[start:stop], mode="clip")
    return block


def fill(file: FileIO, array: np.ndarray) -> None:
    """Read until the array is full."""
    rest = array.data.cast("B")
    while rest:
        if not (count := file.readinto(rest)):
            raise InputError(f"{file.name} ends too soon: copy it again")
        rest = rest[count:]
