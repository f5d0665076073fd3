"""The end of `fit`: each trait's weights for prediction, and their accuracy in held-out samples."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gwas_mcei.confounder.relatives import Relatives, find_relatives
from gwas_mcei.confounder.streamed import fit_confounder
from gwas_mcei.engine.chunk import COPY
from gwas_mcei.engine.panel import Panel, build_panel
from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record
from gwas_mcei.findings.validation import LEAST_HELD_OUT, accuracy, assign_folds
from gwas_mcei.findings.weights import Weigher, Weights, panel_means, panel_scores
from gwas_mcei.outcome.design import samples_used
from gwas_mcei.outcome.exposure import SAMPLES_PER_COMPONENT
from gwas_mcei.outcome.kinship import KinshipSource
from gwas_mcei.outcome.solvers.base import Solver
from gwas_mcei.outcome.solvers.exact import ExactSolver
from gwas_mcei.outcome.solvers.iterative import IterativeSolver
from gwas_mcei.results.files import write_table
from gwas_mcei.spans import spans
from gwas_mcei.study.fit_options import MOST_TRAITS, FitOptions
from gwas_mcei.study.fitter import EXACT_SAMPLES, Fitter
from gwas_mcei.study.model.saved import Model
from gwas_mcei.study.predictor_files import (
    ACCURACY_FILE,
    FOLDS_FILE,
    PREDICTORS_VERSION,
    save_variants,
    save_weights,
)
from gwas_mcei.study.selection import Tables

log = logging.getLogger(__name__)

MANY_LEFT_OUT = 0.02


def with_predictors(model: Model, fitter: Fitter, tables: Tables | None) -> Model:
    """Add to a model that was just fitted what the options ask for."""
    options = fitter.options
    if not isinstance(options, FitOptions) or tables is None:
        return model
    options = replace(options, method=model.method)  # This checks a method that came from another model.
    if not fitter.method.polygenic or options.kinship is not None:
        return model
    is_wanted = options.predictors == "yes" or (options.predictors == "auto" and len(model.traits) <= MOST_TRAITS)
    if options.predictors == "auto" and not is_wanted:
        log.info("With over %d traits, weights for gwas-mcei predict are saved only with --predictors yes", MOST_TRAITS)
    record: Record = {"format_version": PREDICTORS_VERSION, "files": [], "weights": {}}
    if not (is_wanted or options.cross_validate):
        return model
    panel = _widened_panel(fitter)
    if is_wanted:
        with fitter.journal.stage("weights"):
            variants = fitter.genotypes.variants
            record["variants"] = save_variants(
                model.folder, variants, panel.rows, panel_means(panel), panel.variant_deviation / COPY
            )
            for name, weights in _weights(model, fitter, panel):
                record["weights"][name] = save_weights(model.folder, model.record.traits[name].file, weights)
        record["files"] += [entry["file"] for entry in (record["variants"], *record["weights"].values())]
    if options.cross_validate:
        record["accuracy"] = _cross_validate(model, fitter, panel, tables, options.cross_validate)
        record["files"] += [ACCURACY_FILE, FOLDS_FILE]
    later: Record = {"warnings": fitter.journal.warnings, "seconds": fitter.journal.seconds}
    return replace(model, record=replace(model.record, predictors=record, **later))


def _widened_panel(fitter: Fitter) -> Panel:
    """Add the variants that lacked calls, if many did: a marker typed in only a few crosses still predicts in those."""
    panel, counts = fitter.panel, fitter.panel.counts
    if (
        counts["model_thinned"]
        or counts["model_low_call_rate"] < MANY_LEFT_OUT * panel.n_variants
        or fitter.least_call_rate
    ):
        return panel
    rest = np.setdiff1d(fitter.rows, panel.rows)
    more = build_panel(fitter.genotypes, rest, fitter.runtime, least_frequency=fitter.least_frequency)
    arrays = ("chunk_sizes", "rows", "variant_group", "variant_deviation")
    joined: Record = {name: np.append(getattr(panel, name), getattr(more, name)) for name in arrays}
    # Nothing is left out here, so the groups need only be enough that none has the number that stands for no group.
    groups = max(panel.groups, more.groups, key=lambda each: len(each.names))
    return replace(panel, chunks=panel.chunks + more.chunks, groups=groups, **joined)


def _weights(model: Model, fitter: Fitter, panel: Panel) -> Iterator[tuple[str, Weights]]:
    options, everyone = fitter.options, np.ones(fitter.genotypes.n_samples, bool)
    solver: Solver = IterativeSolver(panel, Relatives.none(), options.seed)
    if panel.n_samples <= EXACT_SAMPLES and all(entry.kinship_file for entry in model.record.traits.values()):
        solver = ExactSolver(KinshipSource.of(panel, everyone), everyone, fitter.runtime, options.seed)
    n_groups, may_be_sparse = len(model.groups.names), fitter.method.sparse and options.sparse
    weigher = Weigher(panel, solver, n_groups, model.cohort.confounder, may_be_sparse, options.repeated)
    size = fitter.runtime.memory.traits_per_fit(panel.n_samples, beside_panel=panel.is_resident)
    for span in spans(len(model.traits), size):
        names = model.traits[span]
        sparse = [model.record.traits[name].sparse_effects is not None for name in names]
        found = weigher.weights(list(map(model.null, names)), sparse)
        for name, weights in zip(names, found, strict=True):
            if isinstance(weights, Exception):
                log.warning("%s gets no weights for prediction: %s", name, weights)
            else:
                yield name, weights


def _cross_validate(model: Model, fitter: Fitter, panel: Panel, tables: Tables, n_folds: int) -> dict[str, Record]:
    """Fit every trait again without each fold. z is not fitted again, since it never sees a trait."""
    cohort, seed = model.cohort, fitter.options.seed
    traits = [trait for trait in tables.traits if trait.name in model.record.traits]
    used = np.any([samples_used(trait, tables.covariates) for trait in traits], axis=0)
    if used.sum() < LEAST_HELD_OUT * n_folds:
        raise InputError(f"--cross-validate {n_folds} leaves under {LEAST_HELD_OUT} of {used.sum()} samples in a fold")
    confounder, relatives = cohort.confounder, cohort.relatives
    if not fitter.method.corrected:
        relatives = find_relatives(fitter.panel, confounder := fit_confounder(fitter.panel, seed=seed))
    folds, parted = assign_folds(relatives, used, n_folds, seed)
    log.info("Cross-validation: folds of %s samples", ", ".join(f"{size:,}" for size in np.bincount(folds[used])))
    if parted:
        log.warning("Families too large for one fold were divided, which parts %s close pairs", f"{parted:,}")
    everyone, whole = np.arange(len(folds)), replace(tables, traits=traits)
    turns = {
        f"{trait.name} (fold {fold + 1})": (trait, fold)
        for fold in range(n_folds)
        for trait in whole.of_samples(everyone, folds != fold).traits
    }
    again = replace(fitter, folder=model.folder / f"folds-{n_folds}")
    again.folder.mkdir(exist_ok=True)
    again.panel = fitter.panel
    entries, _ = again.nulls(cohort, replace(tables, traits=[replace(turns[name][0], name=name) for name in turns]))
    scores = {trait.name: np.full(len(folds), np.nan) for trait in traits}
    with fitter.journal.stage("weights"):
        for name, weights in _weights(
            Model(again.folder, replace(model.record, traits=entries), cohort), fitter, panel
        ):
            trait, fold = turns[name]
            scores[trait.name][folds == fold] = panel_scores(panel, weights.best[:, None])[folds == fold, 0]
    found = {}
    for name, own in scores.items():
        used = (design := model.null(name).design).used
        found[name] = figures = accuracy(
            design, own[used], folds[used], confounder.z[used, : design.n // SAMPLES_PER_COMPONENT]
        )
        shown = ", ".join(f"{key} = {value:.3f}" for key, value in figures.items() if isinstance(value, float))
        log.info("%s: held-out %s", name, shown or "accuracy is unknown")
    table = pd.DataFrame.from_dict(found, orient="index", dtype=float).rename_axis("trait").reset_index()
    write_table(table, model.folder / ACCURACY_FILE)
    write_table(
        pd.DataFrame({"FID": cohort.fid, "IID": cohort.iid, "fold": folds + 1})[folds >= 0], model.folder / FOLDS_FILE
    )
    return found
