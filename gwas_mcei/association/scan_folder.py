"""The files of a scan: each trait's results as it finishes, then all of them into the output folder."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.association.workspace import Workspace
from gwas_mcei.results.files import STATUSES, Statistics, read_results, write_table
from gwas_mcei.results.folder import CONFOUNDERS, REPORT, RUN_RECORD, Record, load_run
from gwas_mcei.results.inflation import lambda_gc

log = logging.getLogger(__name__)

_DRAWN = ("figures", "leads")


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


def earlier_files(out: Path | None) -> list[str]:
    """Return the names of the files that a finished scan has already put in the folder."""
    if out is None or not (out / RUN_RECORD).exists():
        return []
    return [*(trait["file"] for trait in load_run(out)["traits"].values()), CONFOUNDERS, REPORT]


def publish_scan(workspace: Workspace, out: Path, folder: Path, record: Record, confounders: pd.DataFrame) -> None:
    """Replace any earlier scan in `out`. One with results that this scan does not replace is moved, not lost."""
    write_table(confounders, folder / CONFOUNDERS)
    names, earlier = [*(trait["file"] for trait in record["traits"].values()), CONFOUNDERS], earlier_files(out)
    if any((out / name).exists() for name in {*earlier} - {*names, REPORT}):
        archive = next(path for number in count(1) if not (path := out / "earlier" / str(number)).exists())
        archive.mkdir(parents=True)
        shutil.copyfile(out / RUN_RECORD, archive / RUN_RECORD)
        for name in [*earlier, *_DRAWN]:
            with suppress(FileNotFoundError):
                os.replace(out / name, archive / name)
        log.info("Moved the earlier scan of other traits to %s", archive)
    elif earlier:
        patterns = ("figures/manhattan-*", "figures/qq-*", "leads/*.tsv", "leads/clumped.json")
        earlier += [path.relative_to(out).as_posix() for pattern in patterns for path in out.glob(pattern)]
    workspace.publish(folder, names, earlier, record, RUN_RECORD)
