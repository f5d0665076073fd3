"""The share of a scan's tests that count as independent, from the LD in a few stretches of its variants.

Where N neighbouring tests pass a line together they make one false finding, so the expected number of findings is
p times the sum over variants of E[1/N | this variant passes] (Naiman and Priebe's importance sampling).
"""

import numpy as np
from scipy.special import ndtri

from gwas_mcei.genotypes.packing import take_samples, to_dense
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.thresholds import ALPHA
from gwas_mcei.spans import evenly

STRETCHES, STRETCH_VARIANTS, MOST_SAMPLES = 20, 128, 500
# Rows are read whole, so a large cohort gets only the stretches that make 1% of its variants, or this many genotypes.
FEW_GENOTYPES = 50_000_000
# Neighbours have much the same N, so it is drawn for one variant in this many.
SPACING = 3


def independent_share(
    genotypes: Genotypes, rows: np.ndarray, samples: np.ndarray, z: np.ndarray, *, mac: float, maf: float
) -> float:
    """Return the effective number of tests among the ascending `rows`, over the number of those that can be tested.

    `z` is the confounder of `samples`. LD beyond a stretch is not seen, which errs toward a stricter threshold.
    """
    rng, n_samples = np.random.default_rng(0), len(samples)
    chosen = np.sort(rng.permutation(n_samples)[:MOST_SAMPLES])
    basis = np.linalg.qr(np.column_stack([np.ones(len(chosen)), z[chosen]]))[0].astype(np.float32)
    line, shares = -float(ndtri(ALPHA / len(rows) / 2)), []
    # A rare variant may be tested and yet have few carriers among the chosen samples, or none.
    least = max(mac * len(chosen) / n_samples, 2 * maf * len(chosen), 0.5)
    count = min(STRETCHES, -(-len(rows) // STRETCH_VARIANTS))
    starts = np.linspace(0, max(len(rows) - STRETCH_VARIANTS, 0), count).astype(int)
    affordable = max(len(rows) // 100, FEW_GENOTYPES // genotypes.n_samples) // STRETCH_VARIANTS
    for start in starts[evenly(count, max(affordable, 2))]:
        block = genotypes.reader.read(rows[start : start + STRETCH_VARIANTS])
        counts = to_dense(take_samples(block, samples[chosen]), len(chosen))
        missing = np.isnan(counts)
        counts[missing] = 0
        total, called = counts.sum(1), (~missing).sum(1, dtype=np.float32)
        counts += missing * (total / np.maximum(called, 1))[:, None]
        counts = counts[np.minimum(total, 2 * called - total) >= least]
        counts -= counts @ basis @ basis.T
        shares.append(_shares(counts / np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1e-3), line, rng))
    found = np.concatenate(shares)
    return round(float(found.mean()), 3) if len(found) else 1.0


def _shares(directions: np.ndarray, line: float, rng: np.random.Generator) -> np.ndarray:
    """Draw null statistics for some variants, each given that its own passes the line, and return 1/N."""
    correlation = directions[::SPACING] @ directions.T
    null = rng.standard_normal(directions[::SPACING].shape, np.float32) @ directions.T
    own = np.sqrt(line**2 + 2 * rng.exponential(size=len(null)))
    passing = np.abs(null + correlation * (own - null[:, ::SPACING].diagonal())[:, None]) >= line
    return 1 / np.maximum(passing.sum(1), 1)
