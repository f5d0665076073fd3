"""A block of standardised hard calls, as the model fits see it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.engine import products
from gwas_mcei.engine.decoding import count_calls, decode
from gwas_mcei.engine.device import Array, in_memory
from gwas_mcei.engine.digits import PRECISE_SAMPLES, Digits
from gwas_mcei.lazy import lazy
from gwas_mcei.spans import spans

# Counts times 63 fit in int8, and leave room to put a missing call within 1/126 of the variant's mean.
COPY = 63
# A few missing calls among many samples go to the nearest seventh instead, since smaller numbers multiply faster.
FEW_MISSING, COARSE_STEP = 0.05, COPY // 7
GRAM_BAND, SAMPLE_BAND = 192, 1 << 14


@dataclass(frozen=True, eq=False)
class Chunk:
    """Variants of one group as a (variants, samples) matrix X, each row with mean 0 and variance 1.

    `calls` is the packed block, or a function that reads rows of it.
    `fill`, `mean` and `scale` are in units of 1/63 copy.
    """

    calls: Array | Callable[[np.ndarray], np.ndarray]
    n_samples: int
    group: int
    fill: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, packed: np.ndarray, n_samples: int, group: int = -1, counts: np.ndarray | None = None) -> "Chunk":
        """Standardise a packed block of variants that vary."""
        two, missing, one, _ = (count_calls(packed, n_samples) if counts is None else counts).T.astype(np.float64)
        step = np.where((missing <= FEW_MISSING * n_samples) & (n_samples > PRECISE_SAMPLES), COARSE_STEP, 1)
        fill = step * np.rint(COPY / step * (2 * two + one) / (n_samples - missing)) * (missing > 0)
        mean = (COPY * (2 * two + one) + fill * missing) / n_samples
        variance = (COPY**2 * (4 * two + one) + fill**2 * missing) / n_samples - mean**2
        return cls(packed, n_samples, group, fill.astype(np.uint8), mean, 1 / np.sqrt(variance))

    def __len__(self) -> int:
        return len(self.mean)

    def __sizeof__(self) -> int:
        # A cluster's scheduler moves tasks to large data, and small data to tasks.
        return getattr(self.calls, "nbytes", 0) + 17 * len(self)

    def loaded(self) -> "Chunk":
        """Return the chunk with its calls at hand, so that several products read them once."""
        return replace(self, calls=self.packed()) if callable(self.calls) else self

    def packed(self) -> Array:
        return self.calls(np.arange(len(self))) if callable(self.calls) else self.calls

    def packed_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return some ascending variants, packed, in this process's memory."""
        return self.calls(rows) if callable(self.calls) else in_memory(self.calls[rows])

    def times(self, operand: Digits, dtype: type = np.float64) -> np.ndarray:
        """Return X @ operand, (variants, columns)."""
        product = products.times(self.packed(), self.code_values, operand.digits)
        return operand.join(product, dtype, centre=self.mean, sums=operand.column_sums, scale=self.scale)

    def transposed_times(self, values: np.ndarray, n_digits: int) -> np.ndarray:
        """Return X' @ values, (samples, columns) float32."""
        return np.concatenate(list(self.transposed_bands(values, n_digits)))

    def transposed_bands(self, values: np.ndarray, n_digits: int, n_precise: int | None = None) -> Iterator[np.ndarray]:
        """Yield that product a few thousand samples at a time."""
        scaled = np.multiply(values, self.scale.astype(np.float32)[:, None], dtype=np.float32)
        operand, packed = Digits.of(scaled, n_digits, n_precise), self.packed()
        # Sums of whole numbers are exact in any order, so a column's result does not depend on the others.
        sums = operand.join(_weighted_sums(np.rint(self.mean * self.n_samples), operand.digits))[0] / self.n_samples
        for band in spans(self.n_samples, SAMPLE_BAND, multiple=64):
            product = products.transposed_times(
                packed, self.code_values, operand.digits, slice(band.start // 4, (band.stop + 3) // 4)
            )
            yield operand.join(product[: band.stop - band.start], np.float32, sums=sums)

    def gram(self, used: np.ndarray, each: Callable[..., list[None]]) -> np.ndarray:
        """Return X X' over a mask of the samples, as float32. `each` maps a task over bands of it."""
        gram, n_used = np.empty((len(self), len(self)), np.float32), used.sum()
        sums = products.times(self.packed(), self.code_values, used.view(np.int8)[:, None])[:, 0].astype(np.float64)

        def fill(band: slice) -> None:
            rows, later = np.arange(band.start, len(self)), slice(band.start, None)
            digits = _by_sample(decode(self.packed()[band], self.code_values[band]), used)
            product = products.times(self.packed(), self.code_values[later], digits, rows)[:, : digits.shape[1]]
            part = product - np.outer(self.mean[later], sums[band])
            part -= np.outer(sums[later] - n_used * self.mean[later], self.mean[band])
            part *= np.outer(self.scale[later], self.scale[band])
            gram[band, later], gram[later, band] = part.T, part

        each(fill, spans(len(self), GRAM_BAND))
        return gram

    def counts(self, samples: slice = slice(None)) -> np.ndarray:
        """Return the calls, or a run of their columns, as int8."""
        start, stop, _ = samples.indices(self.n_samples)
        tile = in_memory(decode(self.packed()[:, start // 4 : (stop + 3) // 4], self.code_values))
        return tile[:, start % 4 :][:, : stop - start]

    def dense(self, samples: slice = slice(None)) -> np.ndarray:
        """Return X, or a run of its columns, as float32."""
        values = np.subtract(self.counts(samples), self.mean[:, None].astype(np.float32))
        values *= self.scale[:, None].astype(np.float32)
        return values

    @lazy
    def code_values(self) -> np.ndarray:
        """Return what each variant's four codes stand for."""
        return np.column_stack(np.broadcast_arrays(2 * COPY, self.fill, COPY, 0)).astype(np.uint8)


@kernel
def _by_sample(counts: np.ndarray, used: np.ndarray) -> np.ndarray:
    transposed = np.zeros((len(used), len(counts)), np.int8)
    for sample in np.flatnonzero(used):
        for variant in range(len(counts)):
            transposed[sample, variant] = counts[variant, sample]
    return transposed


@kernel
def _weighted_sums(weights: np.ndarray, digits: np.ndarray) -> np.ndarray:
    sums = np.zeros(digits.shape[1])
    for row in range(len(digits)):
        own, weight = digits[row], weights[row]
        for column in range(len(sums)):
            sums[column] += weight * own[column]
    return sums.reshape(1, -1)
