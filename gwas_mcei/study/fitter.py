"""Step one of a study: from genotypes and tables to a model folder."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.confounder.model import Confounder, no_confounder
from gwas_mcei.confounder.recent import with_recent_structure
from gwas_mcei.confounder.relatives import Relatives, find_relatives
from gwas_mcei.confounder.streamed import fit_confounder
from gwas_mcei.engine.groups import Groups
from gwas_mcei.engine.panel import Panel, build_panel
from gwas_mcei.engine.processes import count_processes, process_map
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.outcome.design import LEAST_SPARE_SAMPLES, Design, Recipe, samples_used
from gwas_mcei.outcome.faults import TRAIT_FAULTS
from gwas_mcei.outcome.fitting import Fit, MixedModel, fit_fixed, fit_mixed
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.records import prepare_designs
from gwas_mcei.outcome.solvers.base import Solver
from gwas_mcei.outcome.solvers.exact import ExactSolver
from gwas_mcei.outcome.solvers.iterative import IterativeSolver
from gwas_mcei.study.journal import Journal
from gwas_mcei.study.methods import ConfounderOptions, Method
from gwas_mcei.study.model.cohort import Cohort
from gwas_mcei.study.model.identity import Sentinels
from gwas_mcei.study.model.saved import COHORT_FILE, load_cohort, save_cohort, save_null
from gwas_mcei.study.options import Options
from gwas_mcei.study.records import ModelTrait
from gwas_mcei.study.selection import Tables
from gwas_mcei.study.sequence import Sequence
from gwas_mcei.study.workspace import recall, remember
from gwas_mcei.tables.traits import Trait

log = logging.getLogger(__name__)

# A trait is solved exactly up to the lesser number of samples, and up to the greater while samples^2 x variants stays
# within this work. With a given kinship it is, whenever its matrices fit in memory.
ALWAYS_EXACT_SAMPLES, EXACT_SAMPLES, EXACT_WORK = 1000, 3000, 5 * 10**10


@dataclass(eq=False)
class Fitter:
    """Fits into `folder`, skipping what is already there. `genotypes` holds the cohort's samples, in its order."""

    genotypes: Genotypes
    rows: np.ndarray
    method: Method
    options: Options
    runtime: Runtime
    journal: Journal
    folder: Path
    least_frequency: float = 0.0
    least_call_rate: float = 0.0
    # The variants to be tested, if they are known already.
    tested: pd.DataFrame | None = None
    sequence: Sequence | None = None
    _fits_rare: bool = False
    # The dense kinship of the traits just fitted, if they all have the same.
    kinship: DenseKinship | None = None

    @cached_property
    def panel(self) -> Panel:
        with self.journal.stage("reading genotypes"):
            limits = {"least_frequency": self.least_frequency, "least_call_rate": self.least_call_rate}
            panel = build_panel(
                self.genotypes, self.rows, self.runtime, **limits, with_rare=self._fits_rare and not self.sequence
            )
        left_out = ", ".join(f"{count:,} {name}" for name, count in panel.counts.items() if name != "model")
        log.info(
            "Model variants: %s (left out: %s)",
            f"{panel.n_variants:,}",
            left_out.replace("model_", "").replace("_", " "),
        )
        remember(self.folder / "panel.json", (panel.groups, panel.counts))
        return panel

    def panel_record(self) -> tuple[Groups, dict[str, int]]:
        """Return the groups and counts of the panel, if the model needed one."""
        return recall(self.folder / "panel.json", tuple[Groups, dict[str, int]]) or (Groups([], {}), {})

    def cohort(self, given: Cohort | None) -> Cohort:
        """Fit and save the confounder and find the relatives, unless they are given."""
        if (self.folder / COHORT_FILE).exists():
            return load_cohort(self.folder)
        cohort = given or self._fit_cohort()
        save_cohort(self.folder, cohort)
        return cohort

    def _fit_cohort(self) -> Cohort:
        method, options, samples = self.method, self.options, self.genotypes.samples
        self._fits_rare = method.recent and options.rare and options.max_dim > 0
        panel = self.panel if method.confounder or (method.polygenic and options.kinship is None) else None
        with self.journal.stage("confounder"):
            confounder = no_confounder(len(samples))
            if panel and method.confounder:
                confounder = method.confounder(
                    panel, ConfounderOptions(*map(vars(options).__getitem__, ConfounderOptions._fields))
                )
        with self.journal.stage("relatives"):
            relatives = find_relatives(panel, confounder) if panel and method.corrected else Relatives.none()
            sentinels = Sentinels.of(self.genotypes, panel)
        if panel and self._fits_rare:
            with self.journal.stage("rare variants"):
                blocks, groups = self.sequence.rare(self.runtime) if self.sequence else (panel.rare, panel.groups)
                choices = {"max_dimension": options.max_dim, "seed": options.seed}
                confounder = with_recent_structure(confounder, blocks, groups.names, relatives, self.runtime, **choices)
                blocks.clear()
        return Cohort(
            samples["fid"].tolist(),
            samples["iid"].tolist(),
            samples["sex"].to_numpy(),
            confounder,
            relatives,
            sentinels,
        )

    def nulls(self, cohort: Cohort, tables: Tables) -> tuple[dict[str, ModelTrait], dict[str, str]]:
        """Fit and save every trait's null model. Return their entries, and why any could not be fitted."""
        numbers = {trait.name: number for number, trait in enumerate(tables.traits)}
        notes = {name: self.folder / f"trait-{number}.json" for name, number in numbers.items()}
        entries = {name: recall(note, ModelTrait | str) for name, note in notes.items()}
        waiting = [trait for trait in tables.traits if entries[trait.name] is None]
        if waiting and self.method.polygenic and tables.kinship is None:
            _ = self.panel  # Read it now, so that its time is not counted twice.
        with self.journal.stage("null models"):
            for name, fit in self._fits(cohort, tables, waiting):
                entries[name] = str(fit) if isinstance(fit, Exception) else save_null(self.folder, numbers[name], fit)
                remember(notes[name], entries[name])
        faults = {name: entry for name, entry in entries.items() if isinstance(entry, str)}
        if len(faults) == len(entries):
            raise InputError(
                "no trait can be fitted: " + "; ".join(f"{name}: {why}" for name, why in list(faults.items())[:3])
            )
        for name, why in faults.items():
            log.warning("Skipped trait %s: %s", name, why)
        return {name: entry for name, entry in entries.items() if name not in faults}, faults

    def _fits(self, cohort: Cohort, tables: Tables, traits: list[Trait]) -> Iterator[tuple[str, Fit | Exception]]:
        n_samples, memory, method = self.genotypes.n_samples, self.runtime.memory, self.method
        has_panel = method.polygenic and tables.kinship is None and bool(traits)
        size = memory.traits_per_fit(n_samples, beside_panel=not has_panel or self.panel.is_resident)
        most_exact = memory.most_dense_samples
        if has_panel:
            most_exact = min(EXACT_SAMPLES, max(ALWAYS_EXACT_SAMPLES, isqrt(EXACT_WORK // self.panel.n_variants)))
        # Traits are batched by the samples that their dense kinship covers, or by None if they need none.
        batches: dict[bytes | None, list[Trait]] = {}
        for trait in traits:
            used = samples_used(trait, tables.covariates)
            if tables.kinship is not None and used.sum() > most_exact:
                raise InputError(f"--kinship with {used.sum():,} samples needs more --memory; or leave the option out")
            # In a small cohort MCEI's traits share one kinship. The LMM's is the trait's own, as in GEMMA.
            among = np.ones_like(used) if method.corrected and n_samples <= most_exact else used
            exact = method.polygenic and used.sum() <= most_exact
            batches.setdefault(among.tobytes() if exact else None, []).append(trait)
        for key, members in batches.items():
            covered, model, count = None if key is None else np.frombuffer(key, bool), None, 1
            confounder = self._confounder(cohort, exact=key is not None)
            sizes = (samples_used(trait, tables.covariates).sum() for trait in members)
            if method.polygenic and any(n > LEAST_SPARE_SAMPLES for n in sizes):
                model = self._mixed_model(cohort, self._solver(cohort, tables, members, covered))
                self.kinship = model.solver.kinship if len(batches) == 1 and len(traits) == len(tables.traits) else None
            if covered is not None and (not has_panel or self.panel.is_resident):
                count = count_processes(self.runtime, len(members), n_samples)
            role: Any = ("random" if method.confounder else "solver") if method.polygenic else "fixed"
            recipe = Recipe(confounder, role, self.options.inverse_normal)
            prepare = partial(prepare_designs, covariates=tables.covariates, recipe=recipe)
            turns = (members[start : start + size] for start in range(0, len(members), size))
            for fits in process_map(self.runtime, partial(_fit_batch, prepare, model), turns, count):
                yield from fits.items()

    def _confounder(self, cohort: Cohort, *, exact: bool) -> Confounder:
        if self.method.confounder:
            return cohort.confounder
        if self.method.polygenic and not exact:  # z then only speeds up the solver.
            return fit_confounder(self.panel, seed=self.options.seed)
        return no_confounder(self.genotypes.n_samples)

    def _kinship(self, tables: Tables, covered: np.ndarray) -> KinshipSource:
        if tables.kinship is None:
            return KinshipSource.of(self.panel, covered)
        given = tables.kinship[np.ix_(tables.kinship_rows[covered], tables.kinship_rows[covered])]
        # Double centring changes no test, and brings a kinship of any convention to one scale.
        given = given - given.mean(axis=0) - given.mean(axis=1, keepdims=True) + given.mean()
        if not np.trace(given) > 0:
            raise InputError(
                f"{self.options.kinship}: not a kinship, since its diagonal does not exceed its other entries"
            )
        return KinshipSource(covered, [], (given * (len(given) / np.trace(given))).astype(np.float32))

    def _solver(self, cohort: Cohort, tables: Tables, traits: list[Trait], covered: np.ndarray | None) -> Solver:
        if covered is None:
            relatives = cohort.relatives if self.method.corrected else Relatives.none()
            return IterativeSolver(self.panel, relatives, self.options.seed)
        wanted = np.any([samples_used(trait, tables.covariates) for trait in traits], axis=0)
        return ExactSolver(self._kinship(tables, covered), wanted, self.runtime, self.options.seed)

    def _mixed_model(self, cohort: Cohort, solver: Solver) -> MixedModel:
        panel = None if self.options.kinship is not None else self.panel
        relatives = cohort.relatives if self.method.corrected else None
        whole = len(panel.groups.names) if panel else 0
        leave_out = self.options.loco and panel is not None and bool(np.count_nonzero(panel.group_sizes) > 1)
        # Without a map, no stretch can be left out together with its neighbours in LD.
        sparse = self.method.sparse and self.options.sparse and leave_out and self.panel.groups.cut_chromosome != "0"
        any_variant = sparse and (self.tested is None or bool(np.any(self.panel.groups.assign(self.tested) == whole)))
        screened = panel if sparse or (leave_out and solver.kinship is None) else None
        return MixedModel(solver, whole if leave_out else 0, whole, relatives, screened, sparse, any_variant)


def _fit_batch(
    prepare: Callable[[Trait], tuple[Design, dict[int, Design]]], model: MixedModel | None, traits: list[Trait]
) -> dict[str, Fit | Exception]:
    prepared, fits = [], dict[str, Fit | Exception]()
    for trait in traits:
        try:
            prepared.append(prepare(trait))
        except TRAIT_FAULTS as fault:
            fits[trait.name] = fault
    designs = [design for main, slopes in prepared for design in (main, *slopes.values())]
    found = iter(fit_mixed(model, designs) if model and designs else map(fit_fixed, designs))
    for main, slopes in prepared:
        fit, own = next(found), dict(zip(slopes, found, strict=False))
        nulls = {column: each.null for column, each in own.items() if isinstance(each, Fit)}
        fit = next((each for each in own.values() if isinstance(each, Exception)), fit)
        fits[main.name] = replace(fit, null=replace(fit.null, slopes=nulls)) if isinstance(fit, Fit) else fit
    return fits
