"""Products of float32 dosages with a few columns, which are given as rows."""

import numpy as np

from gwas_mcei.compiled import kernel, summing_kernel

# A tile's rows are a multiple of three, and stay in the processor's cache.
TILE_ROWS, TILE_SAMPLES = 12, 2048


@kernel
def dosage_sums(dosages: np.ndarray, origin: np.ndarray, columns: np.ndarray, n_squared: int) -> np.ndarray:
    """Return the columns' sums times each dosage less its origin, where it is missing, and times the square.

    The three matrices have two spare rows and columns.
    """
    sums, tiles = np.zeros((3, len(dosages) + 2, len(columns) + 2)), np.zeros((3, TILE_ROWS, TILE_SAMPLES), np.float32)
    for start in range(0, dosages.shape[1], TILE_SAMPLES):
        n = min(TILE_SAMPLES, dosages.shape[1] - start)
        for first in range(0, len(dosages), TILE_ROWS):
            count, n_missing = min(TILE_ROWS, len(dosages) - first), 0
            for row in range(count):
                own = dosages[first + row, start : start + n]
                n_missing += _shift(own, origin[first + row], tiles[0, row], tiles[2, row])
            for row in range(count if n_missing else 0):
                tiles[1, row, :n] = np.isnan(dosages[first + row, start : start + n])
            for kind in range(3):
                width = n_squared if kind == 2 else len(columns) if kind == 0 or n_missing else 0
                _add_products(tiles[kind], count, columns[:width], start, n, sums[kind, first:])
    return sums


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
