"""Covariates: numbers and categories as columns, and an orthonormal basis of them."""

import logging
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.aligned import AlignedTable, Records, read_aligned
from gwas_mcei.tables.column import MINUS_NINE_CHOICES, Column, check_choice, shown
from gwas_mcei.tables.missing_codes import NEGATIVE_CODES
from gwas_mcei.tables.names import Names
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

MAX_CATEGORIES, MAX_EXPOSURE_CATEGORIES = 500, 10
ANCESTRY = "z"
# A covariate is redundant if earlier ones leave less than this share of its standard deviation.
REDUNDANCY = 1e-7
_FORMATTED_NUMBER = r"^[$€£]?[+-]?\d[\d.,'\s]*[%€]?$"


@dataclass(frozen=True, eq=False)
class Covariates:
    """(samples, columns) float64 values with no intercept. A sample that lacks any covariate has a row of NaN.

    The last `n_variants` columns are variants to condition on. There, a missing call leaves no sample out.
    exposure: the numbers of the columns that variants may interact with. exposed_to_z: whether ancestry is that.
    """

    names: tuple[str, ...]
    values: np.ndarray
    n_variants: int = 0
    exposure: list[int] = field(default_factory=list)
    exposed_to_z: bool = False

    @property
    def complete(self) -> np.ndarray:
        """Return which samples have every covariate."""
        return ~np.isnan(self.values[:, : len(self.names) - self.n_variants]).any(axis=1)


def load_covariates(
    source: TableSource | None,
    genotypes: Genotypes,
    *,
    names: Names = None,
    categorical: Names = None,
    minus_nine: str = "auto",
    id_column: str | None = None,
    interaction: str | None = None,
    records: Records | None = None,
) -> Covariates:
    """Return the named, the `categorical` and the `interaction` columns, or all; for any `records`, by record.

    A category becomes a column named by its place in sorted order, since names reach results that users share.
    """
    check_choice("--minus-nine", minus_nine, MINUS_NINE_CHOICES)
    n_rows, to_z = len(records.owners) if records else genotypes.n_samples, interaction == ANCESTRY
    none = Covariates((), np.empty((n_rows, 0)), exposed_to_z=to_z)
    if source is None:
        if names or categorical or (interaction is not None and not to_z):
            raise InputError(
                "--covar-name, --categorical and --interaction name columns of a table: give it with --covar"
            )
        return none
    aligned = read_aligned(source, genotypes, stem="covar", id_column=id_column, repeated=records or False)
    table, declared = aligned.table, aligned.choose(categorical or ())
    to_z = to_z and ANCESTRY not in aligned.known
    exposed = [] if interaction is None or to_z else aligned.choose(interaction)
    if len(exposed) != (interaction is not None and not to_z):
        raise InputError(f"--interaction takes one covariate, not {shown(str(interaction))}")
    chosen = list(dict.fromkeys(aligned.choose(names) + declared + exposed))
    if not chosen and names is None:
        raise InputError(f"{table.origin.name} has no column after the sample IDs")

    parts, n_missing, exposure = list[Covariates](), {}, []
    for name in chosen:
        column, is_declared = table.column(name), name in declared or name in table.categorical
        if is_declared or _holds_categories(column):
            part = _indicators(column, aligned, minus_nine, is_declared=is_declared, tell=name in exposed)
            kind = f"categorical, {len(part.names) + 1} categories"
        else:
            part, kind = Covariates((name,), aligned.align(column.numbers(minus_nine=minus_nine))[:, None]), "numeric"
        present = part.values[~np.isnan(part.values).any(axis=1)]
        if not present.size or (present == present[0]).all():
            if name in exposed:
                raise InputError(f"--interaction: {column} is empty or constant in the genotyped samples")
            log.warning("Dropped covariate %s: it is empty or constant in the genotyped samples", name)
            continue
        if name in exposed:
            if len(part.names) >= MAX_EXPOSURE_CATEGORIES:
                raise InputError(f"--interaction: {column} has over {MAX_EXPOSURE_CATEGORIES} categories; merge some")
            exposure = [sum(len(each.names) for each in parts) + at for at in range(len(part.names))]
        parts.append(part)
        n_missing[name] = n_rows - len(present)
        log.info("Covariate %s: %s, %d missing", name, kind, n_missing[name])
    if not parts:
        return none

    values = np.hstack([part.values for part in parts])
    incomplete = np.isnan(values).any(axis=1)
    if incomplete.all():
        worst = shown(max(n_missing, key=n_missing.__getitem__))
        raise InputError(f"{table.origin.name}: no sample has every covariate; leave out {worst} with --covar-name")
    values[incomplete] = np.nan
    log.info("%d %s lack a covariate and are dropped", incomplete.sum(), "records" if records else "samples")
    return Covariates(tuple(name for part in parts for name in part.names), values, 0, exposure, to_z)


def covariate_basis(covariates: Covariates, used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return an orthonormal basis of the intercept and covariates on the used samples, and the names that add nothing.

    The basis is (used samples, rank), and its first column is constant and positive. Of covariates that repeat
    each other, the later is dropped.
    """
    values = covariates.values[used]
    if not covariates.complete[used].all():
        raise ValueError("a used sample lacks a covariate")
    values = mean_imputed(values)
    if not len(values):
        return np.empty((0, 0)), list(covariates.names)
    spread = np.ptp(values, axis=0)
    rounding = 8 * np.finfo(float).eps * np.abs(values).max(axis=0)
    varying = np.flatnonzero(spread > rounding)
    design = np.ones((len(values), 1 + len(varying)), order="F")
    design[:, 1:] = (values[:, varying] - values[0, varying]) / spread[varying]
    design[:, 1:] -= design[:, 1:].mean(axis=0)
    design /= np.linalg.norm(design, axis=0)
    # A large offset costs a column digits, so that its copies agree with it less closely.
    tolerance = np.clip((rounding[varying] / spread[varying]).max(initial=0), REDUNDANCY, 1e-4)

    # Gram-Schmidt on the small factor picks the same columns as on the tall design.
    tall, small = np.linalg.qr(design)
    basis, kept = small[:, :1], set()
    for number, direction in zip(varying, small.T[1:], strict=True):
        for _ in range(2):
            direction = direction - basis @ (basis.T @ direction)
        if (length := np.linalg.norm(direction)) > tolerance:
            basis = np.column_stack([basis, direction / length])
            kept.add(number)
    return tall @ basis, [name for number, name in enumerate(covariates.names) if number not in kept]


def mean_imputed(values: np.ndarray) -> np.ndarray:
    """Give a missing call the mean of these samples, as it has when the variant is tested."""
    missing = np.isnan(values)
    return np.where(missing, np.nansum(values, axis=0, dtype=float) / np.maximum(np.sum(~missing, axis=0), 1), values)


def _holds_categories(column: Column) -> bool:
    """Return whether a column is text, and refuse words that have strayed among numbers."""
    if not column.words.any():
        return False
    if (formatted := column.words & column.cells.str.contains(_FORMATTED_NUMBER).to_numpy()).any():
        raise column.error(formatted, "is a formatted number: write plain numbers, or name the column in --categorical")
    numbers = column.parsed[~np.isnan(column.parsed) & ~np.isin(column.parsed, NEGATIVE_CODES)]
    if len(numbers) >= column.words.sum() or len(np.unique(numbers)) > column.cells.filter(column.words).n_unique():
        advice = "correct it, write NA for a missing value, or name the column in --categorical"
        raise column.error(column.words, f"is a word among numbers: {advice}")
    return True


def _indicators(column: Column, aligned: AlignedTable, minus_nine: str, *, is_declared: bool, tell: bool) -> Covariates:
    """Return one column for each category of the genotyped samples but the first. `tell` logs their names."""
    if column.words.any():
        labels = aligned.align(column.categories(minus_nine=minus_nine), "")
        codes, levels = pd.factorize(np.where(labels == "", np.array(None), labels), sort=True)
    else:
        # 9 or 99 is harmless as a category of its own.
        numbers = np.where(np.isin(column.parsed, NEGATIVE_CODES) & (minus_nine != "value"), np.nan, column.parsed)
        codes, distinct = pd.factorize(aligned.align(numbers), sort=True)
        levels = [f"{level:.15g}" for level in distinct]
    n_present = (codes >= 0).sum()
    if len(levels) > min(MAX_CATEGORIES, max(n_present if is_declared else n_present // 2, 5)):
        raise InputError(
            f"{column}: {len(levels)} categories, such as {shown(levels[0])}, are too many for {n_present} samples "
            f"(at most {MAX_CATEGORIES}); write plain numbers, or leave the column out with --covar-name"
        )
    spellings: dict[str, str] = {}
    for level in () if is_declared else levels:
        if (other := spellings.setdefault(normalize("NFKC", level).casefold().rstrip("."), level)) != level:
            raise InputError(
                f"{column}: {shown(other)} and {shown(level)} differ only in letter case or form; "
                "spell them alike, or name the column in --categorical to keep them apart"
            )
    if tell and len(levels) > 1:
        log.info(
            "Interaction effects are of %s, against %s", ", ".join(map(shown, levels[1:])), *map(shown, levels[:1])
        )
    values = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(1, len(levels)))
    return Covariates(tuple(f"{column.name} (category {at + 1})" for at in range(1, len(levels))), values)
