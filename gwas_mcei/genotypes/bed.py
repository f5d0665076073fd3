"""PLINK 1 filesets (.bed, .bim, .fam), read in place."""

from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.files import WatchedFile, existing_file, read_rows
from gwas_mcei.genotypes.packing import packed_width
from gwas_mcei.genotypes.plink_text import read_samples, read_variants
from gwas_mcei.genotypes.source import Genotypes

VARIANT_MAJOR, SAMPLE_MAJOR = b"\x6c\x1b\x01", b"\x6c\x1b\x00"


@dataclass(frozen=True)
class BedReader:
    """Reads a variant-major .bed, whose rows are already packed blocks."""

    file: WatchedFile
    width: int

    def read(self, rows: np.ndarray) -> np.ndarray:
        with self.file.unchanged(), FileIO(self.file.path) as file:
            return read_rows(file, rows, width=self.width, offset=len(VARIANT_MAJOR))


def open_bed(path: Path) -> Genotypes:
    """Open the fileset that a .bed belongs to."""
    bim, fam = (existing_file(path.with_suffix(ending), ".gz") for ending in (".bim", ".fam"))
    bed = WatchedFile.at(path)
    with path.open("rb") as file:
        magic = file.read(len(VARIANT_MAJOR))
    if magic not in (VARIANT_MAJOR, SAMPLE_MAJOR):
        raise InputError(f"{path} is not a PLINK .bed: it starts with bytes '{magic.hex(' ')}', not '6c 1b 01'")
    samples, variants = read_samples(fam), read_variants(bim)
    n_rows, n_columns = (len(variants), len(samples)) if magic == VARIANT_MAJOR else (len(samples), len(variants))
    if bed.size != (size := len(magic) + n_rows * packed_width(n_columns)):
        raise InputError(
            f"{path} has {bed.size:,} bytes, but the {len(samples):,} samples of {fam.name} and the {len(variants):,} "
            f"variants of {bim.name} need {size:,}: it is truncated, or the three files do not belong together"
        )
    reader = BedReader(bed, packed_width(n_columns))
    return Genotypes(samples, variants, reader, files=(path, bim, fam), trait_file=fam)
