"""Knowing a run's inputs by their content, and not by their names."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from gwas_mcei.files.checksums import checksum, digest
from gwas_mcei.genotypes.formats.registry import files_in
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.study.options import Options

# The options that name a file, or hold what a file would.
DATA_OPTIONS = [option.name for option in fields(Options) if option.metadata.get("metavar") == "FILE"]
MOST_BYTES_READ, PROBED_VARIANTS = 64 << 20, 8


def input_files(options: Options) -> list[Path]:
    """Return the files that the options name."""
    return [file for name in DATA_OPTIONS for file in _files(name, getattr(options, name))]


def content_digest(options: Options, name: str) -> str | None:
    """Return a digest of what a data option holds, or None if it is unset or, like a pipe, cannot be read twice."""
    value = getattr(options, name)
    if value is None or isinstance(value, str | os.PathLike):
        return digest(*map(checksum, files)) if (files := _files(name, value)) else None
    if isinstance(value, pd.DataFrame):
        kinds = [isinstance(kind, pd.CategoricalDtype) for kind in value.dtypes]
        return digest(kinds, value.to_csv(index=not isinstance(value.index, pd.RangeIndex)))
    return digest(sorted(map(str, value)))


def _files(name: str, value: Any) -> list[Path]:
    if not isinstance(value, str | os.PathLike):
        return []
    path = Path(value).expanduser()
    files = [path]
    if name == "kinship" and path.parent.is_dir():  # It may be named by its prefix, and have its IDs in another file.
        stem = path.name.partition(".grm")[0].partition(".rel")[0]
        starts = tuple(f"{stem}.{kind}" for kind in ("grm", "rel", "sXX", "cXX"))
        files += [file for file in path.parent.iterdir() if file.name.startswith(starts)]
    return sorted({file for file in files if file.is_file()})


def genotype_fingerprint(genotypes: Genotypes) -> str:
    """Return a digest that changes whenever the genotypes do, without a pass over large files."""
    files = [file for path in genotypes.files for file in files_in(path) or [path]]
    states, unread = [], MOST_BYTES_READ
    for file in files:
        status = file.stat()
        if status.st_size <= unread:
            unread -= status.st_size
            states.append(checksum(file))
        else:  # An edit cannot set the time of the last change back, as it can that of the last write.
            states.append(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    # The same files can be opened with other samples, or with the other allele counted.
    rows = np.linspace(0, genotypes.n_variants - 1, PROBED_VARIANTS).astype(int)
    samples = [column.tolist() for _, column in genotypes.samples.items()]
    reading = samples, genotypes.variants.iloc[rows].to_csv(), genotypes.dense(rows)
    return digest(states, *reading) if states else uuid4().hex
