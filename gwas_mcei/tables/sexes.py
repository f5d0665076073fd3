"""Samples' sexes, from a table."""

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import FEMALE, MALE, UNKNOWN_SEX, Genotypes
from gwas_mcei.tables.aligned import read_aligned
from gwas_mcei.tables.text import TableSource

_WORDS = {MALE: ["m", "male", "man"], FEMALE: ["f", "female", "woman"], UNKNOWN_SEX: ["u", "unknown"]}
_CODING = "write 1 or M for a male, 2 or F for a female, and NA if unknown"


def load_sexes(source: TableSource, genotypes: Genotypes, *, id_column: str | None = None) -> np.ndarray:
    """Return each genotype sample's sex code, from the column named sex or gender, or else the only one."""
    aligned = read_aligned(source, genotypes, stem="column", id_column=id_column)
    names = aligned.choose(None)
    names = [name for name in names if name.lower() in ("sex", "gender")] or names
    if len(names) != 1:
        raise InputError(f"{aligned.table.origin.name}: --sex needs one column named sex beside the sample IDs")
    column = aligned.table.column(names[0])
    words, numbers = column.cells.str.to_lowercase(), column.parsed
    marks = {code: words.is_in(spellings).to_numpy() | (numbers == code) for code, spellings in _WORDS.items()}
    if (unread := ~(np.any([*marks.values()], axis=0) | (column.categories() == ""))).any():
        raise column.error(unread, f"is not a sex: {_CODING}")
    if (numbers == 0).any() and (numbers == MALE).any() and not marks[FEMALE].any():
        raise InputError(f"{column}: 0 beside 1 could mean female, male or unknown; {_CODING}")
    return aligned.align(np.select([*marks.values()], [*marks], UNKNOWN_SEX), UNKNOWN_SEX).astype(np.int8)
