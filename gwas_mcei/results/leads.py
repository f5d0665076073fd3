"""Lead variants: the strongest of each clump of associated variants."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES, Genotypes
from gwas_mcei.results.files import VARIANT_COLUMNS, to_pandas

SIGNIFICANT, SUGGESTIVE = 5e-8, 1e-5
MAX_LEADS = 1000

# A small table. For thousands of them, a DataFrame each would take longer than their clumping.
Columns: TypeAlias = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Clumping:
    """A variant with p below `p` joins a stronger lead that is within `kb` and has r-squared of at least `r2`."""

    p: float = SUGGESTIVE
    r2: float = 0.1
    kb: float = 5000

    def __post_init__(self) -> None:
        if not (0 < self.r2 <= 1 and 0 <= self.kb < np.inf):
            raise InputError("--clump-r2 must be above 0 and at most 1, and --clump-kb must not be negative")


def check_threshold(threshold: float) -> None:
    """Refuse a significance threshold that is not a p-value."""
    if not 0 < threshold < 1:
        raise InputError(f"--threshold must be a p-value between 0 and 1, not {threshold:g}")


def among_samples(genotypes: Genotypes, iids: pd.Series) -> Genotypes | None:
    """Return the genotypes of a scan's samples, or None if they have none of them."""
    analysed = np.flatnonzero(genotypes.samples["iid"].isin(iids))
    return genotypes.select_samples(analysed) if len(analysed) else None


def genotype_rows(hits: pd.DataFrame, genotypes: Genotypes) -> np.ndarray | None:
    """Return each result row's variant in the genotypes, or None if any is not there."""
    keys = list(VARIANT_COLUMNS.values())
    variants = genotypes.variants
    near = np.flatnonzero(variants["position"].isin(hits["base_pair_location"]))
    known = variants.iloc[near].rename(columns=VARIANT_COLUMNS)[keys].assign(row=near)
    # LD is the same whichever allele a reader counts.
    turned = known.rename(columns={"effect_allele": "other_allele", "other_allele": "effect_allele"})
    known = pd.concat([known, turned]).drop_duplicates(keys)
    rows = hits[keys].merge(known, how="left", on=keys)["row"]
    return None if rows.isna().any() else rows.to_numpy(np.int64)


def clump_hits(
    hits: pl.DataFrame, clumping: Clumping, genotypes: Genotypes | None, rows: np.ndarray | None = None
) -> tuple[Columns, bool]:
    """Return the leads among result rows, and whether LD decided them: it does if the genotypes have them all."""
    if genotypes is not None and rows is None:
        rows = genotype_rows(to_pandas(hits), genotypes)
    by_ld = genotypes is not None and rows is not None
    columns = {column.name: column.to_numpy() for column in hits}
    return clump(columns, clumping, genotypes if by_ld else None, rows), by_ld


def clump(
    hits: Columns, clumping: Clumping, genotypes: Genotypes | None = None, rows: np.ndarray | None = None
) -> Columns:
    """Return the leads among `hits`, strongest first, with each clump's size and extent.

    Without genotypes, and the hits' `rows` in them, distance alone decides.
    """
    chromosome, position = pd.factorize(hits["chromosome"])[0], hits["base_pair_location"]
    free = np.ones(len(position), bool)
    leads: list[tuple[int, int, int, int]] = []
    for lead in np.argsort(-hits["neg_log_10_p_value"], kind="stable"):
        if not free[lead]:
            continue
        if len(leads) == MAX_LEADS:
            break
        free[lead] = False
        near = (np.abs(position - position[lead]) <= 1000 * clumping.kb) & (position > 0) & (position[lead] > 0)
        if genotypes is not None:  # A variant with no position may be anywhere on its chromosome: LD tells.
            near |= (position <= 0) | (position[lead] <= 0)
        members = np.flatnonzero(free & near & (chromosome == chromosome[lead]))
        if genotypes is not None and rows is not None and len(members):
            members = members[r_squared(genotypes, rows[lead], rows[members]) >= clumping.r2 - 1e-6]
        free[members] = False
        span = position[np.append(members, lead)]
        span = span[span > 0] if span.max() > 0 else span
        leads.append((lead, len(members) + 1, span.min(), span.max()))
    index, size, start, end = np.array(leads, np.int64).reshape(-1, 4).T
    extent = {"clump_variants": size, "clump_start": start, "clump_end": end}
    return {name: values[index] for name, values in hits.items()} | extent


def r_squared(genotypes: Genotypes, lead: int, others: np.ndarray) -> np.ndarray:
    """Return the squared correlation of one row of the genotypes with each of some others."""
    target = _unit_rows(genotypes.dense(np.array([lead])))[0]
    step = max(1, DENSE_BLOCK_BYTES // (16 * genotypes.n_samples))
    blocks = (genotypes.dense(others[start : start + step]) for start in range(0, len(others), step))
    return np.concatenate([_unit_rows(block) @ target for block in blocks]) ** 2


def _unit_rows(counts: np.ndarray) -> np.ndarray:
    """Centre each row, with missing calls at the mean, and scale it to length one."""
    missing = np.isnan(counts)
    counts[missing] = 0
    counts -= (counts.sum(1) / np.maximum((~missing).sum(1), 1)).astype(np.float32)[:, None]
    counts[missing] = 0
    return counts / np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1e-6)
