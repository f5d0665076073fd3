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
from gwas_mcei.findings.signals import SIGNAL_ROW, Rules, find_signals
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.scores import Scores
from gwas_mcei.outcome.tails import normal_deviate

# A variant gets the scan's own test if its plain z-score is at least this share of the threshold's.
PROMISING = 0.7
# However far apart they lie, this many variants on each side of a hit are fine-mapped with it.
LEAST_FLANK, STRETCH = 250, 25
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
    frequency: np.ndarray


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
        if not len(hits := self._hits(block, rows, chi_squares)):
            return np.empty(0, SIGNAL_ROW)
        near = around(hits, block.places[tested], self.rules.window)
        region = Region(self.blocks.source, self.blocks.kind, trait, rows[near], information[near], self.budget)
        found = find_signals(region, chi_squares[near], partial(self._widening, block), self.rules)
        found["effect_allele_frequency"] = block.frequency[np.searchsorted(block.variants, found["row"])]
        return found

    def _hits(self, block: Screened, rows: np.ndarray, chi_squares: np.ndarray) -> np.ndarray:
        """Return the strongest variant that a scan finds significant in each short stretch, if any is."""
        waiting, hits = np.flatnonzero(chi_squares > least_chi_square(self.rules)), np.empty(0, int)
        waiting = waiting[np.argsort(-chi_squares[waiting], kind="stable")]
        places = block.places[np.searchsorted(block.variants, rows)]
        stretches = np.argsort(np.argsort(places, kind="stable")) // STRETCH
        while len(waiting):
            best = waiting[np.unique(stretches[waiting], return_index=True)[1]]
            hits = np.append(
                hits, best[self._tested(block, rows[best])["neg_log_10_p_value"] >= -np.log10(self.rules.threshold)]
            )
            waiting = waiting[~np.isin(stretches[waiting], stretches[hits]) & ~np.isin(waiting, best)]
        return hits

    def _tested(self, block: Screened, rows: np.ndarray) -> np.ndarray:
        """Return a scan's results for some rows of the genotypes."""
        blocks = replace(self.blocks, traits=[self.blocks.traits[block.trait]])
        ascending, order = np.unique(rows, return_inverse=True)
        test = VariantTest(blocks.source, ascending, np.zeros(len(ascending), bool), blocks.thresholds)
        parts = test.blocks(np.arange(len(ascending)), blocks, 1)
        return np.concatenate([blocks.run(part)[0] for part, _ in parts])[order]

    def _widening(self, block: Screened, rows: np.ndarray) -> np.ndarray:
        """Return the factors by which a scan's errors exceed the model's, as where few carriers meet outliers."""
        trait, own = self.traits[block.trait], np.searchsorted(block.variants, rows)
        left = 1 - block.scores[own].astype(np.float64) ** 2 / (block.information[own] * trait.null.total)
        plain = trait.unit * np.sqrt(trait.null.scale * left.clip(1e-12) / block.information[own])
        return np.fmax(self._tested(block, rows)["standard_error"] / plain, 1)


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
                scores, information, frequency = np.hstack([part[number] for part in figures])
                if np.any(scores**2 > least_chi_square(self.rules) * trait.null.scale * information):
                    found.append(Screened(unit, number, *located, scores, information, frequency))
        return [(block, 0) for block in found or [Screened(-1, -1, *np.empty((5, 0)))]]


def _screen(block: Any, screen: VariantBlocks) -> np.ndarray:
    names = "beta", "standard_error", "effect_allele_frequency"
    return np.array([[rows[name] for name in names] for rows in screen.run(block)], np.float32)
