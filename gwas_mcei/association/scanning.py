"""From a model to a finished scan: testing, keeping each trait's results as it finishes, and the run's record."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.association.model import Model, digest
from gwas_mcei.association.options import CONFOUNDER, SAMPLES, TRAITS
from gwas_mcei.association.score import Thresholds
from gwas_mcei.association.steps import Study
from gwas_mcei.association.testing import Testing, run_tests
from gwas_mcei.association.workspace import Workspace, recall, remember
from gwas_mcei.errors import InputError
from gwas_mcei.results.files import STATUSES, ResultWriter, Statistics, read_results, write_table
from gwas_mcei.results.folder import CONFOUNDERS, RUN_RECORD, Record, scan_files, set_aside
from gwas_mcei.results.inflation import lambda_gc

log = logging.getLogger(__name__)

_MODEL_ONLY = ("kinship_file", "digest", "columns")


@dataclass(frozen=True, eq=False)
class Scan:
    """A finished scan: a table for each trait, each sample's z, and the contents of run.json."""

    results: Mapping[str, pd.DataFrame]
    confounders: pd.DataFrame
    run: Record


@dataclass(frozen=True)
class ResultFiles(Mapping[str, pd.DataFrame]):
    """Each trait's results, read from its file when asked for."""

    paths: dict[str, Path]

    def __getitem__(self, trait: str) -> pd.DataFrame:
        return read_results(self.paths[trait])

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def scan_model(
    study: Study,
    model: Model,
    places: np.ndarray,
    files: dict[str, str],
    confounders: pd.DataFrame,
    workspace: Workspace,
) -> Scan:
    """Test the traits that `files` names, and publish the results if the workspace has an output folder."""
    testing, out = _testing(study, model, places), workspace.out
    inputs = testing.rows, testing.kinds, places, testing.sex, testing.thresholds
    folder = workspace.stage_folder("tests", digest(study.fingerprint, model.record["model_id"], files, *inputs))
    summaries = {name: recall(folder / f"{file}.json") for name, file in files.items() if (folder / file).exists()}
    frames, skipped = {}, dict(model.record["skipped_traits"])
    with study.journal.stage("tests"):
        variants = study.genotypes.variants
        writer = ResultWriter(variants if study.selection.selected.all() else variants.iloc[testing.rows])
        for name, statistics in run_tests(testing, [name for name in files if not summaries.get(name)]):
            if isinstance(statistics, Exception):
                skipped[name] = str(statistics)
                log.warning("Skipped trait %s: %s", name, statistics)
                continue
            summaries[name] = {"file": files[name], **_summarise(statistics)}
            if out is None:
                frames[name] = writer.frame(statistics)
            else:
                writer.write(folder / files[name], statistics)
                remember(folder / f"{files[name]}.json", summaries[name])
    files = {name: file for name, file in files.items() if summaries.get(name)}
    if not files:
        raise InputError(
            "no trait can be tested: " + "; ".join(f"{name}: {why}" for name, why in [*skipped.items()][:3])
        )
    record = _run_record(study, model, {name: summaries[name] for name in files}) | {"skipped_traits": skipped}
    if out is None:
        return Scan({name: frames[name] for name in files}, confounders, record)
    write_table(confounders, folder / CONFOUNDERS)
    publish_scan(workspace, out, folder, [*files.values(), CONFOUNDERS], record)
    return Scan(ResultFiles({name: out / file for name, file in files.items()}), confounders, record)


def publish_scan(workspace: Workspace, out: Path, folder: Path, names: list[str], record: Record) -> None:
    """Replace any earlier scan in `out`. One with results that this scan does not replace is moved, not lost."""
    set_aside(out, names)
    workspace.publish(folder, names, scan_files(out), record, RUN_RECORD)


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


def _summarise(statistics: Statistics) -> Record:
    counts, inflation = np.bincount(statistics.status, minlength=len(STATUSES)), lambda_gc(statistics.neg_log_10_p)
    return {
        "lambda_gc": inflation if np.isfinite(inflation) else None,
        "status_counts": {status: int(number) for status, number in zip(STATUSES, counts, strict=True) if number},
    }


def _run_record(study: Study, model: Model, summaries: dict[str, Record]) -> Record:
    fitted, traits = model.record, {}
    for name, summary in summaries.items():
        traits[name] = {key: value for key, value in fitted["traits"][name].items() if key not in _MODEL_ONLY} | summary
        counts = ", ".join(f"{number:,} {status}" for status, number in summary["status_counts"].items())
        log.info("%s: n = %d, lambda GC %.3f; %s", name, traits[name]["n"], summary["lambda_gc"] or np.nan, counts)
        if "ok" not in summary["status_counts"]:
            log.warning("%s: no variant could be tested (%s)", name, counts)
    record = study.record("scan") | {name: fitted[name] for name in ("model_id", "samples", "confounder")}
    record["options"] |= {name: fitted["options"][name] for name in study.options.record(SAMPLES, CONFOUNDER, TRAITS)}
    record["inputs"] |= {name: fitted["inputs"][name] for name in ("pheno", "covar", "kinship", "keep", "remove")}
    record["warnings"] = list(dict.fromkeys([*fitted["warnings"], *record["warnings"]]))
    panel_counts = {name: number for name, number in fitted["variants"].items() if name.startswith("model")}
    return record | {"variants": study.selection.counts | panel_counts, "traits": traits}
