"""Products of genotype blocks with thin real matrices, in exact int8 arithmetic.

The real operand is split into int8 digits column by column, so a column's result does not depend on its neighbours.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from gwas_mcei.genotypes.decoding import Packed, decode

DIGIT_BASE = 254
# 127 * 127 * terms stays within int32, and within the integers that float32 holds exactly.
INT32_TERMS, FLOAT32_TERMS = 1 << 17, 1 << 10
SAMPLE_TILE = 16384
CPU_TILE_BYTES, GPU_TILE_BYTES = 1 << 21, 1 << 27
FORCE_FLOAT = "GWAS_MCEI_FLOAT"


@cache
def int8_is_exact() -> bool:
    """Return whether torch's private int8 product exists here and is right on extreme values."""
    generator = torch.Generator().manual_seed(0)
    left = (torch.randint(2, (64, 512), generator=generator) * 254 - 127).to(torch.int8)
    left[:8] = 127  # Processors without VNNI can saturate on pairs of large products.
    right = left[:40].T.contiguous()
    try:
        layouts = (left, left.T.contiguous().T)
        return all(torch.equal(torch._int_mm(each, right), _float_product(left, right)) for each in layouts)
    except (AttributeError, RuntimeError):
        return False


def uses_int8() -> bool:
    """Return whether CPU products run in int8. Without VNNI, torch's int8 product is a slow scalar loop."""
    has_vnni = getattr(torch.cpu, "_is_vnni_supported", lambda: False)()
    return not os.environ.get(FORCE_FLOAT) and has_vnni and int8_is_exact()


def integer_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Return the exact int32 product of two int8 matrices with at most INT32_TERMS terms in a sum."""
    # With a side of length one, strides are ambiguous and the int8 routine can misread them.
    if left.is_cpu and min(*left.shape, right.shape[1]) > 1 and uses_int8():
        return torch._int_mm(left, right)
    return _float_product(left, right)


def _float_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    total = torch.zeros((len(left), right.shape[1]), dtype=torch.int32, device=left.device)
    for terms in spans(len(right), FLOAT32_TERMS):
        total += (left[:, terms].float() @ right[terms].float()).int()
    return total


def spans(length: int, step: int) -> list[slice]:
    """Return slices of near-equal size, at most `step`, that cover `length`."""
    step = -(-length // max(1, -(-length // step))) or 1
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


@dataclass(frozen=True)
class Digits:
    """A (rows, columns) real matrix as (rows, digits * columns) int8, and the worth of each column's first digit."""

    digits: np.ndarray
    unit: np.ndarray
    column_sums: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, n_digits: int) -> "Digits":
        """Split `values`; each digit adds 2.4 decimal places. Zero rows are added up to a multiple of four."""
        n_rows, n_columns = values.shape
        unit = np.abs(values).max(axis=0, initial=0).astype(np.float64) / 127
        unit[unit < 1e-30] = 1
        digits = np.zeros((n_rows + -n_rows % 4, n_digits * n_columns), np.int8)
        rest = values * (1 / unit).astype(values.dtype)
        for place in range(n_digits):
            digit = np.rint(rest)
            digits[:n_rows, place * n_columns : (place + 1) * n_columns] = digit
            if place + 1 < n_digits:
                rest -= digit
                rest *= DIGIT_BASE
        return cls(digits, unit, _join(digits.sum(axis=0, dtype=np.int64)[None], unit, np.float64)[0])

    @classmethod
    def beside(cls, parts: Sequence["Digits"]) -> "Digits":
        """Return the parts as one matrix, side by side."""
        digits = np.concatenate([part.digits.reshape(len(part.digits), -1, len(part.unit)) for part in parts], axis=2)
        unit, sums = np.concatenate([(part.unit, part.column_sums) for part in parts], axis=1)
        return cls(digits.reshape(len(digits), -1), unit, sums)

    def join(self, product: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return the real product, given the product with the digits."""
        return _join(product, self.unit, dtype)

    def values(self) -> np.ndarray:
        """Return the matrix that the digits stand for, with its padding."""
        return self.join(self.digits)


def _join(product: np.ndarray, unit: np.ndarray, dtype: type) -> np.ndarray:
    places = product.reshape(len(product), -1, len(unit))
    total: np.ndarray = places[:, -1].astype(dtype)
    for place in range(places.shape[1] - 2, -1, -1):
        total *= 1 / DIGIT_BASE
        np.add(total, places[:, place], out=total, dtype=dtype, casting="unsafe")
    total *= unit.astype(dtype)
    return total


def _beside(packed: Packed, digits: np.ndarray) -> tuple[torch.Tensor, int]:
    """Return the digits on the block's device, and the tile size that suits it."""
    # An array that came over the network is read-only, which torch warns of.
    tensor = torch.from_numpy(np.require(digits, requirements="W"))
    if isinstance(packed, torch.Tensor) and not packed.is_cpu:
        return tensor.to(packed.device), GPU_TILE_BYTES
    return tensor, CPU_TILE_BYTES


def times(packed: Packed, operand: Digits, *, two: int, one: int, missing: np.ndarray) -> np.ndarray:
    """Return G @ operand, (variants, columns) float64, with G coded as in `decode`."""
    digits, tile_bytes = _beside(packed, operand.digits)
    total = np.zeros((len(packed), digits.shape[1]))
    for columns in spans(packed.shape[1], SAMPLE_TILE // 4):
        part = digits[4 * columns.start : 4 * columns.stop]
        for rows in spans(len(packed), max(tile_bytes // len(part), min(digits.shape[1], 1024))):
            tile = decode(packed, rows, columns, two=two, one=one, missing=missing)
            total[rows] += integer_product(tile, part).cpu().numpy()
    return operand.join(total)


def transposed_times(packed: Packed, operand: Digits, *, two: int, one: int, missing: np.ndarray) -> np.ndarray:
    """Return G' @ operand, (samples padded to four, columns) float32, for at most INT32_TERMS variants."""
    digits, tile_bytes = _beside(packed, operand.digits[: len(packed)])
    total = np.empty((4 * packed.shape[1], len(operand.unit)), np.float32)
    for columns in spans(packed.shape[1], max(tile_bytes // (4 * len(packed)), 128)):
        tile = decode(packed, slice(None), columns, two=two, one=one, missing=missing)
        product = integer_product(tile.T, digits).cpu().numpy()
        total[4 * columns.start : 4 * columns.stop] = operand.join(product, np.float32)
    return total
