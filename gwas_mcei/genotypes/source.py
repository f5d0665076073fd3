"""The one interface behind which every genotype format stands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from gwas_mcei.genotypes.packing import take_samples, to_dense

if TYPE_CHECKING:
    import dask.array

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
DENSE_BLOCK_BYTES = 64 << 20


class Reader(Protocol):
    """Reads blocks. It is safe to call from several threads, and small enough to pickle for a worker."""

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the block of the given variant rows, which ascend; see `packing` for its two forms."""


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A cohort's genotypes, read on demand.

    samples: columns `fid`, `iid` (text; `fid` is empty where the format has none) and `sex` (int8).
    variants: columns `chromosome`, `id`, `effect_allele`, `other_allele` (text: `id` is a `TextArray`, the rest are
        categories), `position` (int64) and `multiallelic` (bool; such a row is never fitted on or tested).
    files: what the data was read from, so that a change can be noticed.
    has_dosages: whether blocks may hold fractional dosages.
    trait_file: the .fam or .psam whose further columns may hold traits.
    ploidy: the copies of an autosome that each sample has. Blocks run from 0 to 2 whatever it is.
    rereads: whether blocks are packed, and as quick to read again as a copy of them would be.
    """

    samples: pd.DataFrame
    variants: pd.DataFrame
    reader: Reader
    files: tuple[Path, ...] = ()
    has_dosages: bool = False
    trait_file: Path | None = None
    ploidy: int = 2
    rereads: bool = False

    @property
    def n_samples(self) -> int:
        return len(self.samples)

    @property
    def n_variants(self) -> int:
        return len(self.variants)

    def dense(self, rows: np.ndarray) -> np.ndarray:
        """Return (variants, samples) float32 counts of the effect allele, for rows in any order."""
        ascending, places = np.unique(rows, return_inverse=True)
        block = _read_dense(ascending, self.reader, self.n_samples)
        return np.ascontiguousarray(block) if np.array_equal(ascending, rows) else block[places]

    def select_samples(self, samples: np.ndarray) -> "Genotypes":
        """Return the genotypes of the given sample numbers, in that order."""
        if np.array_equal(samples, np.arange(self.n_samples)):
            return self
        table = self.samples.iloc[samples].reset_index(drop=True)
        return replace(self, samples=table, reader=SampleSubset(self.reader, samples), rereads=False)

    def to_dask(self) -> "dask.array.Array":
        """Return a lazy (variants, samples) float32 array of effect allele counts, NaN where missing."""
        import dask.array as da

        rows = da.arange(self.n_variants, chunks=max(1, DENSE_BLOCK_BYTES // (4 * self.n_samples)))
        return rows.map_blocks(
            _read_dense,
            reader=self.reader,
            n_samples=self.n_samples,
            new_axis=1,
            chunks=(rows.chunks[0], (self.n_samples,)),
            meta=np.empty((0, 0), np.float32),
        )


@dataclass(frozen=True, eq=False)
class SampleSubset:
    """A reader of some of another reader's samples."""

    whole: Reader
    samples: np.ndarray

    def read(self, rows: np.ndarray) -> np.ndarray:
        return take_samples(self.whole.read(rows), self.samples)


@dataclass(frozen=True, eq=False)
class MemoryReader:
    """A reader of one block that is held in memory."""

    block: np.ndarray

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.block[rows]


def _read_dense(rows: np.ndarray, reader: Reader, n_samples: int) -> np.ndarray:
    return to_dense(reader.read(rows), n_samples)
