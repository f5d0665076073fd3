"""`fit` and `scan`: the Python interface, which the commands of the same names call."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.association.model import MODEL_RECORD, Model, digest, load_model, model_files
from gwas_mcei.association.options import CONFOUNDER, SAMPLES, TESTS, TRAITS, Options, PathLike, flag, names_in
from gwas_mcei.association.scan_folder import ResultFiles, publish_scan, summarise
from gwas_mcei.association.score import Thresholds
from gwas_mcei.association.steps import Study, fit_model, open_study, place_samples, refuse_settled
from gwas_mcei.association.study import as_source, read_tables
from gwas_mcei.association.testing import Testing, run_tests
from gwas_mcei.association.workspace import Workspace, open_workspace, recall, remember
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.formats import GenotypeSource
from gwas_mcei.results.files import SUFFIXES, ResultWriter, file_stems
from gwas_mcei.results.folder import CONFOUNDERS, REPORT, Record, load_record, save_record, scan_files
from gwas_mcei.tables.labels import load_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Scan:
    """A finished scan: a table for each trait, each sample's z, and the contents of run.json."""

    results: Mapping[str, pd.DataFrame]
    confounders: pd.DataFrame
    run: Record


def fit(
    genotypes: GenotypeSource, *, model: Model | PathLike | None = None, out: PathLike | None = None, **options: Any
) -> Model:
    """Fit the confounder and, given `pheno` or `pheno_name`, the traits' null models. See `Options` for the keywords.

    With `model`, its confounder is reused. With `out`, the result is saved in that folder.
    """
    settings, given = Options(**options), None if model is None else load_model(model)
    has_traits = settings.pheno is not None or settings.pheno_name is not None
    for option in settings.changed(TESTS):
        raise InputError(f"{flag(option)} is an option of scan, not of fit")
    for option in [] if has_traits else settings.changed(TRAITS):
        if option.name != "method" or settings.method in ("lmm", "linear"):
            raise InputError(f"{flag(option)} bears on traits: give them with --pheno or --pheno-name")
    with open_study(genotypes, settings, default_autosomes=None) as study:
        tables = read_tables(study.genotypes, settings) if has_traits else None
        with open_workspace(out) as workspace:
            previous = workspace.out and workspace.out / MODEL_RECORD
            earlier = model_files(load_record(previous)) if previous and previous.exists() else []
            fitted, _ = fit_model(study, tables, given, workspace, is_scan=False)
            if workspace.out is None:
                save_record(fitted.record, fitted.folder / MODEL_RECORD)
                return fitted
            workspace.check_room(model_files(fitted.record), earlier)
            workspace.publish(fitted.folder, model_files(fitted.record), earlier, fitted.record, MODEL_RECORD)
            log.info("Saved the model in %s", out)
            return replace(fitted, folder=workspace.out)


def scan(
    genotypes: GenotypeSource, *, model: Model | PathLike | None = None, out: PathLike | None = None, **options: Any
) -> Scan:
    """Test every variant against every trait. See `Options` for the keywords.

    `genotypes` is a path or prefix, a list of them, a pandas-plink DataArray or a `Genotypes`. With `model`, its
    confounder is reused, and so are its null models unless `pheno` is given. With `out`, files are written there.
    """
    settings, given = Options(**options), None if model is None else load_model(model)
    saved = given if given and given.traits and settings.pheno is None else None
    with open_study(genotypes, settings, default_autosomes=given and given.record["options"]["autosomes"]) as study:  # type: ignore[arg-type]
        with study.journal.stage("opening inputs"):
            tables = None if saved else read_tables(study.genotypes, settings)
            names = _saved_traits(saved, settings) if saved else [trait.name for trait in tables.traits]  # type: ignore[union-attr]
            labels = None
            if settings.labels is not None:
                labels = load_labels(as_source(settings.labels), study.genotypes, name=settings.label_name)
        files = {name: stem + SUFFIXES[settings.out_format] for name, stem in file_stems(names).items()}
        with open_workspace(out) as workspace:
            workspace.check_room(
                [*files.values(), CONFOUNDERS, *[REPORT][: settings.report]],
                scan_files(workspace.out) if workspace.out else [],
            )
            if saved:
                fitted, places = saved, place_samples(saved, study.genotypes)
            else:
                fitted, places = fit_model(study, tables, given, workspace, is_scan=True)
            confounders = fitted.confounders
            if labels is not None:
                confounders["label"] = np.where(places >= 0, labels[places], "")
            return _test(
                study,
                fitted,
                places,
                {name: files[name] for name in names if name in fitted.traits},
                confounders,
                workspace,
            )


def _saved_traits(model: Model, options: Options) -> list[str]:
    refuse_settled(options, model, SAMPLES, CONFOUNDER, TRAITS, allowed=("pheno_name", "seed"))
    names = names_in(options.pheno_name) or model.traits
    for name in names:
        if name not in model.traits:
            raise InputError(f"the model {model.folder} has no trait {name}; it has {', '.join(model.traits[:20])}")
    return names


def _testing(study: Study, model: Model, places: np.ndarray) -> Testing:
    genotypes, options, present = study.genotypes, study.options, places >= 0
    # The tests work in the file's order of samples, unless few of them are wanted.
    if 2 * present.sum() < genotypes.n_samples:
        genotypes, places = genotypes.select_samples(places[present]), np.where(present, np.cumsum(present) - 1, -1)
    sex = genotypes.samples["sex"].to_numpy().copy()
    sex[places[present]] = np.where(sex[places[present]], sex[places[present]], model.cohort.sex[present])
    thresholds = Thresholds(options.mac, options.maf, options.geno, options.min_info)
    return Testing(
        genotypes, np.flatnonzero(study.selection.selected), study.kinds, model, places, sex, thresholds, study.runtime
    )


def _test(
    study: Study,
    model: Model,
    places: np.ndarray,
    files: dict[str, str],
    confounders: pd.DataFrame,
    workspace: Workspace,
) -> Scan:
    testing, out, journal = _testing(study, model, places), workspace.out, study.journal
    key = digest(
        study.fingerprint,
        model.record["model_id"],
        testing.rows,
        testing.kinds,
        places,
        testing.sex,
        testing.thresholds,
        files,
    )
    folder = workspace.stage_folder("tests", key)
    summaries = {
        name: recall(folder / f"{file}.json") if (folder / file).exists() else None for name, file in files.items()
    }
    frames, skipped = {}, dict(model.record["skipped_traits"])
    with journal.stage("tests"):
        variants = study.genotypes.variants
        writer = ResultWriter(variants if study.selection.selected.all() else variants.iloc[testing.rows])
        for name, statistics in run_tests(testing, [name for name in files if summaries[name] is None]):
            if isinstance(statistics, Exception):
                skipped[name] = str(statistics)
                log.warning("Skipped trait %s: %s", name, statistics)
                continue
            summaries[name] = summarise(statistics)
            if out is None:
                frames[name] = writer.frame(statistics)
            else:
                writer.write(folder / files[name], statistics)
                remember(folder / f"{files[name]}.json", summaries[name])
    record = _run_record(
        study, model, {name: {"file": files[name], **found} for name, found in summaries.items() if found}, skipped
    )
    if out is None:
        return Scan({name: frames[name] for name in record["traits"]}, confounders, record)
    publish_scan(workspace, out, folder, record, confounders)
    if study.options.report:
        from gwas_mcei.results.page import report

        report(out, genotypes=study.genotypes)
    log.info("Results are in %s", out)
    return Scan(ResultFiles({name: out / files[name] for name in record["traits"]}), confounders, record)


def _run_record(study: Study, model: Model, results: dict[str, Record], skipped: dict[str, str]) -> Record:
    if not results:
        raise InputError(
            "no trait can be tested: " + "; ".join(f"{name}: {why}" for name, why in list(skipped.items())[:3])
        )
    traits = {}
    for name, result in results.items():
        fitted = {
            key: value
            for key, value in model.record["traits"][name].items()
            if key not in ("kinship_file", "digest", "columns")
        }
        traits[name] = fitted | result
        counts = ", ".join(f"{number:,} {status}" for status, number in result["status_counts"].items())
        log.info("%s: n = %s, lambda GC %.3f; %s", name, f"{fitted['n']:,}", result["lambda_gc"] or np.nan, counts)
        if "ok" not in result["status_counts"]:
            log.warning("%s: no variant could be tested (%s)", name, counts)
    record = study.record("scan")
    record["options"] |= {
        name: model.record["options"][name] for name in study.options.record(SAMPLES, CONFOUNDER, TRAITS)
    }
    record["inputs"] |= {name: model.record["inputs"][name] for name in ("pheno", "covar", "kinship", "keep", "remove")}
    panel_counts = {name: number for name, number in model.record["variants"].items() if name.startswith("model")}
    return (
        record
        | {name: model.record[name] for name in ("model_id", "samples", "confounder")}
        | {
            "variants": study.selection.counts | panel_counts,
            "traits": traits,
            "skipped_traits": skipped,
            "warnings": list(dict.fromkeys([*model.record["warnings"], *record["warnings"]])),
        }
    )
