"""Close relatives: the sharing that is left in the residuals, because it is too fine for z."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gwas_mcei.compiled import summing_kernel
from gwas_mcei.confounder.model import Confounder
from gwas_mcei.engine.chunk import COPY, Chunk
from gwas_mcei.engine.digits import Digits
from gwas_mcei.engine.panel import Panel
from gwas_mcei.engine.products import integer_product
from gwas_mcei.spans import evenly, spans

SKETCH_VARIANTS, LARGE_COHORT = 2048, 20_000
LEAST_VARIANTS = 500
LEAST_DEVIATION = 0.4 * COPY
LEAST_CORRELATION = 0.1
PAIRS_PER_SAMPLE = 100
TILE = 1024
# Residuals are rounded to small whole numbers, which a shift makes positive for the integer product.
TYPICAL_DIGIT, SHIFT = 13, 63


@dataclass(frozen=True, eq=False)
class Relatives:
    """The entries above the diagonal of Phi, the samples' sparse correlation of residual genotypes."""

    first: np.ndarray
    second: np.ndarray
    correlation: np.ndarray

    @classmethod
    def none(cls) -> "Relatives":
        return cls(np.empty(0, int), np.empty(0, int), np.empty(0))

    def among(self, used: np.ndarray) -> "Relatives":
        """Return the pairs within a mask of samples, renumbered to match it."""
        kept, number = used[self.first] & used[self.second], np.cumsum(used) - 1
        return Relatives(number[self.first[kept]], number[self.second[kept]], self.correlation[kept])

    def one_of_each_family(self, available: np.ndarray, least_correlation: float) -> np.ndarray:
        """Return a mask of available samples with no close pair. Of each pair, the one with more relatives goes."""
        close, kept = self.correlation > least_correlation, available.copy()
        pairs = np.column_stack([self.first[close], self.second[close]])
        degree = np.bincount(pairs.ravel(), minlength=len(kept))
        for first, second in pairs[np.argsort(-degree[pairs].max(axis=1, initial=0), kind="stable")].tolist():
            if kept[first] and kept[second]:
                kept[first if degree[first] > degree[second] else second] = False
        return kept

    def form(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return left' Phi right for each column of two (samples, columns) matrices."""
        total = np.einsum("nc,nc->c", left, right, dtype=np.float64)
        for pairs in spans(len(self.first), max(1, (1 << 20) // max(left.shape[1], 1))):
            i, j = self.first[pairs], self.second[pairs]
            total += self.correlation[pairs] @ (left[i] * right[j] + left[j] * right[i])
        return total

    def trace(self, factor: np.ndarray) -> float:
        """Return tr(F F' Phi) for a (samples, columns) matrix F."""
        return _trace(np.ascontiguousarray(factor), self.first, self.second, self.correlation)


@summing_kernel
def _trace(factor: np.ndarray, first: np.ndarray, second: np.ndarray, correlation: np.ndarray) -> float:
    def product(left: np.ndarray, right: np.ndarray) -> float:
        own = factor.dtype.type(0)
        for column in range(len(left)):
            own += left[column] * right[column]
        return own

    total = 0.0
    for sample in range(len(factor)):
        total += product(factor[sample], factor[sample])
    for pair in range(len(first)):
        total += 2 * correlation[pair] * product(factor[first[pair]], factor[second[pair]])
    return total


def find_relatives(panel: Panel, confounder: Confounder) -> Relatives:
    """Return the pairs whose residuals, over a sketch of common variants, correlate beyond its noise."""
    common = np.flatnonzero(panel.variant_deviation >= min(LEAST_DEVIATION, np.median(panel.variant_deviation)))
    if len(common) < LEAST_VARIANTS:
        return Relatives.none()
    size = SKETCH_VARIANTS // (2 if panel.n_samples > LARGE_COHORT else 1)
    chunk = Chunk.of(panel.take(common[evenly(len(common), size)]), panel.n_samples)
    z = confounder.z.astype(np.float32)
    weights = np.empty((len(chunk), 0), np.float32)
    if confounder.dimension:
        weights = (chunk.times(Digits.of(z, 2)) / panel.n_samples).astype(np.float32)
    tiles = spans(panel.n_samples, TILE, multiple=64)

    def sketch(samples: slice) -> np.ndarray:
        residuals = chunk.dense(samples)
        residuals -= weights @ z[samples].T
        residuals *= TYPICAL_DIGIT / np.sqrt(np.einsum("vs,vs->s", residuals, residuals) / len(chunk) + 1e-9)
        return np.rint(residuals, out=residuals).clip(-SHIFT, SHIFT, out=residuals).astype(np.int8)

    sketches = panel.runtime.local_map(sketch, tiles)
    unit = TYPICAL_DIGIT**2 * len(chunk)
    excess = [SHIFT * each.sum(axis=0, dtype=np.int32) for each in sketches]

    def with_tile(shifted: np.ndarray, tile: int) -> np.ndarray:
        return integer_product(shifted, sketches[tile]) - excess[tile]

    sample = with_tile(sketches[0].T[:128].copy() + SHIFT, 0)
    # About one pair a sample passes by chance. Such pairs bias nothing, since the test's scale allows for them.
    noise = np.median(np.abs(sample)) * ndtri(1 / max(panel.n_samples, 100)) / ndtri(0.25)
    cutoff = int(max(LEAST_CORRELATION * unit, noise))

    def pairs_from(tile: int) -> np.ndarray:
        left, found = sketches[tile].T.copy() + SHIFT, []
        for other in range(tile, len(tiles)):
            product = with_tile(left, other)
            i, j = np.divmod(np.flatnonzero(product > cutoff), product.shape[1])
            pairs = np.column_stack([i + tiles[tile].start, j + tiles[other].start, product[i, j]])
            found.append(pairs[pairs[:, 0] < pairs[:, 1]])
        pairs = np.concatenate(found)
        return pairs[np.argsort(-pairs[:, 2], kind="stable")[: PAIRS_PER_SAMPLE * TILE]]

    first, second, products = np.concatenate(panel.runtime.local_map(pairs_from, range(len(tiles)))).T
    return Relatives(first, second, np.minimum(products / unit, 1))
