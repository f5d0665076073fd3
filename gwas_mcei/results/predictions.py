"""What `predict` writes: a table of scores, and weights for PLINK 2."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged
from gwas_mcei.results.files import file_stems, variant_table, write_table, write_text

log = logging.getLogger(__name__)

# With these, the one file serves both --score and --read-freq.
WEIGHT_COLUMNS = ("#ID", "ALT", "REF", "ALT_FREQS")


def check_replaceable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that is one of the run's inputs, or is no name for a text file."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.suffix in (".gz", ".parquet"):
        raise InputError(f"{path}: predict writes plain text; choose another name, such as {path.stem}")
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"{path} is an input and would be replaced; choose another name")


def write_scores(path: Path, table: pd.DataFrame) -> None:
    """A format with no family IDs gets PLINK's 0."""
    write_table(table.assign(FID=table["FID"].replace("", "0")), path)


def write_plink_weights(
    path: Path, variants: pd.DataFrame, rows: np.ndarray, frequencies: np.ndarray, weights: Mapping[str, np.ndarray]
) -> None:
    """Write the weights of some rows' effect alleles. PLINK splits a header at spaces, so names lose theirs."""
    own, ids = variant_table(variants.iloc[rows]), variant_table(variants)["snp"]
    placed = pl.concat_str("chromosome", "base_pair_location", "other_allele", "effect_allele", separator=":")
    if (ids.is_duplicated() | (ids == ".")).gather(rows).any():
        log.warning(
            "Variant IDs repeat, so %s names each by its place; give plink2 --set-all-var-ids '@:#:$r:$a'", path
        )
        own = own.with_columns(snp=placed)
    columns = dict(zip(WEIGHT_COLUMNS, (*own["snp", "effect_allele", "other_allele"], frequencies), strict=True))
    for name, stem in file_stems(list(weights)).items():
        header = re.sub(r"\s", "_", stem)
        while header in columns or header in ("ID", "CHROM", "OBS_CT"):
            header += "_"
        columns[header] = weights[name]
    with staged(path) as draft:
        write_text(draft, [pl.DataFrame(columns)])
