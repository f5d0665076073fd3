"""Labels, such as populations, that colour samples in plots."""

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.aligned import read_aligned
from gwas_mcei.tables.text import TableSource


def load_labels(
    source: TableSource, genotypes: Genotypes, *, name: str | None = None, id_column: str | None = None
) -> np.ndarray:
    """Return one text label for each genotype sample, empty where missing, from the named or else the first column."""
    aligned = read_aligned(source, genotypes, stem="label", id_column=id_column)
    chosen = aligned.choose(None if name is None else [name])
    if not chosen:
        raise InputError(f"{aligned.table.origin.name} has no column after the sample IDs")
    return aligned.align(aligned.table.column(chosen[0]).categories(), "")
