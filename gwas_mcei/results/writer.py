"""From a test's rows to result files and tables, for any number of traits that share their variants."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl
from polars.io.plugins import register_io_source

from gwas_mcei.association.statistics import STATUSES, is_status, untested_rows, variant_row_type
from gwas_mcei.files.atomic import staged
from gwas_mcei.files.bgzf import write_pieces
from gwas_mcei.files.row_spool import RowSpool
from gwas_mcei.results.files import (
    COLUMNS,
    VARIANT_COLUMNS,
    column_type,
    missing_marks,
    to_pandas,
    variant_table,
    write_results,
)
from gwas_mcei.results.row_text import VariantText
from gwas_mcei.spans import spans

# Rows are read in long pieces, and printed in short ones that stay in the processor's cache.
PIECE_ROWS, PRINTED_ROWS = 1 << 17, 1 << 13
_SITE = list(COLUMNS)[:4]

# Structured rows whose `unit` is a variant's number, in one piece or in several. There is at least one.
Pieces: TypeAlias = np.ndarray | Iterable[np.ndarray]


def every_row(rows: RowSpool | np.ndarray, units: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a row for each of the ascending units. Those that have none in `rows` were not tested."""
    for some in (units[span] for span in spans(len(units), PIECE_ROWS)):
        piece = rows[some[0] : some[-1] + 1] if isinstance(rows, RowSpool) else rows[np.isin(rows["unit"], some)]
        if len(piece) < len(some):
            tested, piece = piece, untested_rows(some, piece.dtype)
            piece[np.searchsorted(some, tested["unit"])] = tested
        yield piece


class ResultWriter:
    """Its methods may run side by side in threads."""

    def __init__(self, variants: pd.DataFrame) -> None:
        self._variants = variant_table(variants)

    @cached_property
    def _text(self) -> VariantText:
        return VariantText.of(self._variants)

    def write(self, path: Path, rows: Pieces) -> None:
        """Write a result file, whole or not at all, in the format that its suffix names."""
        first, pieces = _peek(rows)
        if path.suffix == ".parquet":
            _write_tables(path, map(self.table, pieces))
            return
        with staged(path) as draft:
            write_pieces(draft, self._lines(first.dtype, pieces))

    def write_part(self, path: Path, rows: Pieces, trait: str, counts: Iterable[str]) -> None:
        """Write a trait's part of a Parquet data set. All parts have a column `trait`, and all the traits' `counts`."""

        def widened(piece: np.ndarray) -> pl.DataFrame:
            table, absent = self.table(piece), pl.lit(None, pl.Int32)
            own = [pl.col(name) if name in table.columns else absent.alias(name) for name in counts]
            return table.select(pl.lit(trait).alias("trait"), pl.exclude(list(counts)), *own)

        _write_tables(path, map(widened, _peek(rows)[1]))

    def frame(self, rows: Pieces) -> pd.DataFrame:
        """Return the results with the columns of a result file."""
        return to_pandas(pl.concat(map(self.table, _peek(rows)[1])))

    def table(self, rows: np.ndarray) -> pl.DataFrame:
        columns = self._variants[rows["unit"]].to_dict()
        columns |= {name: pl.Series(rows[name], nan_to_null=True) for name in rows.dtype.names or ()}
        columns["p_value"] = pl.Series(10.0 ** -rows["neg_log_10_p_value"], nan_to_null=True)
        columns |= {name: pl.Series(STATUSES).gather(rows[name]) for name in columns if is_status(name)}
        return pl.DataFrame({name: columns[name] for name in _columns(rows.dtype)})

    def as_read(self, rows: np.ndarray, path: Path) -> pl.DataFrame:
        """Return tested rows as reading them from a file of this name would, to the last digit."""
        if path.suffix == ".parquet":
            return self.table(rows)
        schema = {name: column_type(name) for name in _columns(rows.dtype)}
        text = b"".join(self._lines(rows.dtype, [rows]))
        return pl.read_csv(text, separator="\t", quote_char=None, schema=schema, null_values=missing_marks(schema))

    def _lines(self, row_type: np.dtype, pieces: Iterable[np.ndarray]) -> Iterator[memoryview]:
        columns = _columns(row_type)
        yield memoryview(("\t".join(columns) + "\n").encode())
        for rows in pieces:
            for span in spans(len(rows), PRINTED_ROWS):
                yield self._text.lines(rows[span], columns[len(_SITE) :]).data


def write_frame(path: Path, frame: pd.DataFrame, trait: str, counts: Iterable[str] | None) -> None:
    """Write a table that `ResultWriter.frame` returned; given `counts`, as a part of a data set."""
    extra = [name for name in frame if name not in (*COLUMNS, "trait") and not _lacks(frame, name, counts)]
    rows = untested_rows(np.arange(len(frame)), variant_row_type(extra))
    for name in {*(rows.dtype.names or ())} - {"unit"}:
        rows[name] = pd.Index(STATUSES).get_indexer(frame[name]) if is_status(name) else frame[name]
    writer = ResultWriter(frame.rename(columns={name: source for source, name in VARIANT_COLUMNS.items()}))
    if counts is None:
        writer.write(path, rows)
    else:
        writer.write_part(path, rows, trait, counts)


def _lacks(frame: pd.DataFrame, name: str, counts: Iterable[str] | None) -> bool:
    """Return whether a column is a count that only other traits of a data set have."""
    return name in (counts or ()) and frame[name].isna().all()


def _columns(row_type: np.dtype) -> list[str]:
    return [*COLUMNS, *(name for name in row_type.names or () if name not in (*COLUMNS, "unit"))]


def _peek(rows: Pieces) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    pieces = iter([rows] if isinstance(rows, np.ndarray) else rows)
    return (first := next(pieces)), chain([first], pieces)


def _write_tables(path: Path, tables: Iterator[pl.DataFrame]) -> None:
    first = next(tables)
    write_results(path, register_io_source(lambda *_: chain([first], tables), schema=first.schema))
