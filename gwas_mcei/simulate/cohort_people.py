"""Who is in a simulated cohort: the design, the families and their ancestry."""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.errors import InputError

MAX_SAMPLES = 2_000_000
MAX_VARIANTS = 20_000_000
MAX_POPULATIONS = 100


@dataclass(frozen=True, kw_only=True)
class CohortDesign:
    """The shape of a cohort.

    fst: how far each population has drifted from their common ancestor.
    admixed: the share of families with ancestry from several populations.
    cline: the Fst between the two ends of a line along which every population is spread.
    siblings: the share of samples in sibships of `sibship_size`.
    duplicates: the share of samples that repeat another's genotypes.
    inbred: whether every sample is a homozygous line.
    ld_block: the number of neighbouring variants that share haplotypes; 1 makes variants independent.
    inversion: whether the middle half of chromosome 1 is a polymorphic inversion.
    missing: the share of calls that are missing.
    rare: the share of variants with an ancestral frequency from 0.1% to 1%.
    """

    n_samples: int = 2000
    n_variants: int = 20000
    n_chromosomes: int = 22
    n_populations: int = 3
    fst: float = 0.05
    admixed: float = 0.1
    cline: float = 0.0
    siblings: float = 0.1
    sibship_size: int = 2
    duplicates: float = 0.0
    inbred: bool = False
    ld_block: int = 10
    inversion: bool = False
    missing: float = 0.005
    rare: float = 0.1

    def __post_init__(self) -> None:
        limits = {
            "n_samples": (10, MAX_SAMPLES),
            "n_variants": (1, MAX_VARIANTS),
            "n_chromosomes": (1, self.n_variants),
            "n_populations": (1, MAX_POPULATIONS),
            "sibship_size": (2, self.n_samples),
            "ld_block": (1, 1000),
            **dict.fromkeys(["fst", "cline", "missing", "rare"], (0, 0.9)),
            **dict.fromkeys(["admixed", "siblings"], (0, 1)),
            "duplicates": (0, 0.5),
        }
        for name, (low, high) in limits.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(
                    f"{name.removeprefix('n_').replace('_', ' ')} must be from {low} to {high:,}, not {value}"
                )


@dataclass(frozen=True, eq=False)
class People:
    """A cohort's samples. A family is one pair of parents; an unrelated sample is an only child.

    family, original: for each sample, its family and the sample that it duplicates (or itself).
    proportions, location: for each family, its shares of ancestry and its place from 0 to 1 on the cline.
    """

    family: np.ndarray
    original: np.ndarray
    proportions: np.ndarray
    location: np.ndarray


def draw_people(design: CohortDesign, rng: np.random.Generator) -> People:
    """Draw the families, with their samples in random order."""
    n_distinct = design.n_samples - round(design.duplicates * design.n_samples)
    n_sibships = round(design.siblings * n_distinct) // design.sibship_size
    n_families = n_distinct - n_sibships * (design.sibship_size - 1)
    sizes = np.where(np.arange(n_families) < n_sibships, design.sibship_size, 1)
    family = rng.permutation(np.repeat(np.arange(n_families), sizes))
    original = np.r_[np.arange(n_distinct), rng.permutation(n_distinct)[: design.n_samples - n_distinct]]

    proportions = np.zeros((n_families, design.n_populations))
    proportions[np.arange(n_families), np.arange(n_families) % design.n_populations] = 1
    admixed = rng.random(n_families) < design.admixed
    proportions[admixed] = rng.dirichlet(np.ones(design.n_populations), admixed.sum())
    return People(family[original], original, proportions, rng.random(n_families))
