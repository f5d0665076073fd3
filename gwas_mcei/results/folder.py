"""Output folders, and the JSON record that marks one as finished."""

import json
import logging
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from gwas_mcei.atomic import STAGING_PREFIX, staged
from gwas_mcei.errors import InputError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RUN_RECORD = "run.json"
CONFOUNDERS = "confounders.tsv"
REPORT = "report.html"

Record = dict[str, Any]


def load_record(path: Path, *, newest: int = FORMAT_VERSION) -> Record:
    """Return a JSON record whose format has at most the `newest` version."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        newer = record["format_version"] > newest
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not written by gwas-mcei") from error
    if newer:
        raise InputError(f"{path}: has format version {record['format_version']}; upgrade gwas-mcei to read it")
    return record


def save_record(record: Record, path: Path) -> None:
    """Write a JSON record with its format's version."""
    with staged(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2) + "\n", encoding="utf-8")


def load_run(folder: Path) -> Record:
    """Return the record of a finished scan."""
    if not (folder / RUN_RECORD).is_file():
        raise InputError(f"{folder}: not a finished scan, since it has no {RUN_RECORD}; run gwas-mcei scan to its end")
    run = load_record(folder / RUN_RECORD)
    files = [trait.get("file") for trait in run.get("traits", {}).values()]
    if not files or not all(name and Path(name).name == name for name in files):
        raise InputError(f"{folder / RUN_RECORD}: not the record of a scan, since it lists no result files")
    return run


def trait_stem(trait: Record) -> str:
    """Return the name of a trait's result file, less the suffix of its format."""
    return re.sub(r"\.(tsv|tsv\.gz|parquet)$", "", trait["file"])


def scan_files(folder: Path) -> list[str]:
    """Return the names of the files that a finished scan and its report have put in a folder, if one has."""
    if not (folder / RUN_RECORD).exists():
        return []
    drawn = ("figures/manhattan-*", "figures/qq-*", "leads/*.tsv", "leads/clumped.json")
    names = [trait["file"] for trait in load_run(folder)["traits"].values()]
    names += [path.relative_to(folder).as_posix() for pattern in drawn for path in folder.glob(pattern)]
    return [*names, CONFOUNDERS, REPORT, RUN_RECORD]


def set_aside(folder: Path, replacements: Collection[str]) -> None:
    """Move a finished scan to earlier/N if it has results that are not among `replacements`, so that none is lost."""
    names = [name for name in scan_files(folder) if (folder / name).exists()]
    if not names or all(trait["file"] in replacements for trait in load_run(folder)["traits"].values()):
        return
    archive = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
    for name in names:
        os.renames(folder / name, archive / name)
    log.info("Moved the earlier scan of other traits to %s", archive)


def find_results(path: Path, trait: str | None = None) -> Path:
    """Return a result file, given itself or its scan's folder."""
    if not path.is_dir():
        return path
    traits = load_run(path)["traits"]
    if trait is None and len(traits) == 1:
        (trait,) = traits
    if trait not in traits:
        raise InputError(f"{path}: choose one of its traits with --trait: {', '.join(list(traits)[:20])}")
    return path / traits[trait]["file"]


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


@contextmanager
def publishing(out: Path, *, record: str, replaces: Collection[str]) -> Iterator[Path]:
    """Yield a folder to fill, then move its files into `out`, `record` last.

    Of the files already in `out`, those in `replaces` are removed and no other is touched.
    """
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=out if out.is_dir() else out.parent) as staging:
        yield Path(staging)
        names = [path.relative_to(staging).as_posix() for path in Path(staging).rglob("*") if path.is_file()]
        if foreign := [name for name in names if name not in replaces and (out / name).exists()]:
            raise InputError(f"{out / foreign[0]}: exists and was not written by this command; choose another --out")
        for name in sorted(replaces, key=lambda name: name != record):
            if (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
        for name in sorted(names, key=lambda name: name == record):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(Path(staging, name), out / name)
