"""What is kept of a trait's rows as they pass on their way to a file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.association.statistics import STATUSES
from gwas_mcei.files.records import Record
from gwas_mcei.results.inflation import count_weaker, lambda_gc
from gwas_mcei.results.leads import SUGGESTIVE

# The report reads the file again for a trait that has more hits, so that many traits hold little memory.
MOST_HITS = 5000
# A row is strong enough for --max-p if any of these is, whatever its main effect.
_KEEPING_TESTS = ("interaction_neg_log_10_p_value", "joint_neg_log_10_p_value", "dominance_neg_log_10_p_value")


@dataclass(frozen=True, eq=False)
class Hits:
    """A trait's result rows that may be leads, its greatest -log10 p, and if known their `rows` in the genotypes."""

    table: pl.DataFrame
    strongest: float
    rows: np.ndarray | None = None


class Tally:
    """Counts every row, and with `max_p` lets only the stronger ones pass."""

    def __init__(self, max_p: float | None) -> None:
        self._least = None if max_p is None else -np.log10(max_p)
        self._statuses = np.zeros(len(STATUSES), int)
        self._logs: list[np.ndarray] = []
        self._weaker: list[np.ndarray] = []
        self._hits: list[np.ndarray] = []
        self._rows = 0
        self.strongest = np.nan

    def passing(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for rows in pieces:
            self._statuses += np.bincount(rows["status"], minlength=len(STATUSES))
            self._logs.append(logs := rows["neg_log_10_p_value"].copy())
            if self._least is not None:
                tests = [rows[name] for name in rows.dtype.names or () if name in _KEEPING_TESTS]
                passes = np.fmax.reduce([logs, *tests]) >= self._least
                self._weaker.append(logs[~passes & ~np.isnan(logs)])
                rows, logs = rows[passes], logs[passes]
            self._rows += len(rows)
            self.strongest = np.fmax.reduce(logs, initial=self.strongest)
            # A little more than the report wants, since it goes by the rounded figures.
            self._hits.append(rows[np.flatnonzero(logs > -np.log10(SUGGESTIVE) - 1e-3)[: MOST_HITS + 1]])
            yield rows

    @property
    def hits(self) -> np.ndarray | None:
        hits = np.concatenate(self._hits, dtype=self._hits[0].dtype)
        return hits if len(hits) <= MOST_HITS else None

    def summary(self) -> Record:
        """Return what run.json says of the rows that have passed."""
        logs = np.concatenate(self._logs)
        inflation = lambda_gc(logs)
        return {
            "lambda_gc": inflation if np.isfinite(inflation) else None,
            "status_counts": {name: int(n) for name, n in zip(STATUSES, self._statuses, strict=True) if n},
            "rows": self._rows,
            "weaker": None if self._least is None else count_weaker(np.concatenate(self._weaker)),
        }


def stretches(variants: pd.DataFrame) -> Record:
    """Return the first and last position on each chromosome, for a scan whose files do not show them."""
    ends = variants.groupby("chromosome", observed=True, sort=False)["position"].agg(["min", "max"])
    return {name: [int(first), int(last)] for name, first, last in ends.itertuples()}
