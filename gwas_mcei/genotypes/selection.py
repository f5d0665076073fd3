"""Choosing variants by name and place, and finding badly called samples."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import canonical
from gwas_mcei.genotypes.groups import chromosome_codes
from gwas_mcei.genotypes.packing import to_dense
from gwas_mcei.genotypes.products import spans
from gwas_mcei.genotypes.runtime import Runtime
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES, Genotypes, Reader


def on_chromosomes(variants: pd.DataFrame, wanted: Sequence[str]) -> np.ndarray:
    """Return which variants lie on the named chromosomes; `1-4` is a range, as in PLINK."""
    codes, keys = chromosome_codes(variants)
    chosen = np.zeros(len(keys), bool)
    numbers = np.array([int(key) if key.isdecimal() else -1 for key in keys])
    for name in wanted:
        first, dash, last = (canonical(part) for part in name.partition("-"))
        if dash and first.isdecimal() and last.isdecimal() and canonical(name) not in keys:
            chosen |= (int(first) <= numbers) & (numbers <= int(last))
        else:
            chosen |= np.array(keys) == canonical(name)
    if not chosen.any():
        raise InputError(f"--chr {','.join(wanted)} matches no variant; the genotypes have {', '.join(keys[:40])}")
    return chosen[codes]


def find_variants(variants: pd.DataFrame, names: Sequence[str], *, option: str) -> np.ndarray:
    """Return the row of each ID, which must name exactly one variant."""
    named = variants["id"][variants["id"].isin(names)]
    for name in names:
        if (count := int((named == name).sum())) != 1:
            raise InputError(f"{option}: the genotypes have {count or 'no'} variants named {name}")
    return named.index.to_numpy()


def sample_missingness(genotypes: Genotypes, rows: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Return the share of the given variants that each sample lacks."""
    blocks = [rows[span] for span in spans(len(rows), DENSE_BLOCK_BYTES // (4 * genotypes.n_samples) + 1)]
    runtime.count(len(rows) * genotypes.n_samples, 0)
    return runtime.sum(_missing, blocks, (genotypes.reader, genotypes.n_samples), stage="--mind")[0] / len(rows)


def _missing(rows: np.ndarray, shared: tuple[Reader, int]) -> tuple[np.ndarray, None]:
    reader, n_samples = shared
    return np.isnan(to_dense(reader.read(rows), n_samples)).sum(axis=0), None
