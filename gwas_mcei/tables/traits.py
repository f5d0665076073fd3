"""Traits: which columns are usable, and of which kind each is."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.aligned import Records, read_aligned
from gwas_mcei.tables.column import MINUS_NINE_CHOICES, CellError, Column, check_choice
from gwas_mcei.tables.names import Names
from gwas_mcei.tables.sample_ids import is_plink_table
from gwas_mcei.tables.sideways import Locus
from gwas_mcei.tables.survival import TimeColumns, read_times
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)


class TraitKind(Protocol):
    """How the columns of one kind of trait are read."""

    @property
    def name(self) -> str: ...

    def read(self, column: Column, *, minus_nine: str, asked: bool, is_fam_trait: bool) -> np.ndarray | None:
        """Return the values, judged on all the rows so that filters cannot change the kind.

        Values of another kind give None, or an error if this one was `asked` for.
        """

    def describe(self, present: np.ndarray) -> str:
        """Sum up the values for the log."""


@dataclass(frozen=True, eq=False)
class Trait:
    """A float64 value or row of them for each genotype sample, NaN if missing; the kind's name; and any position.

    With `records`, the values are theirs.
    """

    name: str
    values: np.ndarray
    kind: str
    locus: Locus | None = None
    records: Records | None = None

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values.reshape(len(self.values), -1)[:, 0])

    def of_samples(self, samples: np.ndarray, usable: np.ndarray) -> "Trait":
        """Return the trait for some sample numbers, with no value outside a mask of all samples."""
        if (records := self.records) is None:
            return replace(self, values=np.where(usable, self.values.T, np.nan).T[samples])
        numbers = np.full(len(usable), -1)
        numbers[samples] = np.arange(len(samples))
        values = np.where((usable & (numbers >= 0))[records.owners], self.values.T, np.nan).T
        return replace(
            self, values=values, records=Records(numbers[records.owners].clip(0), records.rows, len(samples))
        )


def load_traits(
    source: TableSource | None,
    genotypes: Genotypes,
    kinds: Collection[TraitKind],
    *,
    names: Names = None,
    trait_type: str = "auto",
    minus_nine: str = "auto",
    id_column: str | None = None,
    times: tuple[TimeColumns, TraitKind] | None = None,
    repeated: bool = False,
) -> tuple[list[Trait], dict[str, str]]:
    """Return the usable traits, of which there is at least one, and why each other column was skipped.

    A column is of the first of the `kinds` that takes it. With `times` to events, other traits must be named.
    Without a source, traits come from the genotypes' .fam or .psam. A column that cannot be read is an error
    if `names` asks for it, and is otherwise skipped. The reasons quote no cell, since they are shared with results.
    """
    check_choice("--trait-type", trait_type, ("auto", *(kind.name for kind in kinds)))
    kinds = [kind for kind in kinds if trait_type in ("auto", kind.name)]
    check_choice("--minus-nine", minus_nine, MINUS_NINE_CHOICES)
    advice = ""
    if source is None:
        source, advice = genotypes.trait_file, "; give a table of traits with --pheno"
    if source is None:
        raise InputError(f"these genotypes hold no traits{advice}")
    aligned = read_aligned(source, genotypes, stem="pheno", id_column=id_column, repeated=repeated)
    table, is_plink = aligned.table, is_plink_table(source)

    traits, skipped, quoting = list[Trait](), dict[str, str](), {}

    def add(name: str, column: Column, kind: TraitKind, values: np.ndarray) -> None:
        trait = Trait(name, aligned.align(values), kind.name, table.loci.get(name), aligned.records)
        if not len(present := trait.values[trait.present]):
            skipped[name] = f"{column}: no genotyped sample has a value"
        elif not np.ptp(present, axis=0).any():
            skipped[name] = f"{column}: all genotyped samples have the same value"
        else:
            traits.append(trait)
            log.info("Trait %s: %s, %s, %d missing", name, kind.name, kind.describe(present), np.sum(~trait.present))

    ignoring = ["SID", "PAT", "MAT", "SEX"] if is_plink else []
    chosen = aligned.choose(() if times and names is None else names, ignoring=ignoring)
    for name, (time, event, entry) in times[0].paired(aligned).items() if times else ():
        assert times
        events = times[1].read(table.column(event), minus_nine=minus_nine, asked=True, is_fam_trait=False)
        assert events is not None
        column = table.column(time)
        add(name, column, times[1], read_times(column, table.column(entry) if entry else None, events, minus_nine))
        chosen = [other for other in chosen if other != name]
    for name in chosen:
        fam_column_6 = is_plink and not table.has_header and name == "pheno1"
        try:
            column = table.column(name)
            asked = trait_type != "auto"
            readings = (
                (kind, kind.read(column, minus_nine=minus_nine, asked=asked, is_fam_trait=fam_column_6))
                for kind in kinds
            )
            kind, values = next((kind, values) for kind, values in readings if values is not None)
        except InputError as error:
            if names is not None:
                raise
            skipped[name] = error.shareable if isinstance(error, CellError) else str(error)
            quoting[name] = str(error)
            continue
        add(name, column, kind, values)
    if not traits:
        reasons = list((skipped | quoting).values()) or [f"{table.origin.name} has no column after the sample IDs"]
        more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
        raise InputError(f"no usable trait: {'; '.join(reasons[:3])}{more}{advice}")
    for name, reason in skipped.items():
        log.warning("Skipped trait %s: %s", name, reason)
    return traits, skipped
