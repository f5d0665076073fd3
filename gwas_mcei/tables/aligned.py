"""A table of values for samples, matched to the genotypes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.names import Names, names_in
from gwas_mcei.tables.sample_ids import read_sample_ids
from gwas_mcei.tables.samples import rows_of_samples
from gwas_mcei.tables.text import Table, TableSource, spelled_as

log = logging.getLogger(__name__)

PARENTS = ("PAT", "MAT")


@dataclass(frozen=True, eq=False)
class Records:
    """The rows of a table in which a sample may have many, in the order of their `owners` among the samples."""

    owners: np.ndarray
    rows: np.ndarray
    n_samples: int

    def any(self, records: np.ndarray) -> np.ndarray:
        """Return which samples have any of a mask of the records."""
        return np.bincount(self.owners[records], minlength=self.n_samples) > 0


@dataclass(frozen=True, eq=False)
class AlignedTable:
    """A table, and the row in it of each genotype sample or, given `records`, of each of those; or -1."""

    table: Table
    rows: np.ndarray
    records: Records | None = None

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


def read_aligned(
    source: TableSource,
    genotypes: Genotypes,
    *,
    stem: str,
    id_column: str | None = None,
    repeated: bool | Records | None = None,
) -> AlignedTable:
    """Read a table of samples and match it to the genotypes. Without a header, columns are `stem`1, `stem`2...

    repeated: whether samples may have many rows, if that is an option; or the records to which it is to be matched.
    """
    table, ids = read_sample_ids(source, genotypes.samples, stem=stem, id_column=id_column)
    name = table.origin.name
    if not table.n_rows:
        raise InputError(f"{name} has no rows of samples")
    distinct, advice = ids.drop_duplicates() if repeated else ids, "" if repeated is None else ", or give --repeated"
    rows = rows_of_samples(genotypes.samples, distinct, source=name, advice=advice)
    log.info("%s: %d of its %d samples are among the %d genotyped", name, (rows >= 0).sum(), len(distinct), len(rows))
    if not repeated:
        return AlignedTable(table, rows)
    if isinstance(repeated, Records) and len(distinct) == len(ids):
        return AlignedTable(table, rows[repeated.owners], repeated)
    own = pd.DataFrame({"sample": ids.groupby(list(ids), sort=False).ngroup().to_numpy(), "row": np.arange(len(ids))})
    pairs = pd.DataFrame({"owner": np.arange(len(rows)), "sample": rows}).merge(own).sort_values(["owner", "row"])
    records = Records(pairs["owner"].to_numpy(), pairs["row"].to_numpy(), len(rows))
    if isinstance(repeated, Records) and not (
        np.array_equal(records.owners, repeated.owners) and np.array_equal(records.rows, repeated.rows)
    ):
        raise InputError(
            f"{name} repeats samples, but not line for line as the traits' table does, so their records cannot be "
            "paired; put both in one table, or give one row of covariates for each sample"
        )
    return AlignedTable(table, records.rows, records)
