"""Step two: running a test against saved null models, many traits to a pass, with its rows streamed to disk."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gwas_mcei.association.base import BlockSource, Test
from gwas_mcei.engine.processes import count_processes, process_map
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.errors import InputError
from gwas_mcei.files.checksums import digest
from gwas_mcei.files.row_spool import RowSpool
from gwas_mcei.genotypes.chromosomes import AUTOSOME, MT, UNPLACED, X, Y
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.faults import TRAIT_FAULTS
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.results.effective import independent_share
from gwas_mcei.spans import spans
from gwas_mcei.study.batches import Batches, HeldRows, Member, Samples, Segment, Stratum
from gwas_mcei.study.methods import METHODS
from gwas_mcei.study.model.saved import Model
from gwas_mcei.study.options import CONFOUNDER, SAMPLES, TRAITS
from gwas_mcei.study.records import Provenance
from gwas_mcei.study.run import Study, settled_options
from gwas_mcei.study.selection import conditioning_variants
from gwas_mcei.tables.names import names_in

log = logging.getLogger(__name__)

# Fitted samples that the genotypes lack are taken out of the model, up to this share of a trait's, or of its cases.
MOST_ABSENT = 0.05
# A rerun takes up a trait at the segments that it lacks.
SEGMENT_UNITS = 1 << 15
# An operand has about this many columns beside the model's basis, each as float64 and as digits or float32.
OTHER_COLUMNS, OPERAND_BYTES = 9, 12
LEAST_WORKERS_BATCH = 16


@dataclass(frozen=True, eq=False)
class Runner:
    """`places` gives each model sample's number in the `genotypes`, or -1."""

    study: Study
    model: Model
    genotypes: Genotypes
    places: np.ndarray

    @classmethod
    def of(cls, study: Study, model: Model, places: np.ndarray) -> "Runner":
        """The tests work in the file's order of samples, unless few of them are wanted."""
        genotypes, present = study.genotypes, places >= 0
        if 2 * present.sum() < genotypes.n_samples:
            genotypes, places = genotypes.select_samples(places[present]), np.where(present, np.cumsum(present) - 1, -1)
        return cls(study, model, genotypes, places)

    @property
    def runtime(self) -> Runtime:
        return self.study.runtime

    @cached_property
    def source(self) -> BlockSource:
        sex, present = self.genotypes.samples["sex"].to_numpy().copy(), self.places[self.places >= 0]
        sex[present] = np.where(sex[present], sex[present], self.model.cohort.sex[self.places >= 0])
        return BlockSource(self.genotypes.reader, sex, self.genotypes.has_dosages, self.runtime.device)

    @cached_property
    def _samples(self) -> Samples:
        relatives = self.model.cohort.relatives if METHODS[self.model.method].corrected else None
        return Samples(self.source, self.places, relatives, self.genotypes.ploidy, self._conditions)

    @cached_property
    def _conditions(self) -> np.ndarray | None:
        """Return the counts of the variants to condition on, unless the model was fitted with them."""
        options = self.study.options
        if options.record()["condition"] in (None, self.model.record.options.get("condition")):
            return None
        return conditioning_variants(self.genotypes, self.study.kinds, options)[1][self.places]

    def key(self, test: Test, *more: Any) -> str:
        """Return a digest of all that a test's rows depend on."""
        inputs = self.study.fingerprint, self.model.record.model_id, self.study.kinds, self.places, self.source.sex
        return digest(*inputs, SEGMENT_UNITS, self._conditions, *test.settings, *more)

    def provenance(self, command: str) -> Provenance:
        """Return what a run's record says of the run, with what its model has settled."""
        own, fitted = self.study.provenance(command), self.model.record
        settled = settled_options(self.model, SAMPLES, CONFOUNDER, TRAITS)
        if self._conditions is not None:
            named = (name for each in (settled, own.options) for name in names_in(each["condition"]) or [])
            settled["condition"] = list(dict.fromkeys(named))
        return replace(
            own,
            options=own.options | settled,
            inputs=own.inputs | {name: fitted.inputs[name] for name in ("pheno", "covar", "kinship", "keep", "remove")},
            warnings=list(dict.fromkeys([*fitted.warnings, *own.warnings])),
        )

    def independent_share(self, rows: np.ndarray) -> float | None:
        """Return the effective number of tests among some rows, over their number."""
        options, present = self.study.options, self.places >= 0
        z = self.model.cohort.confounder.z[present]
        return independent_share(self.genotypes, rows, self.places[present], z, mac=options.mac, maf=options.maf)

    def run(self, test: Test, names: list[str], folder: Path) -> Iterator[tuple[str, RowSpool | Exception]]:
        """Yield each trait's rows or its fault, in batches that fit in memory. The caller deletes the spools."""
        segments = None
        for members in self._by_kinship(names).values():
            segments = segments or self._segments(test.anchors, leaves_out=self.model.null(members[0]).leaves_out)
            yield from self._run_alike(test, members, segments, folder)

    def _run_alike(
        self, test: Test, names: list[str], segments: list[Segment], folder: Path
    ) -> Iterator[tuple[str, RowSpool | Exception]]:
        """Run the traits that have the same dense kinship, or none."""
        entries, runtime = [self.model.record.traits[name] for name in names], self.runtime
        exact, n_units, n_samples = bool(entries[0].kinship_file), len(test.anchors), max(each.n for each in entries)
        # Each exposure has a product with every column, or a model of its own.
        copies = 1 + 2 * len(self.model.record.exposures)
        n_columns = copies * (max(each.columns for each in entries) + OTHER_COLUMNS)
        operand_bytes = (OPERAND_BYTES + 4 * self.genotypes.has_dosages) * self.genotypes.n_samples * n_columns
        batches = Batches(test, segments, self._samples, runtime, operand_bytes, 4 * n_samples**2 * exact)
        size = runtime.memory.traits_per_pass(
            operand_bytes + batches.dense_bytes, min(n_units, SEGMENT_UNITS), exact=exact
        )
        # A worker reads the files itself, and holds a batch's rows until it is done.
        held, count = runtime.memory.units_per_round(1) // max(n_units, 1), 1
        if exact and self.study.genotypes.rereads and held >= LEAST_WORKERS_BATCH:
            count = count_processes(runtime, len(names), n_samples)
        if count > 1:
            size = min(size, held, max(len(names) // (4 * count), LEAST_WORKERS_BATCH))
        elif made := self.model.kinship:
            made.rotations.forget_traits()
            batches.kinship = made
        spools: dict[str, RowSpool] = {}

        def member(name: str) -> Member:
            null = self._null(name)
            spool = spools[name] = RowSpool(folder / f"{digest(name)}.rows", test.row_type(null.design.family))
            return Member(null, set(spool.segments), spool if count == 1 else HeldRows())

        turns = [names[span] for span in spans(len(names), size)]
        results = process_map(runtime, batches.run, (list(map(member, turn)) for turn in turns), count)
        for name, (sink, fault) in zip(names, chain.from_iterable(results), strict=True):
            spool = spools.pop(name)
            for number, parts in sink.segments.items() if isinstance(sink, HeldRows) else ():
                spool.append(number, parts)
            yield name, fault or spool

    def run_apart(
        self, test: Test, names: list[str], units_of: Callable[[str], np.ndarray]
    ) -> Iterator[tuple[str, tuple[Design, np.ndarray] | Exception]]:
        """Yield each trait's design and its rows for a few ascending units of its own, or its fault."""

        def alone(turn: tuple[NullModel, list[tuple[Segment, DenseKinship | None]]]) -> Any:
            null, segments = turn
            parts, tests = [np.empty(0, test.row_type(null.design.family))], {}
            try:
                for (_, stratum, units), kinship in segments:
                    if stratum not in tests:
                        tests[stratum] = test.combine(
                            stratum.kind, [test.prepare(self._samples.solve(null, stratum, kinship))]
                        )
                    for block, n_variants in test.blocks(units, tests[stratum], 1):
                        parts += tests[stratum].run(block)
                        self.runtime.count(n_variants * self.genotypes.n_samples, tests[stratum].int8_columns)
            except TRAIT_FAULTS as fault:
                return fault
            rows = np.concatenate(parts, dtype=parts[0].dtype)
            return null.design, rows[np.argsort(rows["unit"], kind="stable")]

        for members in self._by_kinship(names).values():
            source = self.model.null(members[0]).solution.kinship
            whole = source and DenseKinship.of(source, source.covered, self.runtime)
            without = lru_cache(4)(whole.without) if whole else lambda _: None
            for span in spans(len(members), 4 * self.runtime.threads):
                turns = []
                for name in members[span]:
                    null = self._null(name)
                    segments = self._segments(test.anchors, leaves_out=null.leaves_out, among=units_of(name))
                    turns.append((null, [(segment, without(segment.stratum.group)) for segment in segments]))
                found = self.runtime.dense_map(alone, turns, size=len(whole.gram) if whole else 0)
                yield from zip(members[span], found, strict=True)

    def _by_kinship(self, names: list[str]) -> dict[str | None, list[str]]:
        by_kinship: dict[str | None, list[str]] = {}
        for name in names:
            by_kinship.setdefault(self.model.record.traits[name].kinship_file, []).append(name)
        return by_kinship

    @cached_property
    def _groups(self) -> np.ndarray:
        return self.model.groups.assign(self.genotypes.variants)

    def _segments(self, anchors: np.ndarray, *, leaves_out: bool, among: np.ndarray | None = None) -> list[Segment]:
        units = np.flatnonzero(anchors >= 0) if among is None else among[anchors[among] >= 0]
        rows, variants = anchors[units], self.genotypes.variants
        groups, kinds = np.full(len(rows), -1, np.int16), self.study.kinds[rows]
        if leaves_out:
            groups = self._groups[rows]
            outside = groups == len(self.model.groups.names)
            # Such a variant may be in LD with any of the sparse term's, so it takes the column without that term.
            groups[outside & np.isin(kinds, (AUTOSOME, UNPLACED))] += 1
            if len(unknown := rows[outside & (kinds == AUTOSOME)]):
                log.warning(
                    "Chromosome %s has no variant in the model, so nothing is left out to test it; if the model knows "
                    "it by another label, rename it, or its tests lose power",
                    variants["chromosome"].iloc[unknown[0]],
                )
        kinds = np.where(np.isin(kinds, (X, Y, MT)), kinds, AUTOSOME)
        segments: list[Segment] = []
        for kind in np.unique(kinds).tolist():
            for group in np.unique(groups[kinds == kind]).tolist():
                own = units[(kinds == kind) & (groups == group)]
                for span in spans(len(own), SEGMENT_UNITS):
                    segments.append(Segment(len(segments), Stratum(group, kind), own[span]))
        return segments

    def _null(self, name: str) -> NullModel:
        design = (null := self.model.null(name)).design
        if not (present := self.places[design.used] >= 0).all():
            for label, members in {"samples": np.ones(design.n, bool), **design.family.tallies(design.values)}.items():
                if (absent := int(np.sum(members & ~present))) > max(MOST_ABSENT * members.sum(), 1):
                    example = self.model.cohort.iid[np.flatnonzero(design.used)[np.argmax(members & ~present)]]
                    raise InputError(
                        f"the genotypes lack {absent:,} of the {label.removeprefix('n_')} that {name} was fitted on, "
                        f"such as {example}, which is over {MOST_ABSENT:.0%}; fit again with --keep naming the samples "
                        "that both files have"
                    )
            log.warning("%s: the genotypes lack %d of its fitted samples, which are left out", name, np.sum(~present))
            null = null.among(present)
        return null
