"""Simulated genotypes, a batch of variants at a time.

Each LD block has 64 ancestral haplotypes, and an allele is carried by a run of them. Populations differ in the
haplotypes' frequencies, drawn from a Dirichlet distribution; that gives a common allele the Balding-Nichols
distribution with the chosen Fst. Parents draw haplotypes from their ancestry and pass them on with recombination.
"""

from collections.abc import Iterator

import numpy as np

from gwas_mcei.genotypes.packing import pack_codes
from gwas_mcei.simulate.cohort_people import CohortDesign, People

N_COMMON, N_RARE = 48, 16
# Each haplotype has a number of slots in proportion to its frequency, so that one look-up draws it.
N_SLOTS = 2048
# Recombination and local ancestry act between the segments of a chromosome.
N_SEGMENTS = 8
CROSSOVER = 0.15
N_CLINE_KNOTS = 5
INVERTED_SEGMENTS = range(2, 6)
INVERSION_FREQUENCY, INVERSION_DRIFT = 0.35, 0.9
CALLS_PER_BATCH = 4_000_000


def chromosome_sizes(design: CohortDesign) -> np.ndarray:
    """Return the variants on each chromosome: at least one, and three times as many on the first as on the last."""
    ends = np.r_[0, np.linspace(3, 1, design.n_chromosomes).cumsum()]
    return 1 + np.diff(np.round(ends / ends[-1] * (design.n_variants - design.n_chromosomes))).astype(int)


def draw_genotypes(design: CohortDesign, people: People, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield packed blocks that together hold every variant in order."""
    n_knots = N_CLINE_KNOTS if design.cline else 1
    n_sources = design.n_populations * n_knots
    inverted = rng.random(4 * len(people.location)) < INVERSION_FREQUENCY
    step = design.ld_block * max(1, CALLS_PER_BATCH // max(design.n_samples * design.ld_block, n_sources * N_SLOTS))
    for chromosome, size in enumerate(chromosome_sizes(design)):
        bounds = np.minimum(np.ceil(np.linspace(0, size / design.ld_block, N_SEGMENTS + 1)) * design.ld_block, size)
        strands = rng.random((2, design.n_samples)) < 0.5
        for segment, length in enumerate(np.diff(bounds).astype(int)):
            in_inversion = design.inversion and chromosome == 0 and segment in INVERTED_SEGMENTS
            if not in_inversion or segment == INVERTED_SEGMENTS[0]:
                strands ^= rng.random(strands.shape) < CROSSOVER
            if not length:
                continue
            # A family's parents have the chromosomes 4f to 4f + 3.
            inherited = 4 * people.family + np.array([[0], [2]]) + strands[:, people.original]
            parental, carriers = np.unique(inherited[[0, 0]] if design.inbred else inherited, return_inverse=True)
            sources = _local_ancestry(people, parental // 4, n_knots, rng)
            if in_inversion:
                sources[inverted[parental]] = n_sources
            for start in range(0, length, step):
                n_variants = min(step, length - start)
                frequencies = _frequencies(design, -(-n_variants // design.ld_block), n_knots, in_inversion, rng)
                haplotypes = _draw_haplotypes(frequencies, sources, rng).take(carriers.reshape(2, -1), axis=1)
                yield _draw_calls(design, haplotypes, n_variants, rng)


def _local_ancestry(people: People, families: np.ndarray, n_knots: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a population, and one of the two nearest knots of the cline, for each parental chromosome."""
    thresholds = people.proportions[:, :-1].cumsum(axis=1)[families]
    population = (rng.random((len(families), 1)) >= thresholds).sum(axis=1)
    knot = (people.location[families] * (n_knots - 1) + rng.random(len(families))).astype(int)
    return population * n_knots + knot


def _drift(frequencies: np.ndarray, fst: float, rng: np.random.Generator) -> np.ndarray:
    if not fst:
        return frequencies
    drawn = rng.gamma(frequencies * (1 - fst) / fst)
    # Drift alone would lose half of the rare haplotypes from every population.
    drawn[..., N_COMMON:] += frequencies[..., N_COMMON:] * drawn.sum(axis=-1, keepdims=True) / 2
    drawn[..., N_COMMON:] *= 2 / 3
    return drawn / drawn.sum(axis=-1, keepdims=True)


def _frequencies(
    design: CohortDesign, n_blocks: int, n_knots: int, in_inversion: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return (blocks, sources, haplotypes) frequencies. In the inversion, the last source is the inverted form."""
    rare = 10 ** rng.uniform(-3, -2, (n_blocks, 1, N_RARE))
    common = rng.dirichlet(np.ones(N_COMMON), (n_blocks, 1)) * (1 - rare.sum(axis=2, keepdims=True))
    ancestral = np.concatenate([common, rare], axis=2)
    knots = [_drift(ancestral.repeat(design.n_populations, axis=1), design.fst, rng)]
    for _ in range(n_knots - 1):
        knots.append(_drift(knots[-1], 1 - (1 - min(2 * design.cline, 0.99)) ** (1 / (n_knots - 1)), rng))
    sources = np.stack(knots, axis=2).reshape(n_blocks, -1, N_COMMON + N_RARE)
    return np.concatenate([sources, _drift(ancestral, INVERSION_DRIFT, rng)], axis=1) if in_inversion else sources


def _draw_haplotypes(frequencies: np.ndarray, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (blocks, parental chromosomes) haplotype numbers."""
    n_blocks, n_sources, n_haplotypes = frequencies.shape
    ends = np.round(frequencies.cumsum(axis=2) * N_SLOTS).astype(int)
    numbers = np.tile(np.arange(n_haplotypes, dtype=np.uint8), n_blocks * n_sources)
    slots = numbers.repeat(np.diff(ends, axis=2, prepend=0).ravel())
    picks = rng.integers(N_SLOTS, size=(n_blocks, len(sources)), dtype=np.uint16) + sources * N_SLOTS
    picks += np.arange(n_blocks)[:, None] * (n_sources * N_SLOTS)
    return slots.take(picks)


def _draw_calls(design: CohortDesign, haplotypes: np.ndarray, n_variants: int, rng: np.random.Generator) -> np.ndarray:
    """Place alleles on (blocks, 2, samples) haplotypes, and return the packed calls."""
    shape = len(haplotypes), design.ld_block, 1
    # The runs of one block are variations on one run, which puts its variants in LD.
    middle = rng.uniform(0, N_COMMON, (len(haplotypes), 1, 1)) + rng.normal(0, 3, shape)
    length = np.exp(rng.uniform(1.5, 3.2, (len(haplotypes), 1, 1)) + rng.normal(0, 0.3, shape))
    length = np.clip(length.round(), 2, N_COMMON // 2)
    start = np.clip((middle - length / 2).round(), 0, N_COMMON - length)
    rare = rng.random(shape) < design.rare
    start = np.where(rare, N_COMMON + rng.integers(N_RARE, size=shape), start).astype(np.uint8)
    length = np.where(rare, 1, length).astype(np.uint8)

    # Bytes wrap round, so one comparison tests both ends of a run.
    first, second = ((haplotypes[:, None, side] - start < length) for side in (0, 1))
    swapped = rng.random(shape) < 0.5
    first ^= swapped
    second ^= swapped
    codes = (first | second).view(np.uint8)
    codes += codes
    codes += (first & second).view(np.uint8)
    calls = codes.reshape(-1, design.n_samples)[:n_variants]
    calls.put(rng.integers(calls.size, size=rng.poisson(-np.log1p(-design.missing) * calls.size)), 1)
    return pack_codes(calls)
