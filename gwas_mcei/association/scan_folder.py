"""The files of a scan: each trait's results as it finishes, then all of them into the output folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.association.workspace import Workspace
from gwas_mcei.results.files import STATUSES, Statistics, read_results, write_table
from gwas_mcei.results.folder import CONFOUNDERS, RUN_RECORD, Record, scan_files, set_aside
from gwas_mcei.results.inflation import lambda_gc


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


def summarise(statistics: Statistics) -> Record:
    """Return what run.json says about one trait's results."""
    counts, inflation = np.bincount(statistics.status, minlength=len(STATUSES)), lambda_gc(statistics.neg_log_10_p)
    return {
        "lambda_gc": inflation if np.isfinite(inflation) else None,
        "status_counts": {status: int(number) for status, number in zip(STATUSES, counts, strict=True) if number},
    }


def publish_scan(workspace: Workspace, out: Path, folder: Path, record: Record, confounders: pd.DataFrame) -> None:
    """Replace any earlier scan in `out`. One with results that this scan does not replace is moved, not lost."""
    write_table(confounders, folder / CONFOUNDERS)
    names = [*(trait["file"] for trait in record["traits"].values()), CONFOUNDERS]
    set_aside(out, names)
    workspace.publish(folder, names, scan_files(out), record, RUN_RECORD)
