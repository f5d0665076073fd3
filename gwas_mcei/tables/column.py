"""One column of a table, and what its cells mean."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gwas_mcei.errors import InputError

MISSING = ["", ".", "na", "nan", "-nan", "n/a", "#n/a", "#na", "<na>", "null"]
MINUS_NINE_CHOICES = ("auto", "missing", "value")
_COMMA_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def shown(text: str) -> str:
    """Return a user's text, quoted and short enough for a one-line message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def is_value(cell: str) -> bool:
    """Return whether one cell is a number or missing, as no heading would be."""
    return cell.lower() in MISSING or bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", cell))


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    """Refuse a value that an option does not have."""
    if value not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table's rows came from. `lines` is None for a DataFrame."""

    name: str
    lines: np.ndarray | None = None
    decimal_commas: bool = False

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}" if self.lines is None else f"{self.name}, line {self.lines[row]}"


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells as stripped text, never null."""

    name: str
    cells: pl.Series
    origin: Origin

    def __str__(self) -> str:
        return f"{self.origin.name}, column {shown(self.name)}"

    def error(self, where: np.ndarray, fault: str) -> InputError:
        """Return the error for the first cell that `where` marks."""
        row = int(where.argmax())
        return InputError(f"{self.origin.place(row)}, column {shown(self.name)}: {shown(self.cells[row])} {fault}")

    def text(self) -> np.ndarray:
        """Return the cells as an array of str objects."""
        return self.cells.to_numpy()

    @cached_property
    def missing(self) -> np.ndarray:
        """Which cells say that they have no value; -9 is left to `numbers`."""
        missing = np.isnan(self.parsed)
        missing[missing] = self.cells.filter(missing).str.to_lowercase().is_in(MISSING).to_numpy()
        return missing

    @cached_property
    def parsed(self) -> np.ndarray:
        """The cells as float64, with NaN for both missing cells and words."""
        values = _to_floats(self.cells)
        unread = self.cells.filter(np.isnan(values))
        if unread.str.contains("[,\N{MINUS SIGN}]").any() or self.origin.decimal_commas:
            return _to_floats(self._with_decimal_points())
        return values

    @cached_property
    def words(self) -> np.ndarray:
        """Which cells are neither numbers nor missing."""
        return np.isnan(self.parsed) & ~self.missing

    def coded(self, no: str, yes: str) -> np.ndarray | None:
        """Return 0, 1 and NaN if the column holds just these two words, in any letter case, and missing cells."""
        lower = self.cells.str.to_lowercase()
        absent = self.missing | (self.parsed == -9)
        if not (lower.is_in([no, yes]).to_numpy() | absent).all():
            return None
        return np.where(absent, np.nan, (lower == yes).to_numpy())

    def numbers(self, *, minus_nine: str = "value") -> np.ndarray:
        """Return finite float64 values, with NaN for missing cells. TRUE and FALSE are 1 and 0."""
        if self.words.any():
            if (truth := self.coded("false", "true")) is not None:
                return truth
            raise self.error(self.words, "is not a number: correct it, or write NA for a missing value")
        values = self.parsed
        if (infinite := np.isinf(values)).any():
            raise self.error(infinite, "is not finite: correct it, or write NA for a missing value")
        nines = values == -9
        if minus_nine == "value" or not nines.any():
            return values.copy()
        if minus_nine == "auto" and _could_hold_minus_nine(values[~nines & ~np.isnan(values)]):
            fault = "could be a real value or mean missing: give --minus-nine missing or --minus-nine value"
            raise self.error(nines, fault)
        return np.where(nines, np.nan, values)

    def categories(self, *, minus_nine: str = "auto") -> np.ndarray:
        """Return the cells as str objects, empty where missing."""
        absent = MISSING if minus_nine == "value" else [*MISSING, "-9", "-9.0"]
        return np.where(self.cells.str.to_lowercase().is_in(absent).to_numpy(), "", self.text())

    def _with_decimal_points(self) -> pl.Series:
        cells = self.cells.str.replace_all("\N{MINUS SIGN}", "-", literal=True)
        commas = cells.str.contains(_COMMA_NUMBER).to_numpy()
        points = cells.str.contains(".", literal=True).to_numpy() & ~np.isnan(_to_floats(cells))
        if commas.any() and points.any():
            rarer = min(points, commas, key=np.count_nonzero)
            raise self.error(rarer, "is in a column with both points and commas in its numbers: use one decimal mark")
        # 1,234 and 1.234 may be thousands, unless theirs is the file's decimal mark or another cell settles it.
        unusual = points if self.origin.decimal_commas else commas
        if unusual.any() and cells.filter(unusual).str.contains(_GROUPED).all():
            raise self.error(unusual, "could be thousands or a decimal: save numbers without thousands separators")
        return cells.str.replace(",", ".", literal=True)


def _to_floats(cells: pl.Series) -> np.ndarray:
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _could_hold_minus_nine(others: np.ndarray) -> bool:
    """Return whether a column has other negative values, and -9 lies in or near their range."""
    if not (others < 0).any():
        return False
    low, middle, high = np.quantile(others, [0, 0.5, 1])
    return bool(low - max(1, (middle - low) / 4) <= -9 <= high + max(1, (high - middle) / 4))
