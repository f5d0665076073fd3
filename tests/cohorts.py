"""Genotypes in memory, and plain dense twins of what the scan computes."""

import numpy as np
import pandas as pd

from gwas_mcei.genotypes.packing import to_packed
from gwas_mcei.genotypes.source import Genotypes, MemoryReader

NUMBERS = ["beta", "standard_error", "effect_allele_frequency", "neg_log_10_p_value", "n"]


def in_memory(counts, chromosomes=4, sex=0, dosages=False):
    counts = np.asarray(counts, np.float32)
    m, n = counts.shape
    if isinstance(chromosomes, int):
        chromosomes = 1 + np.arange(m) * chromosomes // m
    samples = pd.DataFrame({"fid": "f", "iid": [f"s{i}" for i in range(n)], "sex": np.zeros(n, np.int8) + np.int8(sex)})
    variants = pd.DataFrame({"chromosome": np.asarray(chromosomes).astype(str), "id": [f"v{j}" for j in range(m)]})
    variants = variants.assign(
        position=1 + 1000 * np.arange(m), effect_allele="A", other_allele="G", multiallelic=False
    )
    return Genotypes(samples, variants, MemoryReader(counts if dosages else to_packed(counts)), has_dosages=dosages)


def table(genotypes, **columns):
    return pd.DataFrame({"FID": genotypes.samples["fid"], "IID": genotypes.samples["iid"], **columns})


def independent(rng, m, n, missing=0.0):
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, (m, 1)), (m, n)).astype(np.float32)
    counts[rng.random((m, n)) < missing] = np.nan
    return counts


def structured(rng, m, population, fst=0.1):
    base = rng.uniform(0.1, 0.9, (m, 1))
    frequency = rng.beta(base * (1 / fst - 1), (1 - base) * (1 / fst - 1), (m, population.max() + 1))
    return rng.binomial(2, frequency[:, population]).astype(np.float32)


def imputed(counts):
    counts = counts.astype(float)
    return np.where(np.isnan(counts), np.nanmean(counts, axis=-1, keepdims=True), counts)


def standardised(counts):
    """As the model panel has them: a missing call takes the mean, to the nearest 1/63."""
    counts = np.where(np.isnan(counts), np.rint(63 * imputed(counts)) / 63, counts)
    return (counts - counts.mean(axis=1, keepdims=True)) / counts.std(axis=1, keepdims=True)


def z_scores(results):
    return (results["beta"] / results["standard_error"]).to_numpy()


def assert_same(one, other, tolerance=1e-6):
    pd.testing.assert_frame_equal(
        one[["snp", "status"]].reset_index(drop=True), other[["snp", "status"]].reset_index(drop=True)
    )
    np.testing.assert_allclose(
        one[NUMBERS].to_numpy(float), other[NUMBERS].to_numpy(float), rtol=tolerance, atol=tolerance
    )
