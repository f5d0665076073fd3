"""JSON records that carry their format's version."""

import json
from pathlib import Path
from typing import Any

from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged

FORMAT_VERSION = 1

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
