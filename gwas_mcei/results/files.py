"""Result files: one row a variant, as TSV, gzipped TSV or Parquet."""

import csv
import gzip
import hashlib
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.association.statistics import STATUSES, is_count
from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged
from gwas_mcei.files.bgzf import write_pieces
from gwas_mcei.genotypes.text_array import as_polars

SUFFIXES = {"tsv": ".tsv", "tsv.gz": ".tsv.gz", "parquet": ".parquet"}
COLUMNS = {
    "chromosome": pl.String,
    "base_pair_location": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    "beta": pl.Float64,
    "standard_error": pl.Float64,
    "effect_allele_frequency": pl.Float64,
    "p_value": pl.Float64,
    "neg_log_10_p_value": pl.Float64,
    "snp": pl.String,
    "n": pl.Int32,
    "status": pl.String,
}
# Further columns hold counts if their names say so, or else numbers if they end like this.
_NUMBER_ENDINGS = ("info", "beta", "standard_error", "p_value", "covariance")
# The result's name for each column of `Genotypes.variants` that it repeats.
VARIANT_COLUMNS = {
    "chromosome": "chromosome",
    "position": "base_pair_location",
    "effect_allele": "effect_allele",
    "other_allele": "other_allele",
    "id": "snp",
}
CHUNK_ROWS = 200_000
_FLOAT32_DECADES, _LONG_COLUMN = 37, 20_000
_MAX_STEM_BYTES = 120
_RESERVED_STEM = re.compile(r"confounders$|(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(\.|$)", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@](?!\d*\.?\d*$)")


def column_type(name: str) -> type[pl.DataType]:
    """Return the type of any column of a result file."""
    return COLUMNS.get(name) or (
        pl.Int32 if is_count(name) else pl.Float64 if name.endswith(_NUMBER_ENDINGS) else pl.String
    )


def missing_marks(schema: Mapping[str, type[pl.DataType]]) -> dict[str, str]:
    """NA is a missing number, but a proper name for a variant."""
    return {name: "NA" for name, kind in schema.items() if kind != pl.String}


def variant_table(variants: pd.DataFrame) -> pl.DataFrame:
    """Return `Genotypes.variants` under the names and types of a result file."""
    return pl.DataFrame(
        {
            name: as_polars(variants[source]) if COLUMNS[name] == pl.String else variants[source].to_numpy(np.int64)
            for source, name in VARIANT_COLUMNS.items()
        }
    )


def write_results(path: Path, table: pl.LazyFrame) -> None:
    """Write a table that has the columns of a result file."""
    with staged(path) as draft:
        if path.suffix != ".parquet":
            write_text(draft, map(printable, chunks(table)))
            return
        try:
            table.sink_parquet(draft, compression_level=1)
        except pl.exceptions.ComputeError as error:  # How polars reports a full disk in this format.
            raise OSError(f"{path}: {error}") from error


def chunks(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Yield a table in pieces of bounded size; the first is empty, and gives the header."""
    yield table.clear().collect()
    yield from table.collect_batches(chunk_size=CHUNK_ROWS, maintain_order=True)


def write_text(path: Path, tables: Iterable[pl.DataFrame], *, missing: str = "NA") -> None:
    """Write tables as one TSV, which is BGZF if the name ends in .gz."""

    def text(number: int, table: pl.DataFrame) -> memoryview:
        lines = io.BytesIO()
        table.write_csv(lines, separator="\t", null_value=missing, quote_style="never", include_header=number == 0)
        return lines.getbuffer()

    write_pieces(path, starmap(text, enumerate(tables)))


def printable(table: pl.DataFrame) -> pl.DataFrame:
    """Shorten floats to about seven digits, and spell out the p-values that no float holds."""
    columns = [_p_values(table["neg_log_10_p_value"])] if table["p_value"].dtype.is_float() else []
    for column in table.drop("p_value"):
        if column.dtype == pl.Float64 and _fits_float32(column):
            columns.append(column.cast(pl.Float32))
    return table.with_columns(columns)


def _fits_float32(column: pl.Series) -> bool:
    size = column.abs()
    return not ((size > 10.0**_FLOAT32_DECADES) | ((size > 0) & (size < 10.0**-_FLOAT32_DECADES))).any()


def _p_values(neg_log_10_p: pl.Series) -> pl.Series:
    """Return p-values for printing: as floats, or as text if any is too small for that."""
    logs = neg_log_10_p.cast(pl.Float64).to_numpy()
    values = pl.Series("p_value", (10.0**-logs).astype(np.float32), nan_to_null=True)
    tiny = np.flatnonzero((logs > _FLOAT32_DECADES) & np.isfinite(logs))
    if not len(tiny):
        return values
    return values.cast(pl.String).scatter(tiny, [format_p(log, digits=7) for log in logs[tiny]])


def format_p(neg_log_10_p: float, *, digits: int = 2) -> str:
    """Return one p-value in scientific notation, worked out from its logarithm."""
    if not np.isfinite(neg_log_10_p):
        return "0" if neg_log_10_p > 0 else "NA"
    decades = int(neg_log_10_p)
    mantissa, exponent = f"{10.0 ** (decades - neg_log_10_p):.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent) - decades}"


def scan_results(path: Path, *, verbatim: bool = False) -> pl.LazyFrame:
    """Return a result file of any format as a lazy table. With `verbatim`, a text file's numbers stay text."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with parsing(path):
        if path.suffix == ".parquet":
            table = pl.scan_parquet(path, glob=False)
        else:
            header = first_line(path).split("\t")
            schema = {name: pl.String if verbatim else column_type(name) for name in header}
            missing = missing_marks(schema)
            table = pl.scan_csv(path, separator="\t", quote_char=None, schema=schema, null_values=missing, glob=False)
        present = table.collect_schema()
    if absent := [name for name in COLUMNS if name not in present]:
        raise InputError(f"{path}: not a gwas-mcei result file: it has no column {absent[0]}")
    return table


def first_line(path: Path) -> str:
    """Return the header of a text file, which may be gzipped."""
    with (gzip.open if path.suffix in (".gz", ".bgz") else open)(path, "rt", encoding="utf-8-sig") as file:
        lines = iter(lambda: file.readline(1 << 16), "")
        return next((line.rstrip("\n") for line in lines if line.strip() and not line.startswith("##")), "")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn a failure to parse `path` into a one-line error."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (pl.exceptions.PolarsError, OSError, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read: {cause}") from error


def read_chunks(path: Path, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    """Yield `status` and the named columns of a result file, or all of them, in pieces of bounded size."""
    table = scan_results(path)
    with parsing(path):
        for chunk in chunks(table.select(*columns, "status") if columns else table):
            if not chunk["status"].is_in(STATUSES).fill_null(False).all():
                raise InputError(f"{path}: a row is cut short or has an unknown status; run the scan again")
            yield chunk


def read_results(path: str | Path) -> pd.DataFrame:
    """Return a result file. Below 1e-308 `p_value` is 0, and `neg_log_10_p_value` holds the value."""
    return to_pandas(pl.concat(read_chunks(Path(path))))


def to_pandas(table: pl.DataFrame) -> pd.DataFrame:
    """Convert column by column, since polars's own conversion needs pyarrow."""
    return pd.DataFrame({column.name: column.to_numpy() for column in table})


def file_stems(names: Sequence[str]) -> dict[str, str]:
    """Return a distinct file stem for each trait name, safe on Linux, macOS and Windows.

    A name that is unsafe, or that another matches but for letter case, is cleaned and gets a digest of itself.
    """
    stems = {name: name if _is_safe(name) else _tagged(name) for name in names}
    uses = Counter(_folded(stem) for stem in stems.values())
    return {name: stem if uses[_folded(stem)] == 1 else _tagged(name) for name, stem in stems.items()}


def _is_safe(name: str) -> bool:
    ordinary = re.fullmatch(r"\w([\w .,+=%@#()\[\]-]*[\w+%)\]-])?", name)
    return bool(ordinary) and len(name.encode()) <= _MAX_STEM_BYTES and not _RESERVED_STEM.match(name)


def _tagged(name: str) -> str:
    cleaned = re.sub(r"\W+", "_", name).strip("_").encode()[: _MAX_STEM_BYTES - 9].decode(errors="ignore")
    return f"{cleaned or 'trait'}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFKC", stem).casefold()


def write_table(table: pd.DataFrame | Mapping[str, np.ndarray], path: Path) -> None:
    """Write a TSV that is held in memory. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    cells = {str(_as_text(name)): _cells(np.asarray(column)) for name, column in table.items()}
    with staged(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        if len(next(iter(cells.values()))) > _LONG_COLUMN:
            file.write(pl.DataFrame(cells, dict.fromkeys(cells, pl.String)).write_csv(separator="\t"))
        else:  # Polars would take a millisecond more for each of thousands of small tables.
            rows = zip(*cells.values(), strict=True)
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows([cells, *rows])


def _cells(values: np.ndarray) -> Sequence[str | None] | pl.Series:
    """Return a column as text. An empty cell is None, which unlike empty text is written without quotes."""
    if pd.api.types.infer_dtype(values, skipna=False) == "string" and all(text[:1].isalnum() for text in values):
        return values.tolist()
    if values.dtype.kind != "f":
        pairs = zip(values.tolist(), pd.isna(values).tolist(), strict=True)
        return ["NA" if absent else str(_as_text(value)) or None for value, absent in pairs]
    # Python prints the neater text, but too slowly for a table of samples.
    if len(values) > _LONG_COLUMN and _fits_float32(numbers := pl.Series(values, nan_to_null=True)):
        return numbers.cast(pl.Float32).cast(pl.String).fill_null("NA")
    return ("%.7g " * len(values) % tuple(values.tolist())).replace("nan", "NA").split()


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def read_table(path: Path, *, text: Sequence[str]) -> pd.DataFrame:
    """Return a table that `write_table` wrote. The columns not named in `text` hold numbers."""
    try:
        table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        for name in table:
            if name in text:
                table[name] = table[name].str.replace(f"^'(?={_FORMULA.pattern})", "", regex=True)
            else:
                table[name] = pd.to_numeric(table[name].mask(table[name] == "NA"))
    except ValueError as error:
        raise InputError(f"{path}: cannot be read: {error}") from error
    return table
