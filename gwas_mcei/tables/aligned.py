"""A table of values for samples, matched to the genotypes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.names import Names, names_in
from gwas_mcei.tables.sample_ids import read_sample_ids
from gwas_mcei.tables.samples import rows_of_samples
from gwas_mcei.tables.text import Table, TableSource, spelled_as

log = logging.getLogger(__name__)

PARENTS = ("PAT", "MAT")


@dataclass(frozen=True, eq=False)
class AlignedTable:
    """A table, and the row in it of each genotype sample, or -1."""

    table: Table
    rows: np.ndarray

    @property
    def known(self) -> list[str]:
        return [name for name in self.table.names if name not in ("FID", "IID")]

    def named(self, names: Names) -> list[str]:
        """Return some names as the table spells them, in their order."""
        known = self.known
        return [spelled_as(name, known, self.table.origin.name) for name in names_in(names, known, repeats=True) or []]

    def choose(self, names: Names, *, ignoring: Sequence[str] = ()) -> list[str]:
        """Return the named columns, each once, or else all that hold values."""
        if names is not None:
            return list(dict.fromkeys(self.named(names)))
        known = self.known
        if {*PARENTS} <= {name.upper() for name in known}:
            ignoring = [*ignoring, *PARENTS]
            if self.table.has_header:
                log.info("%s: columns PAT and MAT are taken for parents, and left out", self.table.origin.name)
        return [name for name in known if name.upper() not in ignoring]

    def align(self, values: np.ndarray, absent: float | str = np.nan) -> np.ndarray:
        """Return a column's values in the order of the genotype samples."""
        return np.where(self.rows >= 0, values[self.rows].T, absent).T


def read_aligned(source: TableSource, genotypes: Genotypes, *, stem: str, id_column: str | None = None) -> AlignedTable:
    """Read a table of samples and match it to the genotypes. Without a header, columns are `stem`1, `stem`2..."""
    table, ids = read_sample_ids(source, genotypes.samples, stem=stem, id_column=id_column)
    name = table.origin.name
    if not table.n_rows:
        raise InputError(f"{name} has no rows of samples")
    rows = rows_of_samples(genotypes.samples, ids, source=name)
    n_matched = (rows >= 0).sum()
    log.info("%s: %d of its %d samples are among the %d genotyped", name, n_matched, table.n_rows, len(rows))
    return AlignedTable(table, rows)
