"""The test of single variants, which reads each block once for all the traits."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from gwas_mcei.association.base import BlockSource, SolvedTrait
from gwas_mcei.association.codings import ADDITIVE, DOMINANT, RECESSIVE, Codings
from gwas_mcei.association.dominance import GENOTYPIC, GENOTYPIC_COLUMNS, Dominance
from gwas_mcei.association.interaction import Interaction, interaction_columns
from gwas_mcei.association.moments import N_SQUARED, Operand
from gwas_mcei.association.score import Thresholds, TraitTest, estimate, filtered_rows, prepare_test
from gwas_mcei.association.statistics import variant_row_type
from gwas_mcei.association.terms import TermTest
from gwas_mcei.engine.digits import PRECISE_SAMPLES
from gwas_mcei.genotypes.chromosomes import X, Y
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.spans import spans

BLOCK_VARIANTS = 4096
# The allocator hands back a block of this size, where a larger one would be fresh pages each time.
DOSAGE_BLOCK_BYTES = 24 << 20


class Prepared(NamedTuple):
    """One trait's test of a stratum."""

    test: TraitTest
    operand: Operand
    dominance: Dominance | None = None
    interaction: Interaction | None = None


@dataclass(frozen=True, eq=False)
class VariantBlocks:
    """Everything that a task needs to test a block against several traits."""

    source: BlockSource
    thresholds: Thresholds
    coding: str
    kind: int
    traits: list[Prepared]

    @property
    def int8_columns(self) -> int:
        return sum(each.operand.terms.shape[1] + each.operand.squared.shape[1] for each in self.traits)

    def run(self, block: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        units, rows = block
        calls, diploid = self.source.read(rows, self.kind)
        codings = Codings(calls, self.source)
        # A variant with no calls or no variation divides by zero on the way to its status.
        with np.errstate(divide="ignore", invalid="ignore"):
            return [self._rows(trait, units, codings, diploid) for trait in self.traits]

    def _rows(self, trait: Prepared, units: np.ndarray, codings: Codings, diploid: np.ndarray) -> np.ndarray:
        (test, operand, dominance, interaction), block = trait, codings[ADDITIVE]
        is_single = self.coding in (DOMINANT, RECESSIVE)
        counts = block.sums.moments(operand.without_own if is_single else operand)
        table = filtered_rows(test, units, counts, self.thresholds, diploid)
        if dominance and is_single:
            block, main = codings[self.coding], dominance.single(self.coding, table, codings, counts)
        else:
            main = estimate(test, table, block.calls, counts, block.shared)
            if dominance:
                dominance.genotypic(table, codings, counts, main)
        if interaction:
            interaction.fill(table, block, main, 1 if is_single else 2)
        return table


@dataclass(frozen=True, eq=False)
class VariantTest:
    """Its units are the given `rows` of the genotypes, of which the `multiallelic` ones are not tested."""

    source: BlockSource
    rows: np.ndarray
    multiallelic: np.ndarray
    thresholds: Thresholds
    coding: str = ADDITIVE
    n_exposures: int = 0

    @cached_property
    def anchors(self) -> np.ndarray:
        return np.where(self.multiallelic, -1, self.rows)

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.rows, self.thresholds, self.coding

    def row_type(self, family: Family) -> np.dtype:
        counts = [*["info"] * self.source.has_dosages, *family.tallies(np.empty(0))]
        further = GENOTYPIC_COLUMNS if self.coding == GENOTYPIC else interaction_columns(self.n_exposures)
        return variant_row_type([*counts, *further])

    def prepare(self, trait: SolvedTrait) -> Prepared:
        (test, operand), least, dominance, interaction = self._plain(trait), self.thresholds.mac, None, None
        if self.coding != ADDITIVE:
            dominance = Dominance(test, operand, TermTest.of(trait.null, trait.family), least)
        if self.n_exposures:
            slopes = {column: self._plain(slope) for column, slope in trait.slopes.items()}
            interaction = Interaction.of(trait, test, slopes, partial(self._operand, trait), least)
        return Prepared(test, operand, dominance, interaction)

    def _plain(self, trait: SolvedTrait) -> tuple[TraitTest, Operand]:
        test, fixed, own = prepare_test(trait, self.row_type(trait.family), self.source.n_samples)
        return test, self._operand(trait, fixed, own, N_SQUARED)

    def _operand(self, trait: SolvedTrait, fixed: np.ndarray, own: np.ndarray, n_squared: int) -> Operand:
        if self.source.has_dosages:
            return Operand.for_dosages(fixed, own, trait.samples, self.source.n_samples, n_squared)
        # Over many samples, rounding to one digit is lost in the error of an approximate P.
        n_digits = 3 if len(own) <= PRECISE_SAMPLES else 1 if trait.null.precision.is_approximate else 2
        return Operand.for_calls(fixed, own, trait.samples, self.source.n_samples, n_digits, n_squared)

    def combine(self, kind: int, prepared: list[Prepared]) -> VariantBlocks:
        return VariantBlocks(self.source, self.thresholds, self.coding, kind, prepared)

    def blocks(self, units: np.ndarray, test: VariantBlocks, least: int) -> list[tuple[Any, int]]:
        is_exact = not all(trait.operand.n_own for trait in test.traits)  # It may hold the rotated genotypes twice.
        is_dense = self.source.has_dosages or test.kind in (X, Y)
        row_bytes = self.source.n_samples * (16 if is_exact else 4 if is_dense else 0.5)
        row_bytes *= 1 if self.coding == ADDITIVE else 3
        room = DOSAGE_BLOCK_BYTES if self.source.has_dosages and not is_exact else DENSE_BLOCK_BYTES
        most = max(1, min(BLOCK_VARIANTS, int(room / row_bytes)))
        size = max(1, ceil(len(units) / (least * ceil((len(units) or 1) / (least * most)))))  # No thread is left idle.
        return [((units[span], self.rows[units[span]]), len(units[span])) for span in spans(len(units), size)]
