"""One pass of a test over the genotypes, for a batch of traits. All that it needs can travel to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from gwas_mcei.association.base import BlockSource, SolvedTrait, StratumTest, Test
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.genotypes.chromosomes import AUTOSOME
from gwas_mcei.genotypes.sex_chromosomes import ploidy, sex_covariates
from gwas_mcei.outcome.faults import TRAIT_FAULTS
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.spans import spans
from gwas_mcei.tables.covariates import mean_imputed


class Stratum(NamedTuple):
    group: int
    kind: int


class Segment(NamedTuple):
    number: int
    stratum: Stratum
    units: np.ndarray


class Sink(Protocol):
    def append(self, number: int, parts: Sequence[np.ndarray]) -> None:
        """Keep a segment's rows."""


@dataclass
class HeldRows:
    """A sink that a worker sends back."""

    segments: dict[int, Sequence[np.ndarray]] = field(default_factory=dict)

    def append(self, number: int, parts: Sequence[np.ndarray]) -> None:
        self.segments[number] = parts


@dataclass(eq=False)
class Member:
    """A trait in a batch, and the segments that an earlier run has `done`."""

    null: NullModel
    done: set[int]
    sink: Sink
    fault: Exception | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """`places` gives each model sample's number in the source's blocks, or -1.

    conditions: (model samples, variants) counts that join every trait's covariates.
    """

    source: BlockSource
    places: np.ndarray
    relatives: Relatives | None
    autosomal_ploidy: int
    conditions: np.ndarray | None = None

    def solve(self, null: NullModel, stratum: Stratum, kinship: DenseKinship | None) -> SolvedTrait:
        design, autosomal = null.design, self.autosomal_ploidy
        samples = self.places[design.used]
        relatives = self.relatives and self.relatives.among(design.used)
        sex = self.source.sex[samples]
        extra = sex_covariates(stratum.kind, sex)
        if self.conditions is not None:
            counts = mean_imputed(self.conditions[design.used])
            extra = counts if extra is None else np.column_stack([extra, counts])
        solved = null.solve(stratum.group, kinship, relatives=relatives, extra=extra)
        # Blocks run from 0 to 2 whatever the ploidy. On the sex chromosomes, so do the effects' units.
        unit = design.unit * (2 / autosomal if stratum.kind == AUTOSOME else 1)
        slopes = {column: self.solve(slope, stratum, kinship) for column, slope in null.slopes.items()}
        copies = ploidy(stratum.kind, sex, autosomal)
        return SolvedTrait(design.family, solved, samples, copies, unit, design.exposure, slopes)


@dataclass(eq=False)
class Batches:
    """Runs batches that share a kinship's source. A trait takes `operand_bytes` a stratum, and `dense_bytes` more
    if it factorises a matrix of its own.
    """

    test: Test
    segments: list[Segment]
    samples: Samples
    runtime: Runtime
    operand_bytes: int
    dense_bytes: int
    kinship: DenseKinship | None = None

    def run(self, traits: list[Member]) -> list[tuple[Sink, Exception | None]]:
        """Prepare a wave of strata, test their segments in rounds, and go on to the next. Return sinks and faults."""
        segments = [each for each in self.segments if any(each.number not in trait.done for trait in traits)]
        strata, wave_size, working = list(dict.fromkeys(each.stratum for each in segments)), self._plan(traits), traits
        for span in spans(len(strata), wave_size, multiple=min(wave_size, self.runtime.threads)):
            tests = self._prepare_wave(working, strata[span])
            if not (working := [trait for trait in working if trait.fault is None]):
                break
            wave = [segment for segment in segments if segment.stratum in tests]
            largest = max(len(segment.units) for segment in wave)
            for some in spans(len(wave), max(1, self.runtime.memory.units_per_round(len(working)) // largest)):
                self._run_round(working, wave[some], tests)
        return [(trait.sink, trait.fault) for trait in traits]

    def _plan(self, traits: list[Member]) -> int:
        """Make the dense kinship that a batch needs, unless the batch before had it. Return the strata in a wave."""
        designs, served = [trait.null.design for trait in traits], 0
        if (source := traits[0].null.solution.kinship) is not None:
            wanted = np.any([design.used for design in designs], axis=0)
            if self.kinship is None or not self.kinship.wanted[wanted].all():
                self.kinship = DenseKinship.of(source, wanted, self.runtime)
            self.kinship.rotations.expect(designs)
            served = sum(self.kinship.rotations.serves(each, each.noise_weights) for each in designs)
        held = self.operand_bytes * len(traits) + self.dense_bytes * (len(traits) - served)
        size = self.runtime.memory.strata_per_wave(held)
        return min(size, self.runtime.threads) if served else size

    def _prepare_wave(self, traits: list[Member], wave: list[Stratum]) -> dict[Stratum, StratumTest]:
        """Return the tests of some strata for the traits that do not fail, and note the faults of those that do."""
        kinship, test = self.kinship, self.test
        size = 0 if kinship is None else len(kinship.gram)
        kinships = {stratum: kinship and kinship.without(stratum.group) for stratum in wave}

        def prepare(turn: tuple[Stratum, Member]) -> Any:
            stratum, trait = turn
            try:
                return trait.fault or test.prepare(self.samples.solve(trait.null, stratum, kinships[stratum]))
            except TRAIT_FAULTS as fault:
                trait.fault = fault
                return fault

        turns = [(stratum, trait) for trait in traits for stratum in wave]
        parts = dict(zip(turns, self.runtime.dense_map(prepare, turns, size=size), strict=True))
        working = [trait for trait in traits if trait.fault is None]
        return {
            stratum: test.combine(stratum.kind, [parts.pop((stratum, trait)) for trait in working])
            for stratum in wave
            if working
        }

    def _run_round(self, traits: list[Member], segments: list[Segment], tests: dict[Stratum, StratumTest]) -> None:
        least, blocks, owners = -(-self.runtime.threads // len(segments)), [], []
        for segment in segments:
            for block, n_variants in self.test.blocks(segment.units, tests[segment.stratum], least):
                blocks.append(block)
                owners.append(segment)
                self.runtime.count(n_variants * self.samples.source.n_samples, tests[segment.stratum].int8_columns)
        tested = self.runtime.starmap(_run, blocks, [tests[owner.stratum] for owner in owners], stage="tests")
        for segment in segments:
            own = [rows for rows, owner in zip(tested, owners, strict=True) if owner is segment]
            for trait, *parts in zip(traits, *own, strict=True):
                if segment.number not in trait.done:
                    trait.sink.append(segment.number, parts)


def _run(block: Any, test: StratumTest) -> list[np.ndarray]:
    return test.run(block)
