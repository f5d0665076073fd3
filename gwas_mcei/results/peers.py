"""Result files of this and other GWAS tools, recognised by their headers and read into one form."""

import csv
import io
import logging
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import log_ndtr

from gwas_mcei.errors import InputError
from gwas_mcei.files.text import open_text
from gwas_mcei.results.files import parsing, scan_results

log = logging.getLogger(__name__)

TEXT_FIELDS = ("chromosome", "snp", "effect_allele", "other_allele")
_FIELDS = ("snp", "effect_allele", "other_allele", "chromosome", "position", "frequency", "beta", "standard_error", "p")
# Each tool's columns in the order of `_FIELDS`. Of names joined by |, the first present is read; - is none.
_FORMATS = {
    "gwas-mcei": "snp|rsid|variant_id effect_allele other_allele chromosome base_pair_location effect_allele_frequency "
    "beta|odds_ratio|hazard_ratio standard_error neg_log_10_p_value|p_value",
    "GEMMA": "rs allele1 allele0 chr ps af beta se p_wald|p_lrt|p_score",
    "BOLT-LMM": "SNP ALLELE1 ALLELE0 CHR BP A1FREQ BETA SE P_BOLT_LMM|P_BOLT_LMM_INF",
    "REGENIE": "ID ALLELE1 ALLELE0 CHROM GENPOS A1FREQ BETA SE LOG10P",
    "PLINK 2": "ID A1 OMITTED|AX #CHROM POS A1_FREQ BETA|OR SE|LOG(OR)_SE NEG_LOG10_P|LOG10_P|P",
    "fastGWA": "SNP A1 A2 CHR POS AF1 BETA SE P",
    "SAIGE": "MarkerID|SNPID Allele2 Allele1 CHR POS AF_Allele2 BETA_c|BETA SE_c|SE p.value_c|p.value",
    "LDAK": "Predictor A1 A2 Chromosome Basepair A1_Mean Effect|Log_OR|Approx_Log_OR SE|SD|Approx_SE|Approx_SD "
    "Wald_P|Score_P",
    "PLINK 1.9": "SNP A1 A2 CHR BP - BETA|OR SE P",
    "FaST-LMM": "SNP - - Chr ChrPos - SnpWeight SnpWeightSE PValue",
}
# What shows the tool if its file need name no allele: one of these columns.
_TELLTALES = {"PLINK 1.9": {"NMISS", "F_A"}, "FaST-LMM": {"CHRPOS"}}
_MAX_TITLE_LINES = 1000
_LOG_P_COLUMNS = {"NEG_LOG_10_P_VALUE", "LOG10P", "NEG_LOG10_P", "LOG10_P"}
_MISSING = ["", "NA", "#NA", "N/A", "#N/A", ".", "NAN", "-NAN"]
_LEAST_FLOAT_DECADES = 324.0


@dataclass(frozen=True, eq=False)
class Associations:
    """A file's tested variants: `TEXT_FIELDS`, position, frequency, beta and neg_log_10_p; null where not given."""

    format: str
    table: pl.DataFrame
    untested: int


def read_associations(source: Path | pd.DataFrame) -> Associations:
    """Read any known tool's results. Ratios become logarithms, and only additive tests are kept."""
    if isinstance(source, pd.DataFrame):
        columns = [pl.Series(str(name), source[name].to_numpy(object).astype(str), pl.String) for name in source]
        return _standardise(pl.LazyFrame(columns), "the DataFrame", decimal_comma=False)
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    with parsing(source):
        if source.suffix == ".parquet":
            return _standardise(scan_results(source).cast(pl.String), str(source), decimal_comma=False)
        with open_text(source) as text:
            header, separator = _find_header(text, str(source))
            body = _as_utf_8(header, text, is_spaced=separator == " ")
        table = pl.scan_csv(
            body,
            separator=separator,
            quote_char=None if separator == "\t" and '"' not in header else '"',
            comment_prefix="##",
            infer_schema=False,
        )
        return _standardise(table, str(source), decimal_comma=separator != ",")


def _find_header(text: TextIO, place: str) -> tuple[str, str]:
    """Read up to the first line that is some tool's header, and return it and its separator."""
    for line in islice(iter(lambda: text.readline(1 << 16), ""), _MAX_TITLE_LINES):
        separator = next((mark for mark in "\t;," if mark in line), " ")
        if _recognise(next(csv.reader([line.replace("\0", "")], delimiter=separator), [])):
            return line, separator
    raise _unknown(place)


def _as_utf_8(header: str, text: TextIO, *, is_spaced: bool) -> io.BytesIO:
    """Return the table as polars reads it, without the spaces by which PLINK 1.9 aligns its columns."""
    body, block = io.BytesIO(), header
    while block:
        if is_spaced and (block[0] == " " or any(gap in block for gap in ("  ", "\n ", " \n"))):
            block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
        body.write(block.encode())
        block = text.read(1 << 22) + text.readline()
    body.seek(0)
    return body


def _recognise(header: Collection[str]) -> tuple[str, dict[str, str]] | None:
    """Return the tool, and its column for each field that the file has."""
    spellings = {name.strip().upper(): name for name in header}
    for tool, layout in _FORMATS.items():
        choices = dict(zip(_FIELDS, layout.upper().split(), strict=True))
        found = {
            field: [spellings[name] for name in names.split("|") if name in spellings and name != "-"]
            for field, names in choices.items()
        }
        columns = {field: names[0] for field, names in found.items() if names}
        is_told = _TELLTALES[tool] & spellings.keys() if tool in _TELLTALES else "effect_allele" in columns
        if is_told and {"chromosome", "position", "p"} <= columns.keys():
            return tool, columns
    return None


def _unknown(place: str) -> InputError:
    return InputError(f"{place}: unknown result format; it must have the header of {', '.join(_FORMATS)}")


def _additive(tests: pl.Expr) -> pl.Expr:
    """With an interaction, REGENIE calls the plain test ADD-CONDTL, and may print an ADD as well."""
    tests = tests.str.strip_chars().str.to_uppercase()
    return tests == pl.when((tests == "ADD").any()).then(pl.lit("ADD")).otherwise(pl.lit("ADD-CONDTL"))


def _standardise(raw: pl.LazyFrame, place: str, *, decimal_comma: bool) -> Associations:
    raw = raw.rename(str.strip)
    header = {name.upper(): name for name in raw.collect_schema()}
    if not (recognised := _recognise(header.values())):
        raise _unknown(place)
    tool, columns = recognised
    text = {field: pl.col(columns[field]) if field in columns else pl.lit(None, pl.String) for field in _FIELDS}
    if tool == "PLINK 2" and "other_allele" not in columns and {"REF", "ALT"} <= set(header):
        is_reference = text["effect_allele"] == pl.col(header["REF"])
        text["other_allele"] = pl.when(is_reference).then(header["ALT"]).otherwise(header["REF"])
    text = {field: value.str.strip_chars() for field, value in text.items()}
    numbers, faults = {}, []
    for field in _FIELDS[len(TEXT_FIELDS) :]:
        value = text[field].str.replace(",", ".", literal=True) if decimal_comma else text[field]
        numbers[field] = value.cast(pl.Float64, strict=False)
        bad = numbers[field].is_null() & ~value.str.to_uppercase().is_in(_MISSING)
        if field == "position":  # 40,000 and 40.000 would pass for 40.
            bad |= text[field].str.contains(r"^\d{1,3}[.,]\d{3}$") | (numbers[field] % 1 != 0)
        if field == "p":
            numbers[field] = numbers[field] if columns["p"].upper() in _LOG_P_COLUMNS else _neg_log_10(value)
            bad |= (numbers[field] < -1e-9) | (value.cast(pl.Float64, strict=False) < 0)
        faults.append(pl.when(bad).then(pl.format("column {} holds {}", pl.lit(columns.get(field, "")), text[field])))
    if columns.get("beta", "").upper() in ("OR", "ODDS_RATIO", "HAZARD_RATIO"):
        numbers["beta"] = numbers["beta"].log()
    if tool == "LDAK":
        numbers["frequency"] /= 2
    rows = raw.with_row_index("row", 1).filter(pl.any_horizontal(pl.col(pl.String).str.strip_chars() != ""))
    table = rows.select(
        "row",
        *(text[field].alias(field) for field in TEXT_FIELDS),
        *(value.fill_nan(None).alias(field) for field, value in numbers.items()),
        fault=pl.coalesce(faults),
        additive=_additive(pl.col(header["TEST"])) if "TEST" in header else pl.lit(True),
        short=pl.col([*header.values()][-1]).is_null(),
    ).collect(engine="streaming")
    if len(faulty := table.drop_nulls("fault")):
        raise InputError(f"{place}: row {faulty['row'][0]}: {faulty['fault'][0]}, which is not a valid number there")
    if table["short"].sum() == 1 and table["short"][-1] and table["p"][-1] is None:
        raise InputError(f"{place}: its last row is cut short; did the program that wrote it finish?")
    if others := len(table) - table["additive"].sum():
        log.info("%s: left out %s rows whose TEST is not ADD", place, f"{others:,}")
    table = table.filter("additive")
    tested = table.drop_nulls("p")
    if tested.is_empty():
        raise InputError(f"{place}: has no additive test with a p-value")
    tested = tested.select(
        *TEXT_FIELDS,
        pl.col("position").cast(pl.Int64, strict=False).fill_null(0),
        "frequency",
        "beta",
        _finite_log_p(tested),
    )
    return Associations(tool, tested.with_columns(pl.col("chromosome").fill_null("0")), len(table) - len(tested))


def _neg_log_10(p: pl.Expr) -> pl.Expr:
    """Take the logarithm of the mantissa alone, since tools print p-values that no float holds."""
    parts = p.str.to_lowercase().str.split_exact("e", 1).struct
    return -parts[0].cast(pl.Float64, strict=False).log10() - parts[1].cast(pl.Float64, strict=False).fill_null(0)


def _finite_log_p(table: pl.DataFrame) -> pl.Series:
    """Where a tool printed p as 0, work it out from the effect and its error."""
    logs = np.abs(table["p"].to_numpy())
    zero = np.isinf(logs)
    z = (table["beta"] / table["standard_error"]).abs().to_numpy()[zero]
    logs[zero] = np.where(np.isfinite(z), -(log_ndtr(-z) + np.log(2)) / np.log(10), _LEAST_FLOAT_DECADES)
    return pl.Series("neg_log_10_p", logs)
