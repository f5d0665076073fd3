"""Opens genotypes of any format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.bed import open_bed
from gwas_mcei.genotypes.source import Genotypes

if TYPE_CHECKING:
    import xarray

PathLike: TypeAlias = str | os.PathLike[str]
GenotypeSource: TypeAlias = "PathLike | Sequence[PathLike] | xarray.DataArray | Genotypes"


def open_genotypes(
    source: GenotypeSource, *, format: str | None = None, sample_file: PathLike | None = None
) -> Genotypes:
    """Open genotypes for reading in blocks."""
    if isinstance(source, Genotypes):
        return source
    path = source if isinstance(source, str | os.PathLike) else source[0]
    bed = Path(f"{os.fspath(path).removesuffix('.bed')}.bed").absolute()
    if not bed.is_file():
        raise InputError(f"{bed}: no such file")
    return open_bed(bed)
