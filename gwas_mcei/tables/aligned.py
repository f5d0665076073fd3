"""A table of values for samples, matched to the genotypes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.column import is_value, shown
from gwas_mcei.tables.sample_ids import read_sample_ids
from gwas_mcei.tables.samples import GENOTYPES, match_samples
from gwas_mcei.tables.text import Table, TableSource, check_names

log = logging.getLogger(__name__)

PEDIGREE_COLUMNS = ("SID", "PAT", "MAT")


@dataclass(frozen=True, eq=False)
class AlignedTable:
    """A table, and the row in it of each genotype sample, or -1."""

    table: Table
    rows: np.ndarray

    def choose(self, names: Sequence[str] | None, *, ignoring: Sequence[str] = ()) -> list[str]:
        """Return the named columns, each once, or else all that hold values."""
        known = [name for name in self.table.names if name not in ("FID", "IID")]
        if names is None:
            return [name for name in known if name.upper() not in (*PEDIGREE_COLUMNS, *ignoring)]
        chosen = list(dict.fromkeys(str(name).strip() for name in ([names] if isinstance(names, str) else names)))
        check_names(chosen, known, self.table.origin.name)
        return chosen

    def align(self, values: np.ndarray, absent: float | str = np.nan) -> np.ndarray:
        """Return a column's values in the order of the genotype samples."""
        return np.where(self.rows >= 0, values[self.rows], absent)


def read_aligned(source: TableSource, genotypes: Genotypes, *, stem: str) -> AlignedTable:
    """Read a table of samples and match it to the genotypes. Without a header, columns are `stem`1, `stem`2..."""
    table, ids = read_sample_ids(source, stem=stem)
    name = table.origin.name
    if not table.n_rows:
        raise InputError(f"{name} has no rows of samples")
    if not table.has_header and not (genotypes.samples["iid"] == ids["iid"][0]).any():
        _refuse_unknown_header(table)
    rows = match_samples(genotypes.samples, ids, wanted_from=GENOTYPES, available_from=name)
    n_matched = (rows >= 0).sum()
    log.info("%s: %d of its %d samples are among the %d genotyped", name, n_matched, table.n_rows, len(rows))
    return AlignedTable(table, rows)


def _refuse_unknown_header(table: Table) -> None:
    """Refuse a first row with a word above a number, which is a header or title that names no IID."""
    width = len(table.headings)
    for position in range(min(2, width - 1), width if table.n_rows > 1 else 0):
        first, second = table.cells(position).head(2)
        if not is_value(first) and is_value(second):
            raise InputError(
                f"{table.origin.place(0)} looks like a header, but has no IID: "
                f"start it with FID IID or with IID, not {shown(table.cells(0)[0])}"
            )
