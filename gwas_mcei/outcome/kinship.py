"""The kinship as a dense matrix, for traits with few enough samples to be solved exactly."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwas_mcei.genotypes.chunk import Chunk
from gwas_mcei.genotypes.packing import take_samples
from gwas_mcei.genotypes.panel import Panel
from gwas_mcei.genotypes.products import spans

DENSE_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class KinshipSource:
    """What a kinship of the `covered` samples is made from: their panel calls, or a matrix that the user gave."""

    covered: np.ndarray
    chunks: list[Chunk]
    given: np.ndarray | None = None

    @classmethod
    def of(cls, panel: Panel, covered: np.ndarray) -> "KinshipSource":
        return cls(covered, panel.runtime.map(_of_samples, panel.chunks, np.flatnonzero(covered), stage="kinship"))


def _of_samples(chunk: Chunk, samples: np.ndarray) -> Chunk:
    calls = chunk.packed_rows(np.arange(len(chunk)))
    if len(samples) < chunk.n_samples:
        calls = take_samples(calls, samples)
    return replace(chunk, calls=calls, n_samples=len(samples))


class DenseKinship:
    """K, or K without a group, for any subset of the `wanted` samples. One group's matrix is kept at a time."""

    def __init__(self, source: KinshipSource, wanted: np.ndarray) -> None:
        self._source, self._wanted = source, wanted
        self._places = np.flatnonzero(wanted[source.covered])
        self._latest: tuple[int, np.ndarray] | None = None

    def matrix(self, used: np.ndarray, *, without: int = -1) -> np.ndarray:
        """Return a new float32 matrix for a mask of the cohort's samples."""
        left_out = [chunk for chunk in self._source.chunks if chunk.group == without]
        others = sum(map(len, self._source.chunks)) - sum(map(len, left_out))
        if self._latest is None or self._latest[0] != without:
            self._latest = without, self._whole - self._gram(left_out) if left_out else self._whole
        places = np.flatnonzero(used[self._wanted])
        matrix = self._latest[1] if len(places) == len(self._places) else self._latest[1][places][:, places]
        return matrix * np.float32(1 / max(others, 1))

    @cached_property
    def _whole(self) -> np.ndarray:
        if self._source.given is not None:
            return self._source.given[self._places][:, self._places]
        return self._gram(self._source.chunks)

    def _gram(self, chunks: list[Chunk]) -> np.ndarray:
        n = len(self._places)
        gram = np.zeros((n, n), np.float32)
        step = max(1, DENSE_BYTES // (4 * n * max(map(len, chunks))))
        for some in spans(len(chunks), step):
            values = np.concatenate([_of_samples(chunk, self._places).dense() for chunk in chunks[some]])
            gram += values.T @ values
        return gram
