"""Exact int32 products on the processor's vectors. Packed calls are decoded a tile at a time, within its caches.

`values` has a row for each variant: what its four codes stand for, from 0 to 127. `digits` is a matrix of int8.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gwas_mcei.compiled import kernel
from gwas_mcei.engine.vectors import BYTES, LANES, ROWS, STRIP, add_tile, decode_quad, decode_row

# Sized so that the decoded calls and a panel of columns stay in the second-level cache.
RUN_BYTES, PANEL = 512, 192
BAND_QUADS, BAND_BYTES = 64, 128


@kernel
def times(
    packed: np.ndarray, rows: np.ndarray, first_byte: int, last_byte: int, values: np.ndarray, digits: np.ndarray
) -> np.ndarray:
    """Return G @ digits for some rows and bytes of G, with zero columns up to a multiple of LANES."""
    n_bytes, width = _up(last_byte - first_byte, BYTES), _up(digits.shape[1], LANES)
    places, spare = _places(packed, rows, first_byte + n_bytes, _up(len(rows), ROWS) + ROWS)
    total, (values, factor, short) = _zeros(len(places), width), _reduced(values, len(places))
    decoded, strips = _zeros(ROWS, RUN_BYTES + LANES), _zeros(1, RUN_BYTES * min(width, PANEL))[0]
    for start in range(0, n_bytes, RUN_BYTES):
        n_quads = min(RUN_BYTES, n_bytes - start)
        # The first sample of each quad, in the order that `decode_row` leaves them.
        quads = np.arange(start, start + n_quads)
        firsts = 4 * BYTES * (quads // BYTES) + 16 * (quads % LANES) + quads % BYTES // LANES
        for left in range(0, width, PANEL):
            right = min(left + PANEL, width)
            _fill_strips(digits, firsts, 4, left, right, strips)
            for first in range(0, len(rows), ROWS):
                for row in range(first, first + ROWS):
                    calls, ahead = places[row] + first_byte + start, places[row + ROWS] + first_byte + start
                    decode_row((calls, ahead, _at(values, row), n_quads // BYTES, _at(decoded, row - first)))
                for column in range(left, right, STRIP):
                    strip, tile = _at(strips, (column - left) * n_quads), _at(total, first) + 4 * column
                    size, stride = min(STRIP, right - column), decoded.strides[0]
                    add_tile((_at(decoded, 0), stride, 4, strip, size, n_quads, short, tile, 4 * width))
    _keep((spare, values, decoded, strips))
    return _scaled(total[: len(rows)], factor)


@kernel
def transposed_times(
    packed: np.ndarray, first_byte: int, last_byte: int, values: np.ndarray, digits: np.ndarray
) -> np.ndarray:
    """Return G' @ digits for some bytes of G, with zero columns up to a multiple of LANES."""
    n_bytes, width, n_quads = _up(last_byte - first_byte, LANES), _up(digits.shape[1], LANES), _up(len(packed), 4) // 4
    places, spare = _places(packed, np.arange(len(packed)), first_byte + n_bytes, 4 * n_quads)
    places += first_byte
    total, (values, factor, short) = _zeros(4 * n_bytes, width), _reduced(values, len(places))
    decoded, strips = _zeros(4 * BAND_BYTES // LANES, (BAND_QUADS + 1) * LANES), _zeros(1, n_quads * width)[0]
    stride, ahead = decoded.strides[0], 4 * 4 * packed.strides[0]
    _fill_strips(digits, 4 * np.arange(n_quads), 1, 0, width, strips)
    for start in range(0, n_bytes, BAND_BYTES):
        n_steps = min(BAND_BYTES, n_bytes - start) // LANES
        for band in range(0, n_quads, BAND_QUADS):
            count = min(BAND_QUADS, n_quads - band)
            for quad in range(count):
                row, target = 4 * (band + quad), _at(decoded, 0) + quad * BYTES
                calls = places[row] + start, places[row + 1] + start, places[row + 2] + start, places[row + 3] + start
                decode_quad((*calls, ahead, _at(values, row), n_steps, target, stride))
            for column in range(0, width, STRIP):
                size = min(STRIP, width - column)
                strip = _at(strips, column * n_quads + band * size)
                for vector in range(4 * n_steps):
                    for lane in range(0, LANES, ROWS):
                        # A vector's lanes are every fourth sample.
                        tile = _at(total, 4 * (start + vector // 4 * LANES + lane) + vector % 4) + 4 * column
                        add_tile(
                            (_at(decoded, vector) + 4 * lane, 4, BYTES, strip, size, count, short, tile, 16 * width)
                        )
    _keep((spare, values, decoded, strips))
    return _scaled(total[: 4 * (last_byte - first_byte)], factor)


@kernel
def product(left: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Return left @ digits for a matrix from 0 to 127, with zero columns up to a multiple of LANES."""
    n_quads, width = _up(len(digits), 4) // 4, _up(digits.shape[1], LANES)
    padded, strips = _zeros(_up(len(left), ROWS), n_quads + LANES), _zeros(1, n_quads * STRIP)[0]
    total = _zeros(len(padded), width)
    for row in range(len(left)):
        _copy(left[row], padded[row].view(np.int8))
    for column in range(0, width, STRIP):
        size = min(STRIP, width - column)
        _fill_strips(digits, 4 * np.arange(n_quads), 1, column, column + size, strips)
        for row in range(0, len(left), ROWS):
            tile = _at(total, row) + 4 * column
            add_tile((_at(padded, row), padded.strides[0], 4, _at(strips, 0), size, n_quads, 0, tile, 4 * width))
    _keep((padded, strips))
    return total[: len(left)]


@kernel
def _fill_strips(digits: np.ndarray, firsts: np.ndarray, step: int, left: int, right: int, strips: np.ndarray) -> None:
    """Lay some columns out as strips of quads. A quad is a first row and three more, each `step` further on."""
    terms, zeros = digits.view(np.uint8), np.zeros(digits.shape[1], np.uint8)
    for column in range(left, right, STRIP):
        size = min(STRIP, right - column)
        for quad, row in enumerate(firsts):
            words = strips[(column - left) * len(firsts) + quad * size :]
            one = (terms[row] if row < len(terms) else zeros)[column:]
            two = (terms[row + step] if row + step < len(terms) else zeros)[column:]
            three = (terms[row + 2 * step] if row + 2 * step < len(terms) else zeros)[column:]
            four = (terms[row + 3 * step] if row + 3 * step < len(terms) else zeros)[column:]
            for at in range(min(size, len(one))):
                low = np.uint32(np.uint32(one[at]) | np.uint32(two[at]) << 8)
                words[at] = low | np.uint32(np.uint32(three[at]) << 16 | np.uint32(four[at]) << 24)
            for at in range(len(one), size):
                words[at] = 0


@kernel
def _places(packed: np.ndarray, rows: np.ndarray, n_bytes: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` addresses of rows from which `n_bytes` can be read, and the copy that the last few lie in."""
    first = max(len(packed) - n_bytes // max(packed.shape[1], 1) - 1, 0)
    spare = np.zeros((len(packed) - first + 1, max(n_bytes, packed.shape[1])), np.uint8)
    for row in range(first, len(packed)):
        _copy(packed[row], spare[row - first])
    places = np.full(count, _at(spare, len(spare) - 1))
    for place, row in enumerate(rows):
        places[place] = _at(packed, row) if row < first else _at(spare, row - first)
    return places, spare


@kernel
def _reduced(values: np.ndarray, n_rows: int) -> tuple[np.ndarray, int, int]:
    """Return the values of so many rows over their common factor, that factor, and the quads that 16 bits can sum.

    One row of values serves all.
    """
    present, factor, largest = np.zeros(128, np.bool_), 0, 1
    for value in values.flat:
        present[value] = True
    for value in np.flatnonzero(present):
        factor, largest = np.gcd(factor, value), max(largest, value)
    reduced, factor = np.zeros((n_rows, 4), np.uint8), max(factor, 1)
    quotients = np.arange(128) // factor
    for row in range(n_rows if len(values) == 1 else len(values)):
        for code in range(4):
            reduced[row, code] = quotients[values[min(row, len(values) - 1), code]]
    return reduced, factor, 127 * factor // largest


@kernel
def _scaled(total: np.ndarray, factor: int) -> np.ndarray:
    flat, small = total.reshape(-1), np.int32(factor)
    for place in range(len(flat) if factor > 1 else 0):
        flat[place] *= small
    return total


@kernel
def _zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return int32 zeros that start on a cache line."""
    flat = np.zeros(n_rows * n_columns + 16, np.int32)
    skipped = -_at(flat, 0) % 64 // 4
    return flat[skipped : skipped + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@kernel
def _at(array: np.ndarray, row: int) -> int:
    return np.intp(array.ctypes.data) + row * array.strides[0]  # type: ignore[return-value]


@kernel
def _up(number: int, multiple: int) -> int:
    return number + -number % multiple


# numba frees an array after its last mention, though its address may still be in use.
_keep: Any = intrinsic(lambda context, arrays: (types.void(arrays), lambda *_: None))
