"""What one test found for one trait: its threshold and its leads, from a result file or from a table in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.files.records import Record
from gwas_mcei.results.files import read_chunks
from gwas_mcei.results.folder import check_rows, trait_stem
from gwas_mcei.results.inflation import spread_weaker
from gwas_mcei.results.leads import SUGGESTIVE, Columns
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.thresholds import Threshold, fdr_line, fixed_line, tested_count

LOG_P, POSITION = "neg_log_10_p_value", "base_pair_location"
MAIN, INTERACTION = "main", "interaction"


@dataclass(frozen=True, eq=False)
class TraitRows:
    """A trait's results. For the `test` of an interaction, its statistics stand in place of the main effect's."""

    run: Record
    name: str
    source: Path | pd.DataFrame
    test: str = MAIN

    @property
    def record(self) -> Record:
        return self.run["traits"][self.name]

    @property
    def max_p(self) -> float | None:
        return self.run["options"].get("max_p")

    def where(self, wanted: pl.Expr) -> pl.DataFrame:
        return pl.concat(chunk.filter(wanted) for chunk in self._chunks())

    def hits(self, p: float) -> Hits:
        parts, strongest = [], np.nan
        for chunk in self._chunks():
            strongest = np.fmax.reduce(chunk[LOG_P].to_numpy(), initial=strongest)
            parts.append(chunk.filter(pl.col(LOG_P) > -np.log10(p)))
        return Hits(pl.concat(parts), strongest)

    def points(self) -> pl.DataFrame:
        """Return the places and -log10 p of the tested variants."""
        compact = pl.col("chromosome").cast(pl.Categorical), POSITION, pl.col(LOG_P).cast(pl.Float32)
        columns = ["chromosome", POSITION, LOG_P] if self.test == MAIN else None
        return pl.concat(chunk.drop_nulls(LOG_P).select(compact) for chunk in self._chunks(columns))

    def every_test(self, points: pl.DataFrame) -> np.ndarray:
        """Return -log10 p of the points, and of the tests that `--max-p` only counted; or none, if some are unknown."""
        logs = points[LOG_P].to_numpy()
        if not self.max_p:
            return logs
        if self.test != MAIN:  # Only the main effect's were counted.
            return logs[:0]
        return np.append(logs, spread_weaker(self.record["weaker"], self.max_p).astype(np.float32))

    def _chunks(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        if isinstance(self.source, pd.DataFrame):
            yield self._as_tested(pl.DataFrame([_series(self.source[name]) for name in columns or self.source]))
            return
        count = 0
        for chunk in read_chunks(self.source, columns):
            count += len(chunk)
            yield self._as_tested(chunk)
        check_rows(self.source, count, self.run, self.name)

    def _as_tested(self, chunk: pl.DataFrame) -> pl.DataFrame:
        if self.test != MAIN:
            own = {name: pl.col(f"{self.test}_{name}") for name in ("beta", "standard_error", LOG_P)}
            if len(self.run["exposures"]) > 1:  # One p-value tests several effects, and none stands for them all.
                own |= dict.fromkeys(["beta", "standard_error"], pl.lit(None, pl.Float64))
            chunk = chunk.with_columns(**own, p_value=10 ** -own[LOG_P])
        return chunk.drop("trait", strict=False)


def _series(column: pd.Series) -> pl.Series:
    if pd.api.types.is_numeric_dtype(column):
        return pl.Series(column.name, column.to_numpy(), nan_to_null=True)
    return pl.Series(column.name, column.tolist(), pl.String)


def tests_of(run: Record) -> tuple[str, ...]:
    """Return the tests that get leads and figures."""
    return (MAIN, INTERACTION) if run.get("exposures") else (MAIN,)


# Given a trait's rows, its hits and a p-value, returns the leads below that and whether LD decided them.
Clumper: TypeAlias = Callable[[TraitRows, Hits, float], tuple[Columns, bool]]


@dataclass(frozen=True, eq=False)
class TraitLeads:
    """The leads, strongest first, of which the first are `significant`. `signals` are those of fine-mapping."""

    rows: TraitRows
    threshold: float
    strongest: float
    leads: Columns
    by_ld: bool
    signals: pd.DataFrame | None = None

    @classmethod
    def find(
        cls,
        rows: TraitRows,
        rule: Threshold,
        clumper: Clumper,
        hits: Hits | None = None,
        signals: pd.DataFrame | None = None,
    ) -> "TraitLeads":
        """`hits`, the rows with p below the suggestive level, spare reading them all."""
        threshold = fixed_line(rule, rows.run, rows.name) or fdr_line(
            rows.points()[LOG_P].to_numpy(), tested_count(rows.record)
        )
        listed = max(threshold, SUGGESTIVE)
        if hits is None or listed > SUGGESTIVE:
            hits = rows.hits(listed)
        return cls(rows, threshold, hits.strongest, *clumper(rows, hits, listed), signals)

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def title(self) -> str:
        if self.rows.test == MAIN:
            return self.name
        return f"{self.name} \N{MULTIPLICATION SIGN} {self.rows.run['options']['interaction']}"

    @property
    def record(self) -> Record:
        return self.rows.record

    @property
    def stem(self) -> str:
        return trait_stem(self.record["file"])

    @property
    def tested(self) -> int:
        return tested_count(self.record)

    @property
    def n_leads(self) -> int:
        return len(self.leads[LOG_P])

    @property
    def significant(self) -> int:
        return int(np.sum(self.leads[LOG_P] > -np.log10(self.threshold)))

    @property
    def strength(self) -> float:
        """Return what ranks the traits: -log10 of the least p, adjusted for the window if there is one."""
        adjusted = (self.record.get("cis") or {}).get("neg_log_10_p_adjusted")
        return adjusted if adjusted is not None else -1 if np.isnan(self.strongest) else self.strongest

    def first_leads(self, count: int) -> list[Record]:
        return [{name: values[row] for name, values in self.leads.items()} for row in range(min(count, self.n_leads))]
