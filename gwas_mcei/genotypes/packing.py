"""Blocks of genotypes, and conversions between their two forms.

A block holds one variant a row and counts the effect allele. It is either
- packed: uint8, four hard calls a byte as in a .bed (00 two copies, 01 missing, 10 one, 11 none), or
- dense: float32 dosages from 0 to 2, NaN where missing.
"""

from collections.abc import Iterator

import numpy as np

from gwas_mcei.compiled import kernel

_TRANSPOSED_BYTES = 4 << 20
_BYTE_TO_COUNTS = np.array([2, np.nan, 1, 0], np.float32)[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]


def packed_width(n_samples: int) -> int:
    """Return the bytes that one variant takes."""
    return (n_samples + 3) // 4


def is_packed(block: np.ndarray) -> bool:
    """Return whether a block holds two-bit calls and not dosages."""
    return block.dtype == np.uint8


def to_dense(block: np.ndarray, n_samples: int) -> np.ndarray:
    """Return a block of either form as (variants, samples) float32."""
    if not is_packed(block):
        return block
    return _BYTE_TO_COUNTS.take(block, axis=0).reshape(len(block), 4 * block.shape[1])[:, :n_samples]


def to_packed(block: np.ndarray) -> np.ndarray:
    """Return a block of either form packed; dosages round to the nearest call."""
    if is_packed(block):
        return block
    # Every comparison with NaN is false, which leaves the code for a missing call.
    high, low = block < 1.5, ~(block >= 0.5)
    return pack_codes(high.view(np.uint8) * np.uint8(2) | low.view(np.uint8))


def pack_codes(codes: np.ndarray) -> np.ndarray:
    """Pack (variants, samples) two-bit codes, held one a byte."""
    padded = np.zeros((len(codes), 4 * packed_width(codes.shape[1])), np.uint8)
    padded[:, : codes.shape[1]] = codes
    # One multiplication gathers the four codes of a word in its top byte.
    return (padded.view("<u4") * np.uint32(0x01041040) >> np.uint32(24)).astype(np.uint8)


def transposed(by_sample: np.ndarray, n_variants: int) -> Iterator[np.ndarray]:
    """Yield the dense blocks of calls whose rows are samples, packed as variants are in a block."""
    step = max(1, _TRANSPOSED_BYTES // len(by_sample))
    for start in range(0, by_sample.shape[1], step):
        yield np.ascontiguousarray(to_dense(by_sample[:, start : start + step], n_variants - 4 * start).T)


def take_samples(block: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the block for the given sample numbers, in that order and in the same form."""
    if not is_packed(block):
        return block.take(samples, axis=1)
    padded = np.zeros(4 * packed_width(len(samples)), np.uint32)
    padded[: len(samples)] = samples
    if padded.max(initial=0) >= 4 * block.shape[1]:
        raise IndexError("a sample is not in the block")
    taken = _taken(np.ascontiguousarray(block), padded)
    taken[:, -1:] &= 255 >> 2 * (-len(samples) % 4)
    return taken


@kernel
def _taken(block: np.ndarray, samples: np.ndarray) -> np.ndarray:
    taken, places, shifts = np.empty((len(block), len(samples) // 4), np.uint8), samples >> 2, 2 * (samples & 3)
    for variant in range(len(block)):
        calls, out = block[variant], taken[variant]
        for byte in range(len(out)):
            value = 0
            for place in range(4):
                value |= (calls[np.uint64(places[4 * byte + place])] >> (shifts[4 * byte + place] & 7) & 3) << 2 * place
            out[byte] = value
    return taken
