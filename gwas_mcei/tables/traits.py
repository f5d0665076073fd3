"""Traits: which columns are usable, and whether each is binary or quantitative."""

import logging
from dataclasses import dataclass

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.aligned import read_aligned
from gwas_mcei.tables.column import MINUS_NINE_CHOICES, CellError, Column, check_choice
from gwas_mcei.tables.names import Names
from gwas_mcei.tables.sample_ids import is_plink_table
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

TRAIT_TYPES = ("auto", "quantitative", "binary")
CONTROL_AND_CASE = (("control", "case"), ("unaffected", "affected"), ("no", "yes"), ("n", "y"), ("f", "t"))


@dataclass(frozen=True, eq=False)
class Trait:
    """One float64 value for each genotype sample: NaN if missing, and 0 (control) or 1 (case) if binary."""

    name: str
    values: np.ndarray
    binary: bool


def load_traits(
    source: TableSource | None,
    genotypes: Genotypes,
    *,
    names: Names = None,
    trait_type: str = "auto",
    minus_nine: str = "auto",
    id_column: str | None = None,
) -> tuple[list[Trait], dict[str, str]]:
    """Return the usable traits, of which there is at least one, and why each other column was skipped.

    Without a source, traits come from the genotypes' .fam or .psam. A column that cannot be read is an error
    if `names` asks for it, and is otherwise skipped. The reasons quote no cell, since they are shared with results.
    """
    check_choice("--trait-type", trait_type, TRAIT_TYPES)
    check_choice("--minus-nine", minus_nine, MINUS_NINE_CHOICES)
    advice = ""
    if source is None:
        source, advice = genotypes.trait_file, "; give a table of traits with --pheno"
    if source is None:
        raise InputError(f"these genotypes hold no traits{advice}")
    aligned = read_aligned(source, genotypes, stem="pheno", id_column=id_column)
    table, is_plink = aligned.table, is_plink_table(source)

    traits, skipped, quoting = [], {}, {}
    for name in aligned.choose(names, ignoring=["SID", "PAT", "MAT", "SEX"] if is_plink else []):
        fam_column_6 = is_plink and not table.has_header and name == "pheno1"
        try:
            column = table.column(name)
            values, binary = _interpret(column, trait_type, minus_nine, zero_is_missing=fam_column_6)
        except InputError as error:
            if names is not None:
                raise
            skipped[name] = error.shareable if isinstance(error, CellError) else str(error)
            quoting[name] = str(error)
            continue
        trait = Trait(name, aligned.align(values), binary)
        if fault := _lack_of_variation(trait):
            skipped[name] = f"{column}: {fault}"
        else:
            traits.append(trait)
            log.info("Trait %s: %s", name, _describe(trait))
    if not traits:
        reasons = list((skipped | quoting).values()) or [f"{table.origin.name} has no column after the sample IDs"]
        more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
        raise InputError(f"no usable trait: {'; '.join(reasons[:3])}{more}{advice}")
    for name, reason in skipped.items():
        log.warning("Skipped trait %s: %s", name, reason)
    return traits, skipped


def _interpret(column: Column, trait_type: str, minus_nine: str, *, zero_is_missing: bool) -> tuple[np.ndarray, bool]:
    """Return a column's values and whether it is binary, judged on all its rows so that filters cannot change that."""
    if column.words.any():
        for control, case in CONTROL_AND_CASE:
            if (coded := column.coded(control, case)) is not None:
                return coded, trait_type != "quantitative"
    values = column.numbers(minus_nine=minus_nine)
    if trait_type == "quantitative":
        return values, False
    zeros, twos = values == 0, values == 2
    if (others := ~(zeros | (values == 1) | twos | np.isnan(values))).any():
        if trait_type == "binary":
            raise column.error(others, "is not a case or control: with --trait-type binary, code them 0/1 or 1/2")
        return values, False
    if not twos.any():
        return values, True
    if zeros.any() and trait_type == "auto" and not zero_is_missing:
        raise InputError(
            f"{column}: 0/1/2 could be missing/control/case or a count; "
            "give --trait-type binary or --trait-type quantitative"
        )
    return np.where(zeros, np.nan, values - 1), True


def _lack_of_variation(trait: Trait) -> str:
    present = trait.values[~np.isnan(trait.values)]
    if not len(present):
        return "no genotyped sample has a value"
    return "all genotyped samples have the same value" if present.min() == present.max() else ""


def _describe(trait: Trait) -> str:
    present = trait.values[~np.isnan(trait.values)]
    missing = f"{len(trait.values) - len(present)} missing"
    if trait.binary:
        return f"binary, {present.sum():.0f} cases, {len(present) - present.sum():.0f} controls, {missing}"
    return f"quantitative, {len(present)} values from {present.min():.4g} to {present.max():.4g}, {missing}"
