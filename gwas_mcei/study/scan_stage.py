"""From a model to a finished scan: testing, publishing, and the run's record."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.association.base import Test
from gwas_mcei.association.codings import ADDITIVE
from gwas_mcei.association.dominance import GENOTYPIC
from gwas_mcei.association.score import Thresholds
from gwas_mcei.association.variants import VariantTest
from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record, save_record
from gwas_mcei.files.row_spool import RowSpool
from gwas_mcei.genotypes.chromosomes import canonical
from gwas_mcei.results.cis import FDR, discoveries, write_cis_table
from gwas_mcei.results.files import write_table
from gwas_mcei.results.folder import CONFOUNDERS, RUN_RECORD
from gwas_mcei.results.privacy import shareable
from gwas_mcei.results.scan import ResultFiles, Scan
from gwas_mcei.results.tally import Hits, stretches
from gwas_mcei.results.writer import every_row
from gwas_mcei.study.cis_stage import CisScan
from gwas_mcei.study.keeper import Jobs, Keeper
from gwas_mcei.study.methods import METHODS
from gwas_mcei.study.records import RunRecord, RunTrait, Tested, TraitFit, stored
from gwas_mcei.study.runner import Runner
from gwas_mcei.study.windows import Windows
from gwas_mcei.study.workspace import Workspace, recall, remember

log = logging.getLogger(__name__)

JOBS_PER_THREAD = 8


def scan_model(
    runner: Runner, files: dict[str, str], confounders: pd.DataFrame, workspace: Workspace, windows: Windows | None
) -> tuple[Scan, dict[str, Hits]]:
    """Test the traits that `files` names, and publish the results if the workspace has an output folder.

    Return the scan, and the hits that are at hand for its report.
    """
    study, output = runner.study, workspace.output
    options, variants = study.options, study.genotypes.variants
    rows = windows.covered() if windows else np.flatnonzero(study.selection.selected)
    thresholds = Thresholds(options.mac, options.maf, options.geno, options.min_info)
    if options.coding != ADDITIVE and study.genotypes.ploidy != 2:
        raise InputError(
            f"--coding {options.coding} is for two copies, and these genotypes have {study.genotypes.ploidy}"
        )
    if (n_exposures := len(runner.model.record.exposures)) and options.coding == GENOTYPIC:
        raise InputError("the model was fitted for an interaction, and --coding genotypic takes one without")
    multiallelic = variants["multiallelic"].to_numpy()[rows]
    test = VariantTest(runner.source, rows, multiallelic, thresholds, options.coding, n_exposures)
    places = windows and (options.cis_window, options.seed, windows.loci)
    folder = workspace.stage_folder("tests", runner.key(test, files, options.max_p, places))
    keeper, units = Keeper(runner, rows, files, folder if output else None), np.arange(len(rows))
    share = study.runtime.pool.submit(runner.independent_share, rows)  # A core is idle while the tests are prepared.
    if windows:
        if not METHODS[runner.model.method].corrected and not runner.model.record.options.get("inverse_normal"):
            log.warning(
                "--method %s takes the noise as normal, so skewed traits give false cis effects; "
                "give --inverse-normal, or use the default method",
                runner.model.method,
            )
        record = run_jobs(runner, CisScan(runner, test, windows, keeper).jobs, files, folder, command="scan")
        wanted = {canonical(locus.chromosome) for locus in windows.loci.values()}
        record["model_chromosomes"] = [name for name in record["model_chromosomes"] if name in wanted]
        log.info("%d of %d traits have a cis effect at a false discovery rate of %g", *discoveries(record), FDR)
    else:
        record = run_test(
            runner, test, files, folder, lambda name, spool: keeper.keep(name, every_row(spool, units)), command="scan"
        )
    record["independent_share"] = share.result()
    if options.genes is not None:
        record["inputs"]["genes"] = str(Path(options.genes).expanduser().absolute())
    if options.max_p or windows:
        record["stretches"] = stretches(variants.iloc[rows])
    files = {name: files[name] for name in record["traits"]}
    if output is None:
        return Scan({name: keeper.frames[name] for name in files}, confounders, record), {}
    write_table(confounders, folder / CONFOUNDERS)
    save_record(record, folder / RUN_RECORD)
    names = [*files.values(), *write_cis_table(record, folder), CONFOUNDERS, RUN_RECORD]
    checksums = output.publish(folder, names, checksums=keeper.checksums)
    paths = {name: output.folder / file for name, file in files.items()}
    results = ResultFiles(paths, {Path(file).name: checksums[file] for file in files.values()})
    return Scan(results, confounders, record, output.folder), keeper.hits


def run_test(
    runner: Runner,
    test: Test,
    files: dict[str, str],
    folder: Path,
    keep: Callable[[str, RowSpool], Tested],
    *,
    command: str,
) -> Record:
    """Test the traits whose files `folder` lacks, have `keep` write each one there, and return the run's record."""

    def finish(name: str, spool: RowSpool | Exception) -> Tested | Exception:
        if isinstance(spool, Exception):
            return spool
        tested = keep(name, spool)
        spool.path.unlink()
        return tested

    def jobs(names: list[str]) -> Jobs:
        return ((name, partial(finish, name, spool)) for name, spool in runner.run(test, names, folder))

    return run_jobs(runner, jobs, files, folder, command=command)


def run_jobs(
    runner: Runner, jobs: Callable[[list[str]], Jobs], files: dict[str, str], folder: Path, *, command: str
) -> Record:
    """Run the jobs that write the files which `folder` lacks, a few at a time, and return the run's record."""
    tested = {name: recall(folder / f"{file}.json", Tested) for name, file in files.items() if (folder / file).exists()}
    skipped, runtime, pending = dict(runner.model.record.skipped_traits), runner.runtime, deque[Future[None]]()

    def finish(name: str, job: Callable[[], Tested | Exception]) -> None:
        tested[name] = found = job()
        if not isinstance(found, Exception):
            remember(folder / f"{files[name]}.json", found)

    with runner.study.journal.stage("tests"):
        try:
            for name, job in jobs([name for name in files if not tested.get(name)]):
                pending.append(runtime.pool.submit(finish, name, job))
                while len(pending) > JOBS_PER_THREAD * runtime.threads:
                    pending.popleft().result()
            while pending:
                pending.popleft().result()
        finally:  # Nothing may write in the folder once the run has let go of it.
            wait([job for job in pending if not job.cancel()])
    for name in files:
        if isinstance(tested[name], Exception):
            skipped[name] = str(tested.pop(name))
            log.warning("Skipped trait %s: %s", name, skipped[name])
    if not tested:
        raise InputError(
            "no trait can be tested: " + "; ".join(f"{name}: {why}" for name, why in [*skipped.items()][:3])
        )
    in_order = {name: tested[name] for name in files if name in tested}
    return shareable(stored(_run_record(runner, command, in_order, skipped)))


def _run_record(runner: Runner, command: str, tested: dict[str, Tested], skipped: dict[str, str]) -> RunRecord:
    study, fitted, traits = runner.study, runner.model.record, {}
    for name, found in tested.items():
        fit = {field.name: getattr(fitted.traits[name], field.name) for field in fields(TraitFit)}
        traits[name] = RunTrait(**fit | vars(found))
        counts = ", ".join(f"{number:,} {status}" for status, number in found.status_counts.items())
        log.info("%s: n = %d, lambda GC %.3f; %s", name, traits[name].n, found.lambda_gc or np.nan, counts)
        if "ok" not in found.status_counts:
            log.warning("%s: no variant could be tested (%s)", name, counts)
    return RunRecord(
        **vars(runner.provenance(command)),
        model_id=fitted.model_id,
        samples=fitted.samples,
        variants=study.selection.counts | {key: n for key, n in fitted.variants.items() if key.startswith("model")},
        confounder=fitted.confounder,
        model_chromosomes=list(runner.model.groups.of_chromosome) if fitted.chromosomes is None else fitted.chromosomes,
        traits=traits,
        skipped_traits=skipped,
        exposures=fitted.exposures,
    )
