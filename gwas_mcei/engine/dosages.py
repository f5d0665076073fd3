"""Products of float32 dosages with a few columns: in tiles, or from lists of the samples that have a rare allele."""

import numpy as np

from gwas_mcei.compiled import kernel, summing_kernel
from gwas_mcei.engine.vectors import word_at

# A tile's rows are a multiple of three, and stay in the processor's cache.
TILE_ROWS, TILE_SAMPLES = 12, 2048
# Samples that are passed over at once if none differs, and the bits of two dosages of 2.
LISTED_RUN, _TWOS = 8, 0x40000000_40000000


@kernel
def list_rare(dosages: np.ndarray, origin: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the samples that differ from each row's origin, if that is 0 or 2 and they are few enough.

    Return which rows are listed, where each row's samples start, and the samples.
    """
    n_rows, n_samples = dosages.shape
    is_listed, starts = np.zeros(n_rows, np.bool_), np.zeros(n_rows + 1, np.int64)
    samples = np.empty(n_rows * most + LISTED_RUN, np.uint32)
    for row in range(n_rows):
        own, usual, entry = dosages[row], origin[row], starts[row]
        address, words = np.intp(own.ctypes.data), np.uint64(_TWOS if usual else 0)
        is_listed[row] = usual == 0 or usual == 2
        for first in range(0, n_samples * is_listed[row], LISTED_RUN):
            differing = np.uint64(first + LISTED_RUN > n_samples)
            if not differing:
                for word in range(LISTED_RUN // 2):
                    differing |= word_at(address + 4 * first + 8 * word) ^ words
            if differing:
                for sample in range(first, min(first + LISTED_RUN, n_samples)):
                    samples[np.uint64(entry)] = sample
                    entry += own[np.uint64(sample)] != usual
                if entry - starts[row] > most:
                    is_listed[row], entry = False, starts[row]
                    break
        starts[row + 1] = entry
    return is_listed, starts, samples


@kernel
def listed_sums(
    dosages: np.ndarray, origin: np.ndarray, starts: np.ndarray, samples: np.ndarray, terms: np.ndarray, n_squared: int
) -> np.ndarray:
    """Return the sums of (samples, columns) terms times each dosage less its origin, where it is missing, and times
    the square.
    """
    sums = np.zeros((3, len(dosages), terms.shape[1]))
    for row in range(len(dosages)):
        linear, absent, squared = sums[0, row], sums[1, row], sums[2, row]
        for sample in samples[starts[row] : starts[row + 1]]:
            value = np.float64(dosages[row, sample] - origin[row])
            if value != value:
                for column in range(len(absent)):
                    absent[column] += terms[sample, column]
                continue
            for column in range(len(linear)):
                linear[column] += value * terms[sample, column]
            for column in range(n_squared):
                squared[column] += value * value * terms[sample, column]
    return sums


@kernel
def tiled_sums(
    dosages: np.ndarray, rows: np.ndarray, origin: np.ndarray, columns: np.ndarray, n_squared: int
) -> np.ndarray:
    """Return the same for some rows, with their origins, and (columns, samples) terms."""
    sums, tiles = np.zeros((3, len(rows) + 2, len(columns) + 2)), np.zeros((3, TILE_ROWS, TILE_SAMPLES), np.float32)
    for start in range(0, dosages.shape[1], TILE_SAMPLES):
        n = min(TILE_SAMPLES, dosages.shape[1] - start)
        for first in range(0, len(rows), TILE_ROWS):
            count, n_missing = min(TILE_ROWS, len(rows) - first), 0
            for row in range(count):
                own = dosages[rows[first + row], start : start + n]
                n_missing += _shift(own, origin[first + row], tiles[0, row], tiles[2, row])
            for row in range(count if n_missing else 0):
                own, missing = dosages[rows[first + row], start : start + n], tiles[1, row]
                for sample in range(n):
                    missing[sample] = own[sample] != own[sample]
            for kind in range(3):
                width = n_squared if kind == 2 else len(columns) if kind == 0 or n_missing else 0
                _add_products(tiles[kind], count, columns[:width], start, n, sums[kind, first:])
    return sums[:, :-2, :-2]


@kernel
def _shift(dosages: np.ndarray, origin: float, values: np.ndarray, squares: np.ndarray) -> int:
    n_missing = np.int32(0)
    for sample in range(len(dosages)):
        value = dosages[sample] - origin
        n_missing = np.int32(n_missing + np.int32(value != value))
        value = value if value == value else np.float32(0)
        values[sample], squares[sample] = value, value * value
    return n_missing  # type: ignore[return-value]


@summing_kernel
def _add_products(tile: np.ndarray, count: int, columns: np.ndarray, start: int, n: int, sums: np.ndarray) -> None:
    """Three rows by three columns fill the registers. With so few columns that is twice as fast as BLAS."""
    last = len(columns) - 1
    for left in range(0, len(columns), 3):
        x, y, z = columns[left, start:], columns[min(left + 1, last), start:], columns[min(left + 2, last), start:]
        for top in range(0, count, 3):
            a, b, c = tile[top], tile[top + 1], tile[top + 2]
            ax = ay = az = bx = by = bz = cx = cy = cz = np.float32(0)
            for at in range(n):
                ax, ay, az = ax + a[at] * x[at], ay + a[at] * y[at], az + a[at] * z[at]
                bx, by, bz = bx + b[at] * x[at], by + b[at] * y[at], bz + b[at] * z[at]
                cx, cy, cz = cx + c[at] * x[at], cy + c[at] * y[at], cz + c[at] * z[at]
            for place, value in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                sums[top + place // 3, left + place % 3] += value
