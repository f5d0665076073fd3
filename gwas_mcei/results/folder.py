"""A scan's folder: the files that belong to it, and the record that marks it as finished."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import PRIVATE, PRIVATE_WORK, Product
from gwas_mcei.files.records import Record as Record
from gwas_mcei.files.records import load_record as load_record
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.results.files import SUFFIXES, file_stems
from gwas_mcei.results.privacy import shareable

RUN_RECORD = "run.json"
CONFOUNDERS = f"{PRIVATE}/confounders.tsv"
REPORT = "report.html"
LD_RECORD = "leads/clumped.json"
OVERVIEW, CIS_TABLE = "summary/traits.tsv", "summary/cis.tsv"
LEADS_TABLE, SIGNALS_TABLE = "summary/leads.tsv", "summary/signals.tsv"
# For the kinds of trait whose effects are logarithms, the name of what they are logarithms of.
RATIOS = {"binary": "odds_ratio", "survival": "hazard_ratio"}
OVERVIEW_FIGURES = ("leads", "loci", "inflation", "heritability", "windows", "distances")
DATASET = "dataset"
_EARLIER_CONFOUNDERS = "confounders.tsv"  # Where release 0.1.0 put it.
_RESULT_SUFFIX = r"\.(tsv|tsv\.gz|parquet)"


def load_run(folder: Path) -> Record:
    """Return the record of a finished scan."""
    if not (folder / RUN_RECORD).is_file():
        raise InputError(f"{folder}: not a finished scan, since it has no {RUN_RECORD}; run gwas-mcei scan to its end")
    run = load_record(folder / RUN_RECORD)
    files = [trait.get("file") for trait in run.get("traits", {}).values()]
    if not files or not all(name and Path(name).name == name.removeprefix(f"{DATASET}/") for name in files):
        raise InputError(f"{folder / RUN_RECORD}: not the record of a scan, since it lists no result files")
    return shareable(run)


def is_cis(run: Record) -> bool:
    return run.get("options", {}).get("cis_window") is not None


def trait_files(names: Sequence[str], out_format: str) -> dict[str, str]:
    """Return each trait's result file within the folder."""
    stems = file_stems(names)
    if out_format != DATASET:
        return {name: stem + SUFFIXES[out_format] for name, stem in stems.items()}
    # Readers of data sets skip the files whose names start with an underscore.
    return {name: f"{DATASET}/{'+' * stem.startswith('_')}{stem}.parquet" for name, stem in stems.items()}


def dataset_counts(traits: Iterable[Record]) -> list[str]:
    """Return the columns of counts that some of these traits have, which every part of their data set must have."""
    families = (FAMILIES[name] for name in sorted({trait["type"] for trait in traits}))
    return list(dict.fromkeys(name for family in families for name in family.tallies(np.empty(0))))


def trait_stem(file: str) -> str:
    """Return the name of a trait's result file, less the suffix of its format."""
    return re.sub(f"{_RESULT_SUFFIX}$", "", Path(file).name)


def find_confounders(folder: Path) -> Path | None:
    """Return the table of a scan's samples, which a folder that was shared does not have."""
    return next((folder / name for name in (CONFOUNDERS, _EARLIER_CONFOUNDERS) if (folder / name).is_file()), None)


def report_files(files: Iterable[str], *figure_formats: str) -> list[str]:
    """Return the files of a report of these result files, but for those of regions, signals and interactions."""
    names, figures = (
        [REPORT, LD_RECORD, OVERVIEW, LEADS_TABLE],
        ["confounder", "alpha", "bound", "variance", *OVERVIEW_FIGURES],
    )
    for stem in map(trait_stem, files):
        names.append(f"leads/{stem}.tsv")
        figures += [f"manhattan-{stem}", f"qq-{stem}"]
    return names + [f"figures/{figure}.{ending}" for figure in figures for ending in figure_formats]


def _recorded_files(folder: Path) -> list[str]:
    traits, page = load_run(folder)["traits"].values(), folder / REPORT
    names = [trait["file"] for trait in traits] + [RUN_RECORD, CONFOUNDERS, _EARLIER_CONFOUNDERS]
    if page.is_file() and b"Drawn by gwas-mcei" in page.read_bytes():
        names += report_files((trait["file"] for trait in traits), "png", "pdf", "svg")
    return names


# Release 0.1.0, which wrote no manifest, showed single people in its record, page and pictures.
SCAN = Product(
    RUN_RECORD,
    _recorded_files,
    results=f"({DATASET}/)?[^/]+{_RESULT_SUFFIX}",
    unlisted_private=True,
    work=PRIVATE_WORK,
)


def check_rows(path: Path, found: int, run: Record, trait: str | None) -> None:
    """Refuse a result file that has not as many rows as its scan wrote. A cut at a line's end shows in no other way."""
    if not run:
        return
    if (expected := run["traits"][trait].get("rows")) is None:
        expected = run["variants"]["selected"]
    if found != expected:
        raise InputError(f"{path}: has {found:,} rows, but its scan wrote {expected:,}; copy it or run the scan again")


def check_every_row(path: Path, run: Record, purpose: str) -> None:
    """Refuse the results of a scan that wrote only its stronger rows, or tested only windows."""
    if is_cis(run):
        raise InputError(f"{path}: has only one window, but {purpose} needs the genome; scan without --cis-window")
    if max_p := run.get("options", {}).get("max_p"):
        raise InputError(
            f"{path}: has only the rows with p up to {max_p:g}, but {purpose} needs them all; "
            "scan this trait without --max-p"
        )


def effect_caveat(run: Record) -> str | None:
    """Return what a reader must be told if a scan's `beta` is not the effect of each copy of an allele."""
    coding = run.get("options", {}).get("coding") or "additive"
    if coding == "genotypic":
        return "the p-values are of --coding genotypic, which tests the additive effect and dominance together"
    return None if coding == "additive" else f"the effects are of --coding {coding}, and not per copy of the allele"


def find_results(path: Path, trait: str | None = None) -> Path:
    """Return a result file, given itself or its scan's folder."""
    if not path.is_dir():
        return path
    run = load_run(path)
    return path / run["traits"][choose_trait(run, trait, path)]["file"]


def choose_trait(run: Record, trait: str | None, scan: object) -> str:
    """Return the named trait of a scan, or its only one."""
    traits = list(run["traits"])
    if trait is None and len(traits) == 1:
        return traits[0]
    if trait is None or trait not in traits:
        raise InputError(f"{scan}: choose one of its traits with --trait: {', '.join(traits[:20])}")
    return trait


def describe_results(path: Path) -> tuple[Record, str | None]:
    """Return the record of the scan that wrote a file and the file's trait, or nothing if the file stands alone."""
    folder = path.parent
    if folder.absolute().name == DATASET and not (folder / RUN_RECORD).is_file():
        folder = folder.absolute().parent
    if (folder / RUN_RECORD).is_file():
        try:
            run = load_run(folder)
        except InputError:  # Other programs also write a run.json.
            return {}, None
        for name, trait in run["traits"].items():
            if trait["file"] == (path.name if folder == path.parent else f"{DATASET}/{path.name}"):
                return run, name
    return {}, None
