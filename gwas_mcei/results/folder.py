"""A scan's folder: the files that belong to it, and the record that marks it as finished."""

import re
from collections.abc import Iterable
from pathlib import Path

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import PRIVATE, PRIVATE_WORK, Product
from gwas_mcei.files.records import Record as Record
from gwas_mcei.files.records import load_record as load_record
from gwas_mcei.results.privacy import shareable

RUN_RECORD = "run.json"
CONFOUNDERS = f"{PRIVATE}/confounders.tsv"
REPORT = "report.html"
LD_RECORD = "leads/clumped.json"
_EARLIER_CONFOUNDERS = "confounders.tsv"  # Where release 0.1.0 put it.
_RESULT_SUFFIX = r"\.(tsv|tsv\.gz|parquet)"


def load_run(folder: Path) -> Record:
    """Return the record of a finished scan."""
    if not (folder / RUN_RECORD).is_file():
        raise InputError(f"{folder}: not a finished scan, since it has no {RUN_RECORD}; run gwas-mcei scan to its end")
    run = load_record(folder / RUN_RECORD)
    files = [trait.get("file") for trait in run.get("traits", {}).values()]
    if not files or not all(name and Path(name).name == name for name in files):
        raise InputError(f"{folder / RUN_RECORD}: not the record of a scan, since it lists no result files")
    return shareable(run)


def trait_stem(trait: Record) -> str:
    """Return the name of a trait's result file, less the suffix of its format."""
    return re.sub(f"{_RESULT_SUFFIX}$", "", trait["file"])


def find_confounders(folder: Path) -> Path | None:
    """Return the table of a scan's samples, which a folder that was shared does not have."""
    return next((folder / name for name in (CONFOUNDERS, _EARLIER_CONFOUNDERS) if (folder / name).is_file()), None)


def report_files(stems: Iterable[str], *figure_formats: str) -> list[str]:
    """Return the name of every file that a report of these traits may have."""
    names, figures = [REPORT, LD_RECORD], ["confounder", "alpha", "bound", "variance"]
    for stem in stems:
        names.append(f"leads/{stem}.tsv")
        figures += [f"manhattan-{stem}", f"qq-{stem}"]
    return names + [f"figures/{figure}.{ending}" for figure in figures for ending in figure_formats]


def _recorded_files(folder: Path) -> list[str]:
    traits, page = load_run(folder)["traits"].values(), folder / REPORT
    names = [trait["file"] for trait in traits] + [RUN_RECORD, CONFOUNDERS, _EARLIER_CONFOUNDERS]
    if page.is_file() and b"Drawn by gwas-mcei" in page.read_bytes():
        names += report_files(map(trait_stem, traits), "png", "pdf", "svg")
    return names


# Release 0.1.0, which wrote no manifest, showed single people in its record, page and pictures.
SCAN = Product(
    RUN_RECORD,
    _recorded_files,
    results=f"[^/]+{_RESULT_SUFFIX}",
    unlisted_private=True,
    work=PRIVATE_WORK,
)


def check_rows(path: Path, found: int, run: Record) -> None:
    """Refuse a result file that has not as many rows as its scan wrote. A cut at a line's end shows in no other way."""
    if run and found != (expected := run["variants"]["selected"]):
        raise InputError(f"{path}: has {found:,} rows, but its scan wrote {expected:,}; copy it or run the scan again")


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
    if (path.parent / RUN_RECORD).is_file():
        try:
            run = load_run(path.parent)
        except InputError:  # Other programs also write a run.json.
            return {}, None
        for name, trait in run["traits"].items():
            if trait["file"] == path.name:
                return run, name
    return {}, None
