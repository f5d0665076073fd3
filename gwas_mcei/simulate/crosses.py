"""A breeding population: inbred lines from crosses of one common parent, whose LD spans whole chromosomes."""

import numpy as np

MORGANS = 1.0
# Selfing to homozygosity doubles the crossovers between close markers.
MAP_EXPANSION = 2
POLYMORPHIC = 0.6


def cross_lines(
    rng: np.random.Generator, n_lines: int, n_crosses: int, n_markers: int, n_chromosomes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (markers, lines) counts of the allele that the common parent lacks, each marker's chromosome, and each
    line's cross.
    """
    cross, chromosome = np.arange(n_lines) % n_crosses, 1 + np.arange(n_markers) * n_chromosomes // n_markers
    switching = np.where(np.diff(chromosome, prepend=0), 0.5, MAP_EXPANSION * MORGANS * n_chromosomes / n_markers)
    from_other = np.logical_xor.accumulate(rng.random((n_markers, n_lines)) < switching[:, None], axis=0)
    differs = rng.random((n_markers, n_crosses)) < POLYMORPHIC
    return 2 * (from_other & differs[:, cross]).astype(np.float32), chromosome, cross
