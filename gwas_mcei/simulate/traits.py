"""Traits with known causes, planted on any genotypes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes

CALLS_PER_BLOCK = 4_000_000


@dataclass(frozen=True, eq=False)
class PlantedTraits:
    """Traits and the truth about them.

    table: columns FID, IID and one for each trait, ready for `scan(pheno=...)`.
    causal: columns `trait`, `snp`, `effect` (per effect allele; on the liability if binary) and `row`.
    null: for each variant, whether its chromosome is free of causal variants.
    """

    table: pd.DataFrame
    causal: pd.DataFrame
    null: np.ndarray


def plant_traits(
    genotypes: Genotypes,
    *,
    n_traits: int = 1,
    n_causal: int | None = 20,
    heritability: float = 0.4,
    environment: np.ndarray | None = None,
    environment_share: float = 0.1,
    noise_df: float | None = None,
    noise_scale: np.ndarray | None = None,
    prevalence: float | None = None,
    min_maf: float = 0.01,
    seed: int = 0,
) -> PlantedTraits:
    """Return traits `trait1`, `trait2`... of variance about 1, each with its own causes on the 1st, 3rd... chromosomes.

    n_causal: how many variants of frequency `min_maf` or more have an effect; None for all. Their effects are
        normal on the scale of standardised genotypes, and together have the variance `heritability`.
    environment: (samples,) or (samples, traits) values, added with the variance `environment_share`.
    noise_df: the degrees of freedom of Student's t noise, in place of normal noise.
    noise_scale: (samples,) relative standard deviations of the noise.
    prevalence: make the traits binary, with this share of samples, the highest, as cases.
    """
    environment_share = 0 if environment is None else environment_share
    check_trait_options(heritability, environment_share, prevalence, n_causal)
    noise_share = max(0, 1 - heritability - environment_share)
    rng, shape = np.random.default_rng(seed), (genotypes.n_samples, n_traits)
    null = pd.factorize(genotypes.variants["chromosome"])[0] % 2 == 1
    candidates = np.flatnonzero(~null & ~genotypes.variants["multiallelic"].to_numpy())
    rows, effects, genetic = _draw_effects(
        genotypes, candidates, n_traits, n_causal if heritability else 0, min_maf, rng
    )

    scale = _scale_to(genetic, heritability)
    noise = rng.normal(size=shape) if noise_df is None else rng.standard_t(noise_df, shape)
    if noise_scale is not None:
        noise *= np.asarray(noise_scale)[:, None]
    values = genetic * scale + noise * _scale_to(noise, noise_share)
    if environment is not None:
        exposure = np.asarray(environment, float).reshape(shape[0], -1)
        values += (exposure - exposure.mean(axis=0)) * _scale_to(exposure, environment_share)
    if prevalence is not None:
        n_cases = np.clip(round(prevalence * shape[0]), 1, shape[0] - 1)
        values = (values >= np.sort(values, axis=0)[-n_cases]).astype(np.int64)

    names = np.array([f"trait{number + 1}" for number in range(n_traits)], object)
    ids = genotypes.samples[["fid", "iid"]].rename(columns=str.upper).reset_index(drop=True)
    trait, place = np.nonzero(effects.T)
    causal = {
        "trait": names[trait],
        "snp": genotypes.variants["id"].to_numpy()[rows[place]],
        "effect": effects[place, trait] * scale[trait],
        "row": rows[place],
    }
    return PlantedTraits(ids.join(pd.DataFrame(values, columns=names)), pd.DataFrame(causal), null)


def check_trait_options(
    heritability: float, environment_share: float, prevalence: float | None, n_causal: int | None
) -> None:
    """Refuse options that describe no trait."""
    if not (heritability >= 0 and environment_share >= 0 and heritability + environment_share <= 1):
        raise InputError("heritability and the environment's share must each be at least 0, and add up to at most 1")
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"prevalence must be between 0 and 1, not {prevalence}")
    if n_causal is not None and n_causal < 0:
        raise InputError(f"the number of causal variants must be at least 0, not {n_causal}")


def _scale_to(values: np.ndarray, variance: float) -> np.ndarray:
    deviation = values.std(axis=0)
    return np.sqrt(variance) / np.where(deviation > 1e-12 * np.abs(values).max(axis=0), deviation, np.inf)


def _centred(genotypes: Genotypes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return centred counts with 0 for missing calls, and the allele frequencies."""
    counts = genotypes.dense(rows)
    called = ~np.isnan(counts)
    mean = counts.sum(axis=1, where=called, dtype=float) / np.maximum(called.sum(axis=1), 1)
    return np.where(called, counts - mean[:, None], 0), mean / 2


def _draw_effects(
    genotypes: Genotypes,
    candidates: np.ndarray,
    n_traits: int,
    n_causal: int | None,
    min_maf: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ascending rows, their (rows, traits) effects, mostly 0, and the (samples, traits) genetic values."""
    step = max(1, CALLS_PER_BLOCK // genotypes.n_samples)
    # Variants are read in random order until there are enough common ones, so most of a large file stays unread.
    wanted = len(candidates) if n_causal is None else n_causal * n_traits
    order, found = rng.permutation(candidates), dict[int, float]()
    for start in range(0, len(order), step):
        if len(found) >= wanted:
            break
        block = order[start : start + step]
        centred, frequency = _centred(genotypes, block)
        common = (np.minimum(frequency, 1 - frequency) >= min_maf) & centred.any(axis=1)
        found.update(zip(block[common], frequency[common], strict=True))
    if len(found) < (1 if n_causal is None else n_causal):
        raise InputError(f"only {len(found)} variants are common enough to be causal: ask for fewer causal variants")

    pool = np.array(sorted(found), np.int64)
    effects = np.zeros((len(pool), n_traits))
    for trait in range(n_traits):
        chosen = rng.permutation(len(pool))[:n_causal]
        effects[chosen, trait] = rng.normal(size=len(chosen))
    rows, effects = pool[effects.any(axis=1)], effects[effects.any(axis=1)]
    genetic = np.zeros((genotypes.n_samples, n_traits))
    for start in range(0, len(rows), step):
        centred, frequency = _centred(genotypes, rows[start : start + step])
        effects[start : start + step] /= np.sqrt(2 * frequency * (1 - frequency))[:, None]
        genetic += centred.T @ effects[start : start + step]
    return rows, effects, genetic
