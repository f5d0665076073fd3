"""The end of `fit`: each trait's weights for prediction, and their accuracy in held-out samples."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gwas_mcei.confounder.relatives import Relatives, find_relatives
from gwas_mcei.confounder.streamed import fit_confounder
from gwas_mcei.engine.chunk import COPY
from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record
from gwas_mcei.findings.validation import LEAST_HELD_OUT, accuracy, assign_folds
from gwas_mcei.findings.weights import Weigher, Weights, panel_means, panel_scores
from gwas_mcei.outcome.design import samples_used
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
    if is_wanted:
        panel = fitter.panel
        with fitter.journal.stage("weights"):
            variants = fitter.genotypes.variants.iloc[panel.rows]
            record["variants"] = save_variants(
                model.folder, variants, panel_means(panel), panel.variant_deviation / COPY
            )
            for name, weights in _weights(model, fitter):
                record["weights"][name] = save_weights(model.folder, model.record.traits[name].file, weights)
        record["files"] += [entry["file"] for entry in (record["variants"], *record["weights"].values())]
    if options.cross_validate:
        record["accuracy"] = _cross_validate(model, fitter, tables, options.cross_validate)
        record["files"] += [ACCURACY_FILE, FOLDS_FILE]
    if not record["files"]:
        return model
    later: Record = {"warnings": fitter.journal.warnings, "seconds": fitter.journal.seconds}
    return replace(model, record=replace(model.record, predictors=record, **later))


def _weights(model: Model, fitter: Fitter) -> Iterator[tuple[str, Weights]]:
    panel, options, everyone = fitter.panel, fitter.options, np.ones(fitter.genotypes.n_samples, bool)
    solver: Solver = IterativeSolver(panel, Relatives.none(), options.seed)
    if panel.n_samples <= EXACT_SAMPLES and all(entry.kinship_file for entry in model.record.traits.values()):
        solver = ExactSolver(KinshipSource.of(panel, everyone), everyone, fitter.runtime, options.seed)
    weigher = Weigher(panel, solver, model.cohort.confounder, fitter.method.sparse and options.sparse, options.repeated)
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


def _cross_validate(model: Model, fitter: Fitter, tables: Tables, n_folds: int) -> dict[str, Record]:
    """Fit every trait again without each fold. z is not fitted again, since it never sees a trait."""
    cohort, panel, seed = model.cohort, fitter.panel, fitter.options.seed
    traits = [trait for trait in tables.traits if trait.name in model.record.traits]
    used = np.any([samples_used(trait, tables.covariates) for trait in traits], axis=0)
    if used.sum() < LEAST_HELD_OUT * n_folds:
        raise InputError(f"--cross-validate {n_folds} leaves under {LEAST_HELD_OUT} of {used.sum()} samples in a fold")
    confounder, relatives = cohort.confounder, cohort.relatives
    if not fitter.method.corrected:
        relatives = find_relatives(panel, confounder := fit_confounder(panel, seed=seed))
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
    again = replace(fitter, folder=model.folder / "folds")
    again.folder.mkdir(exist_ok=True)
    again.panel = panel
    entries, _ = again.nulls(cohort, replace(tables, traits=[replace(turns[name][0], name=name) for name in turns]))
    scores = {trait.name: np.full(len(folds), np.nan) for trait in traits}
    with fitter.journal.stage("weights"):
        for name, weights in _weights(Model(again.folder, replace(model.record, traits=entries), cohort), fitter):
            trait, fold = turns[name]
            scores[trait.name][folds == fold] = panel_scores(panel, weights.best[:, None])[folds == fold, 0]
    found = {}
    for name, own in scores.items():
        used = (design := model.null(name).design).used
        found[name] = figures = accuracy(design, own[used], folds[used], confounder.z[used, : design.n // 10])
        shown = ", ".join(f"{key} = {value:.3f}" for key, value in figures.items() if isinstance(value, float))
        log.info("%s: held-out %s", name, shown or "accuracy is unknown")
    table = pd.DataFrame.from_dict(found, orient="index", dtype=float).rename_axis("trait").reset_index()
    write_table(table, model.folder / ACCURACY_FILE)
    write_table(
        pd.DataFrame({"FID": cohort.fid, "IID": cohort.iid, "fold": folds + 1})[folds >= 0], model.folder / FOLDS_FILE
    )
    return found
