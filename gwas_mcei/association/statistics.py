"""The rows that tests yield: structured arrays whose fields have the names of the result files' columns."""

from collections.abc import Iterable
from functools import cache

import numpy as np

# A status's code is its place here.
STATUSES = (
    "ok",
    "low_mac",
    "low_maf",
    "low_call_rate",
    "low_info",
    "monomorphic",
    "collinear",
    "multiallelic",
    "no_calls",
    "failed",
    "few_exposed_carriers",
    "few_of_a_genotype",
)
_MEASURES = ("beta", "standard_error", "effect_allele_frequency", "neg_log_10_p_value")


def is_count(column: str) -> bool:
    return column == "n" or column.startswith("n_")


def is_status(column: str) -> bool:
    return column.endswith("status")


def variant_row_type(extra: Iterable[str]) -> np.dtype:
    """Return the type of a variant's row, with any further columns."""
    columns = [
        (name, "i4" if is_count(name) else "u1" if is_status(name) else "f8") for name in (*_MEASURES, "n", *extra)
    ]
    return np.dtype([("unit", "i8"), *columns, ("status", "u1")], align=True)


def untested_rows(units: np.ndarray, row_type: np.dtype) -> np.ndarray:
    """Return rows that have no figures, as a multiallelic variant's stay."""
    rows = _blank_row(row_type).repeat(len(units))
    rows["unit"] = units
    return rows


@cache
def _blank_row(row_type: np.dtype) -> np.ndarray:
    rows = np.zeros(1, row_type)
    for name in row_type.names or ():
        if row_type[name].kind == "f":
            rows[name] = np.nan
        elif is_status(name):
            rows[name] = STATUSES.index("multiallelic")
    return rows
