"""The kinship as a dense matrix, for traits with few enough samples to be solved exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import iadd

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.engine.decoding import count_calls
from gwas_mcei.engine.panel import LEAST_FREQUENCY, Panel, is_common
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.genotypes.packing import take_samples
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.rotation import Rotation, Rotations
from gwas_mcei.spans import spans


@dataclass(frozen=True, eq=False)
class KinshipSource:
    """What a kinship of the `covered` samples is made from: their panel calls, or a matrix that the user gave."""

    covered: np.ndarray
    chunks: list[Chunk]
    given: np.ndarray | None = None

    @classmethod
    def of(cls, panel: Panel, covered: np.ndarray) -> "KinshipSource":
        """Take the panel's variants that are common among the covered samples too, as GEMMA does."""
        chunks = panel.runtime.map(_common_among, panel.chunks, np.flatnonzero(covered), stage="kinship")
        return cls(covered, [chunk for chunk in chunks if len(chunk)])


def _common_among(chunk: Chunk, samples: np.ndarray) -> Chunk:
    chunk = _of_samples(chunk, samples)
    kept = is_common(count_calls(chunk.packed(), chunk.n_samples), LEAST_FREQUENCY)
    return Chunk(
        chunk.packed()[kept], chunk.n_samples, chunk.group, chunk.fill[kept], chunk.mean[kept], chunk.scale[kept]
    )


def _of_samples(chunk: Chunk, samples: np.ndarray) -> Chunk:
    calls = chunk.packed_rows(np.arange(len(chunk)))
    if len(samples) < chunk.n_samples:
        calls = take_samples(calls, samples)
    return replace(chunk, calls=calls, n_samples=len(samples))


@dataclass(frozen=True, eq=False)
class DenseKinship:
    """The kinship of the `wanted` samples without a group. `gram` is of all the chunks, or the user's.

    parts: the groups' own shares of `gram`, if they are worth keeping.
    """

    wanted: np.ndarray
    chunks: list[Chunk]
    gram: np.ndarray
    n_variants: int
    rotations: Rotations
    parts: dict[int, np.ndarray] = field(default_factory=dict)
    left_out: int = -1

    @classmethod
    def of(cls, source: KinshipSource, wanted: np.ndarray, runtime: Runtime) -> "DenseKinship":
        places = np.flatnonzero(wanted[source.covered])
        if source.given is not None:
            return cls(wanted, [], source.given[np.ix_(places, places)], 1, Rotations(len(places), runtime))
        chunks = [_of_samples(chunk, places) for chunk in source.chunks]
        n, n_variants, groups = len(places), sum(map(len, chunks)), sorted({chunk.group for chunk in chunks})
        # A group of few variants is summed again in far less time than it takes to factorise V.
        keeps = 4 * n_variants > n * len(groups) and len(groups) <= runtime.memory.kinship_parts(n)
        gram, parts = np.zeros((n, n), np.float32), dict[int, np.ndarray]()
        for turn in spans(len(groups), len(groups) if keeps else runtime.threads):
            found = runtime.local_map(partial(_gram, chunks), groups[turn])
            reduce(iadd, found, gram)
            parts.update(zip(groups[turn], found, strict=True) if keeps else ())
        return cls(wanted, chunks, gram, n_variants, Rotations(n, runtime), parts)

    def without(self, group: int) -> "DenseKinship":
        """Return the kinship of the other groups."""
        return replace(self, left_out=group if self._size(group) else -1)

    def _size(self, group: int) -> int:
        return sum(len(chunk) for chunk in self.chunks if chunk.group == group)

    @lazy
    def _left_part(self) -> np.ndarray | None:
        if self.left_out < 0:
            return None
        return self.parts[self.left_out] if self.parts else _gram(self.chunks, self.left_out)

    def rotation(self, design: Design, weights: np.ndarray, fixed: np.ndarray) -> Rotation:
        """Return the eigenvectors among a trait's samples, which are found once if many traits share them."""

        def make() -> Rotation:
            return Rotation.of(self.matrix(design.used), weights, fixed)

        if not self.rotations.serves(design, weights):
            return make()
        return self.rotations.get((self.left_out, design.used.tobytes(), fixed.tobytes()), make)

    def times(self, values: np.ndarray, left_out: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Return K @ values for the whole cohort's rows, each column without its `left_out` group."""
        own = values[self.wanted]
        product, n_variants = self.gram @ own, np.full(len(left_out), self.n_variants)

        def part(group: int) -> np.ndarray:
            if self.parts:
                return self.parts[group] @ own[:, left_out == group]
            return reduce(iadd, (each.T @ (each @ own[:, left_out == group]) for each in _dense(self.chunks, group)))

        groups = sorted({chunk.group for chunk in self.chunks} & {*left_out.tolist()})
        for group, own_part in zip(groups, runtime.local_map(part, groups), strict=True):
            product[:, left_out == group] -= own_part
            n_variants[left_out == group] -= self._size(group)
        whole = np.zeros(values.shape)
        whole[self.wanted] = product / np.maximum(n_variants, 1)
        return whole

    def matrix(self, used: np.ndarray, factor: float = 1.0) -> np.ndarray:
        """Return factor K as a new float32 matrix, for a mask of the cohort's samples."""
        places, part = np.flatnonzero(used[self.wanted]), self._left_part
        matrix = np.empty((len(places), len(places)), np.float32)
        scale = np.float32(factor / max(self.n_variants - self._size(self.left_out), 1))
        _scaled_rest(self.gram, self.gram[:0] if part is None else part, places.astype(np.uint32), scale, matrix)
        return matrix


@kernel
def _scaled_rest(gram: np.ndarray, part: np.ndarray, places: np.ndarray, scale: np.float32, matrix: np.ndarray) -> None:
    """Fill in some rows and columns of scale (gram - part), where the part may have no rows."""
    whole = np.empty(len(gram), np.float32)
    for row in range(len(places)):
        own, out = gram[places[row]], matrix[row] if len(places) == len(gram) else whole
        less, share = (part[places[row]], scale) if len(part) else (own, np.float32(0))
        for column in range(len(own)):
            out[column] = own[column] * scale - less[column] * share
        for column in range(len(places) if len(places) < len(gram) else 0):
            matrix[row, column] = whole[places[column]]


def _dense(chunks: list[Chunk], group: int) -> Iterator[np.ndarray]:
    return (chunk.dense() for chunk in chunks if chunk.group == group)


def _gram(chunks: list[Chunk], group: int) -> np.ndarray:
    return reduce(iadd, (values.T @ values for values in _dense(chunks, group)))
