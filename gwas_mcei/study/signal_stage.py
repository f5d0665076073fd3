"""`signals`: from the inputs of a scan to each trait's independent signals and their credible sets."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.association.score import Thresholds
from gwas_mcei.association.variants import VariantTest
from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record, save_record
from gwas_mcei.findings.search import SignalSearch
from gwas_mcei.findings.signals import Rules
from gwas_mcei.genotypes.chromosomes import chromosome_codes
from gwas_mcei.genotypes.formats import GenotypeSource
from gwas_mcei.results.files import file_stems
from gwas_mcei.results.privacy import shareable
from gwas_mcei.results.scan import ResultFiles
from gwas_mcei.results.signals import (
    SIGNALS,
    SIGNALS_FOLDER,
    SIGNALS_RECORD,
    Signals,
    read_signals,
    signal_table,
    write_signals,
)
from gwas_mcei.results.thresholds import ALPHA, EFFECTIVE, FDR, read_threshold
from gwas_mcei.study.api import with_changes
from gwas_mcei.study.fingerprints import input_files
from gwas_mcei.study.fit_stage import ChosenTraits
from gwas_mcei.study.model.saved import Model, load_model
from gwas_mcei.study.options import Options, PathLike
from gwas_mcei.study.records import stored
from gwas_mcei.study.run import open_study
from gwas_mcei.study.runner import Runner
from gwas_mcei.study.signal_options import SignalOptions
from gwas_mcei.study.windows import Windows
from gwas_mcei.study.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

CHROMOSOME_SPACING = 1 << 40
MOST_TRAITS_LOGGED = 100


def signals(
    genotypes: GenotypeSource,
    options: Options | None = None,
    *,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    **changes: Any,
) -> Signals:
    """Find each trait's independent signals, and the credible set of each.

    The arguments are those of `scan`, and any field of `SignalOptions` can be given as a keyword. With `out`, files are
    written in that folder's signals/, beside any scan.
    """
    own = with_changes(SignalOptions(**vars(options or Options()) | changes), {})
    assert isinstance(own, SignalOptions)
    if read_threshold(own.threshold) == FDR:
        raise InputError("--threshold fdr needs a whole scan's p-values; give the p-value that its report names")
    given = None if model is None else load_model(model)
    if given and given.record.exposures and own.pheno is None:
        raise InputError(f"the model {given.folder} was fitted for an interaction; signals takes one fitted without")
    with open_workspace(out, SIGNALS, input_files(own)) as workspace, open_study(genotypes, own, given) as study:
        with study.reading_tables():
            chosen, windows = ChosenTraits.of(study, given), None
            files = {name: f"{SIGNALS_FOLDER}/{stem}.tsv" for name, stem in file_stems(chosen.names).items()}
            if own.cis_window is not None:
                windows = Windows.of(study, chosen.loci, own.cis_window)
                chosen = chosen.among(windows.spans)
            if workspace.output:
                workspace.output.check_room([*map(files.__getitem__, chosen.names), SIGNALS_RECORD])
        fitted, places = chosen.model(study, given, workspace)
        files = {name: files[name] for name in chosen.names if name in fitted.record.traits}
        finished = _fine_map(Runner.of(study, fitted, places), own, files, windows, workspace)
        if workspace.output:
            log.info("Results are in %s", Path(str(out), SIGNALS_FOLDER))
        return finished


def _fine_map(
    runner: Runner, options: SignalOptions, files: dict[str, str], windows: Windows | None, workspace: Workspace
) -> Signals:
    variants, output = runner.study.genotypes.variants, workspace.output
    rows = windows.covered() if windows else np.flatnonzero(runner.study.selection.selected)
    rows = rows[~variants["multiallelic"].to_numpy()[rows]]
    search, units = _search(runner, options, rows, windows)
    folder = workspace.stage_folder("tests", runner.key(search, files))
    traits, skipped, frames = {}, dict(runner.model.record.skipped_traits), {}
    with runner.study.journal.stage("signals"):
        for name, found in _found(runner, search, list(files), units, folder):
            if isinstance(found, Exception):
                skipped[name] = str(found)
                log.warning("Skipped trait %s: %s", name, found)
                continue
            table = signal_table(found[found["purity"] >= options.min_purity], variants)
            entry, n_signals = runner.model.record.traits[name], table["signal"].nunique()
            traits[name] = {"file": files[name], "type": entry.type, "n": entry.n, "signals": n_signals}
            traits[name]["diffuse"] = len(np.unique(found["lead"])) - n_signals
            if output:
                write_signals(folder / files[name], table)
            else:
                frames[name] = table
    if not traits:
        raise InputError("no trait can be tested: " + "; ".join(map(": ".join, [*skipped.items()][:3])))
    traits = {name: traits[name] for name in files if name in traits}
    _describe(traits, search.rules.threshold)
    record = _record(runner, search.rules, traits, skipped)
    if output is None:
        return Signals({name: frames[name] for name in traits}, record)
    save_record(record, folder / SIGNALS_RECORD)
    checksums = output.publish(folder, [*map(files.__getitem__, traits), SIGNALS_RECORD])
    paths = {name: output.folder / files[name] for name in traits}
    by_name = {Path(file).name: known for file, known in checksums.items()}
    return Signals(ResultFiles(paths, by_name, read_signals), record, output.folder)


def _search(
    runner: Runner, options: SignalOptions, rows: np.ndarray, windows: Windows | None
) -> tuple[SignalSearch, dict[str, np.ndarray]]:
    """Return the search of some rows, and each trait's units if it has a window of its own."""
    if not len(rows):
        raise InputError("every selected variant is multiallelic")
    variants, groups = runner.study.genotypes.variants, runner.model.groups
    multiallelic = variants["multiallelic"].to_numpy()
    chromosomes, left_out = chromosome_codes(variants)[0][rows].astype(np.int64), groups.assign(variants)[rows]
    # A unit is a left-out group, or else a chromosome, and of one kind.
    parts = np.where(left_out < len(groups.names), left_out, len(groups.names) + chromosomes)
    parts = parts * (1 + int(runner.study.kinds.max())) + runner.study.kinds[rows]

    def divided(chosen: np.ndarray) -> list[np.ndarray]:
        return [chosen[own] for own in pd.Series(chosen).groupby(parts[chosen]).indices.values()]

    members, units = [] if windows else divided(np.arange(len(rows))), dict[str, np.ndarray]()
    for name, window in ((name, windows.rows(name)) for name in windows.spans) if windows else ():
        own = divided(np.searchsorted(rows, window[~multiallelic[window]]))
        units[name] = len(members) + np.arange(len(own))
        members += own
    threshold = _threshold(runner, options, rows)
    reach = round(1000 * options.window_kb)
    rules = Rules(threshold, max(threshold, options.secondary_threshold), options.coverage, reach)
    filters = Thresholds(options.mac, options.maf, options.geno, options.min_info)
    test = VariantTest(runner.source, rows, np.zeros(len(rows), bool), filters)
    places = CHROMOSOME_SPACING * chromosomes + variants["position"].to_numpy()[rows]
    return SignalSearch(test, members, places, rules, runner.runtime), units


def _threshold(runner: Runner, options: SignalOptions, rows: np.ndarray) -> float:
    if not isinstance(threshold := read_threshold(options.threshold), str):
        return threshold
    share = runner.independent_share(rows) if threshold == EFFECTIVE else None
    return ALPHA / max(len(rows) * (share or 1), 1)


def _found(
    runner: Runner, search: SignalSearch, names: list[str], units: dict[str, np.ndarray], folder: Path
) -> Iterator[tuple[str, np.ndarray | Exception]]:
    """Yield each trait's rows or its fault. The spools are small, and stay for a rerun."""
    if not units:
        for name, spool in runner.run(search, names, folder):
            yield name, spool if isinstance(spool, Exception) else spool[0 : len(search.members)]
    else:
        for name, found in runner.run_apart(search, names, units.__getitem__):
            yield name, found if isinstance(found, Exception) else found[1]


def _describe(traits: dict[str, Record], threshold: float) -> None:
    for name, trait in traits.items() if len(traits) <= MOST_TRAITS_LOGGED else ():
        diffuse = f", and {trait['diffuse']} more whose credible sets fail --min-purity" * bool(trait["diffuse"])
        log.info("%s: %d signal%s%s", name, trait["signals"], "s" * (trait["signals"] != 1), diffuse)
    found = sum(trait["signals"] + trait["diffuse"] > 0 for trait in traits.values())
    log.info("%d of %d traits have a signal where a variant reaches p = %.2g", found, len(traits), threshold)


def _record(runner: Runner, rules: Rules, traits: dict[str, Record], skipped: dict[str, str]) -> Record:
    provenance, fitted = runner.provenance("signals"), runner.model.record
    found = {"model_id": fitted.model_id, "threshold": rules.threshold, "traits": traits, "skipped_traits": skipped}
    return shareable(stored(provenance) | found)
