"""Counts of an allele as other codings of the genotype, and a block in each coding that its tests ask for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gwas_mcei.association.base import BlockSource
from gwas_mcei.association.moments import Block, CallBlock, DosageBlock
from gwas_mcei.genotypes.packing import is_packed, to_dense, to_packed

ADDITIVE, DOMINANT, RECESSIVE, HETEROZYGOUS = "additive", "dominant", "recessive", "heterozygous"
# What one copy and two stand for. A dosage lies on the straight line between its neighbours, as in PLINK 2.
_VALUES = {DOMINANT: (1, 1), RECESSIVE: (0, 1), HETEROZYGOUS: (1, 0)}


def recoded(block: np.ndarray, coding: str) -> np.ndarray:
    """Return a block of either form in another coding."""
    if coding == ADDITIVE:
        return block
    if is_packed(block):
        every_byte = to_dense(np.arange(256, dtype=np.uint8)[:, None], 4)
        return to_packed(recoded(every_byte, coding))[:, 0].take(block)
    one, two = _VALUES[coding]
    return one * np.minimum(block, 1) + (two - one) * np.maximum(block - 1, 0)


class Coded(NamedTuple):
    """A block in one coding, what sums it, and what its traits keep for each other."""

    calls: np.ndarray
    sums: Block
    shared: dict


@dataclass(frozen=True, eq=False)
class Codings:
    """Makes each coding of a block once for all traits."""

    calls: np.ndarray
    source: BlockSource
    _made: dict[str, Coded] = field(default_factory=dict)

    def __getitem__(self, coding: str) -> Coded:
        if coding not in self._made:
            calls, source = recoded(self.calls, coding), self.source
            sums: Block = (
                DosageBlock(to_dense(calls, source.n_samples))
                if source.has_dosages
                else CallBlock(to_packed(calls), source.n_samples, source.device)
            )
            self._made[coding] = Coded(calls, sums, {})
        return self._made[coding]
