"""How many copies of a chromosome each sample has, and calls that contradict it."""

import numpy as np

from gwas_mcei.genotypes.chromosomes import MT, X, Y
from gwas_mcei.genotypes.packing import is_packed, to_dense, to_packed
from gwas_mcei.genotypes.source import FEMALE, MALE

# One copy coded 0 or 2 varies twice as much as two copies do.
HAPLOID_VARIATION = 1.45


def ploidy(kind: int, sex: np.ndarray, autosomal: int = 2) -> np.ndarray:
    """Return each sample's copies of a kind of chromosome. A single copy is still coded 0 or 2."""
    if kind in (X, Y):
        return np.where(sex == MALE, 1, 2) if kind == X else np.where(sex == FEMALE, 0, 1)
    return np.full(len(sex), 1 if kind == MT else autosomal)


def sex_covariates(kind: int, sex: np.ndarray) -> np.ndarray | None:
    """Return the covariates that a test on this kind of chromosome adds."""
    return np.column_stack([sex == MALE, sex == FEMALE]).astype(float) if kind in (X, Y) else None


def clean_calls(block: np.ndarray, kind: int, sex: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the block with impossible calls set missing, and which variants are diploid in everyone after all.

    A variant labelled X is pseudoautosomal if heterozygous males outnumber those with the minor homozygote. An
    uncertain haploid dosage can look heterozygous, so males must also vary no more than females do.
    """
    diploid = np.zeros(len(block), bool)
    if kind not in (X, Y):
        return block, diploid
    values = np.array(to_dense(block, len(sex)))
    heterozygous = (values == 1) & (ploidy(kind, sex) == 1)
    if kind == X:
        males = np.rint(values[:, sex == MALE])
        diploid = np.sum(males == 1, axis=1) > np.minimum(np.sum(males == 0, axis=1), np.sum(males == 2, axis=1))
        diploid &= ~(_variation(values[:, sex == MALE]) > HAPLOID_VARIATION * _variation(values[:, sex == FEMALE]))
    values[(heterozygous & ~diploid[:, None]) | (ploidy(kind, sex) == 0)] = np.nan
    return to_packed(values) if is_packed(block) else values, diploid


def _variation(values: np.ndarray) -> np.ndarray:
    """Return each variant's variance over the most that its mean allows, or NaN if it has no minor allele."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, square = (np.nansum(each, axis=1) / np.sum(~np.isnan(values), axis=1) for each in (values, values**2))
        return (square - mean**2) / (mean * (2 - mean))
