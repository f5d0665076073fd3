"""The search for signals, as a test whose units are chromosomes or windows: each is screened, and then fine-mapped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gwas_mcei.association.base import SolvedTrait
from gwas_mcei.association.variants import Prepared, VariantBlocks, VariantTest
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.findings.region import Region
from gwas_mcei.findings.signals import SIGNAL_ROW, Marginal, Rules, find_signals
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.scores import Scores
from gwas_mcei.outcome.tails import normal_deviate

# A variant gets the scan's own test if its plain z-score is at least this share of the threshold's.
PROMISING = 0.7
# However far apart they lie, this many variants on each side of a hit are fine-mapped with it.
LEAST_FLANK = 250
# Of a thread's share of memory, a region's tiles get this part.
TASK_BUDGETS = 4


class PlainScores:
    """Tails that pass on x'Py and x'Px, in the places of the effect and its error."""

    def test(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scores.score, scores.information, np.zeros(len(scores.score))


class Screened(NamedTuple):
    """A unit's variants for one trait of a stratum. An untested one has NaN."""

    unit: int
    trait: int
    variants: np.ndarray
    places: np.ndarray
    scores: np.ndarray
    information: np.ndarray


@dataclass(frozen=True, eq=False)
class StratumSearch:
    """Fine-maps one screened unit for one trait at a time."""

    blocks: VariantBlocks
    traits: list[SolvedTrait]
    rules: Rules
    budget: int
    int8_columns = 0

    def run(self, block: Screened) -> list[np.ndarray]:
        found = [np.empty(0, SIGNAL_ROW)] * len(self.traits)
        if block.trait >= 0:
            found[block.trait] = self._signals(block)
            found[block.trait]["unit"] = block.unit
        return found

    def _signals(self, block: Screened) -> np.ndarray:
        trait, tested = self.traits[block.trait], ~np.isnan(block.scores)
        rows, information = block.variants[tested], block.information[tested]
        chi_squares = block.scores[tested].astype(np.float64) ** 2 / (information * trait.null.scale)
        promising = np.flatnonzero(chi_squares > least_chi_square(self.rules))
        hits = promising[self._marginal(block, rows, promising).log_p <= np.log(self.rules.threshold)]
        if not len(hits):
            return np.empty(0, SIGNAL_ROW)
        near = around(hits, block.places[tested], self.rules.window)
        region = Region(self.blocks.source, self.blocks.kind, trait, rows[near], information[near], self.budget)
        return find_signals(region, chi_squares[near], partial(self._marginal, block, region.rows), self.rules)

    def _marginal(self, block: Screened, rows: np.ndarray, chosen: np.ndarray) -> Marginal:
        """Test some of the rows as a scan does."""
        blocks, null = replace(self.blocks, traits=[self.blocks.traits[block.trait]]), self.traits[block.trait].null
        ascending, order = np.unique(rows[chosen], return_inverse=True)
        test = VariantTest(blocks.source, ascending, np.zeros(len(ascending), bool), blocks.thresholds)
        found = np.concatenate([blocks.run(part)[0] for part, _ in test.blocks(np.arange(len(ascending)), blocks, 1)])
        own = np.searchsorted(block.variants, ascending)
        left = 1 - block.scores[own].astype(np.float64) ** 2 / (block.information[own] * null.total)
        plain = self.traits[block.trait].unit * np.sqrt(null.scale * left.clip(1e-12) / block.information[own])
        widening = np.fmax(found["standard_error"] / plain, 1)
        log_p = found["neg_log_10_p_value"] * -np.log(10)
        return Marginal(log_p[order], widening[order], found["effect_allele_frequency"][order])


def least_chi_square(rules: Rules) -> float:
    return float(PROMISING * normal_deviate(np.log(rules.threshold))) ** 2


def around(hits: np.ndarray, places: np.ndarray, window: int) -> np.ndarray:
    """Return a mask of the variants near any hit, by distance or by count."""
    order = np.argsort(places, kind="stable")
    ranks, ordered, edges = np.argsort(order), places[order], np.zeros(len(places) + 1, int)
    first = np.minimum(np.searchsorted(ordered, places[hits] - window), ranks[hits] - LEAST_FLANK)
    last = np.maximum(np.searchsorted(ordered, places[hits] + window, side="right"), ranks[hits] + LEAST_FLANK + 1)
    np.add.at(edges, first.clip(0), 1)
    np.add.at(edges, last.clip(0, len(places)), -1)
    return np.cumsum(edges)[ranks] > 0


@dataclass(frozen=True, eq=False)
class SignalSearch:
    """members: each unit's ascending variants, numbered as the units of `variants`; all lie in one stratum.

    places: where each of those variants lies, on one axis for all chromosomes.
    """

    variants: VariantTest
    members: Sequence[np.ndarray]
    places: np.ndarray
    rules: Rules
    runtime: Runtime

    @cached_property
    def anchors(self) -> np.ndarray:
        return self.variants.rows[[own[0] for own in self.members]]

    @property
    def settings(self) -> tuple[Any, ...]:
        return *self.variants.settings, self.rules, self.anchors, np.array([len(own) for own in self.members])

    def row_type(self, family: Family) -> np.dtype:
        return SIGNAL_ROW

    def prepare(self, trait: SolvedTrait) -> tuple[SolvedTrait, Prepared]:
        return trait, self.variants.prepare(trait)

    def combine(self, kind: int, prepared: list[tuple[SolvedTrait, Prepared]]) -> StratumSearch:
        blocks = self.variants.combine(kind, [test for _, test in prepared])
        budget = self.runtime.memory.share // (TASK_BUDGETS * self.runtime.threads)
        return StratumSearch(blocks, [trait for trait, _ in prepared], self.rules, budget)

    def blocks(self, units: np.ndarray, test: StratumSearch, least: int) -> list[tuple[Any, int]]:
        """The screen runs here, so that all threads share it. Each trait that it finds promising gets a block."""
        plain = [own._replace(test=replace(own.test, tails=PlainScores(), unit=1.0)) for own in test.blocks.traits]
        screen, found = replace(test.blocks, traits=plain), []
        for unit in units.tolist():
            members = self.members[unit]
            parts = [part for part, _ in self.variants.blocks(members, screen, self.runtime.threads)]
            self.runtime.count(len(members) * screen.source.n_samples, screen.int8_columns)
            figures = self.runtime.map(_screen, parts, screen, stage="tests")
            located = self.variants.rows[members], self.places[members]
            for number, trait in enumerate(test.traits):
                scores, information = np.hstack([part[number] for part in figures])
                if np.any(scores**2 > least_chi_square(self.rules) * trait.null.scale * information):
                    found.append(Screened(unit, number, *located, scores, information))
        return [(block, 0) for block in found or [Screened(-1, -1, *np.empty((4, 0)))]]


def _screen(block: Any, screen: VariantBlocks) -> np.ndarray:
    return np.array([(rows["beta"], rows["standard_error"]) for rows in screen.run(block)], np.float32)
