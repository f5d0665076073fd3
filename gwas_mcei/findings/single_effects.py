"""A sum of single effects, as in Wang, Sarkar, Carbonetto and Stephens (2020), fitted to scores and their correlation.

Each variant is scaled to x'Px = 1. An effect lies at one variant, any being as likely, with a normal prior whose
variance is fitted to it.
"""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.compiled import kernel

MOST_SWEEPS, TOLERANCE = 200, 1e-3
# Another start must raise the bound by this much, and effects are restarted together if they correlate this much.
LEAST_GAIN, NEIGHBOURS = 0.1, 0.1
LEAST_RESTARTED_CHI_SQUARE = 16
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Scored:
    """The variants that an effect may need, out of a region's `n_variants`. The others are taken as null.

    total: y'Py, on `freedom` degrees of freedom, or 0 of them if the noise is known to be 1.
    excess: a factor on the noise.
    """

    scores: np.ndarray
    correlation: np.ndarray
    n_variants: int
    total: float
    freedom: int
    excess: float


@dataclass(frozen=True, eq=False)
class Effects:
    """means: (effects, variants) posterior means. ratios: each effect's prior variance over the `noise`."""

    means: np.ndarray
    ratios: np.ndarray
    noise: float
    bound: float


def fit_effects(scored: Scored, most: int) -> Effects:
    """Add effects while the data support another, and then restart each away from its variants.

    Coordinate ascent alone stays at a variant that tags two causal ones better than either does.
    """
    size = len(scored.scores)
    best = _ascend(scored, np.empty((0, size)), np.ones(size, bool), most)
    tried = np.zeros(size, bool)
    while True:
        sizes = np.abs(best.means)
        leads = sizes.argmax(axis=1)
        waiting = np.flatnonzero(~tried[leads] & (best.ratios > LEAST_RESTARTED_CHI_SQUARE))
        if not len(waiting):
            return best
        effect = waiting[0]
        tried |= (barred := sizes[effect] > 0.01 * sizes[effect].max())
        apart = np.abs(scored.correlation[leads[effect], leads]) < NEIGHBOURS
        other = _ascend(scored, best.means[apart], ~barred, most)
        other = _ascend(scored, other.means, np.ones(size, bool), most)
        if other.bound > best.bound + LEAST_GAIN:
            best = other


def log_bayes_factors(chi_squares: np.ndarray, ratio: float) -> np.ndarray:
    """Return the evidence for an effect at each variant, given its chi-square beside the other effects."""
    return (chi_squares * ratio / (1 + ratio) - np.log1p(ratio)) / 2


def _ascend(scored: Scored, start: np.ndarray, allowed: np.ndarray, most: int) -> Effects:
    means, room = start, 2
    while True:
        means = np.vstack([means, np.zeros((min(room, most - len(means)), means.shape[1]))])
        sizes = scored.n_variants, float(scored.total), scored.freedom, float(scored.excess)
        ratios, noise, bound = _sweeps(scored.scores, scored.correlation, allowed, *sizes, means)
        if not ratios.all() or len(means) == most:
            return Effects(means[ratios > 0], ratios[ratios > 0], noise, bound)
        room = len(means)


@kernel
def _sweeps(
    scores: np.ndarray,
    correlation: np.ndarray,
    allowed: np.ndarray,
    n_variants: int,
    total: float,
    freedom: int,
    excess: float,
    means: np.ndarray,
) -> tuple[np.ndarray, float, float]:
    """Update each effect given the rest, in place. Return their ratios, the noise and the evidence's lower bound."""
    n_effects, size = means.shape
    fitted, ratios, remaining = np.zeros((n_effects, size)), np.zeros(n_effects), scores.copy()
    squares, chances, unexplained = np.empty(size), np.empty(size), total
    for effect in range(n_effects):
        _put_back(correlation, means[effect], fitted[effect], remaining)
    for effect in range(n_effects):
        for variant in range(size):
            unexplained -= means[effect, variant] * (scores[variant] + remaining[variant])
    bound = noise = -np.inf
    for _ in range(MOST_SWEEPS):
        noise = excess * (max(unexplained, 1e-6 * total) / freedom if freedom else 1.0)
        divergence, unexplained = 0.0, total
        for effect in range(n_effects):
            for variant in range(size):
                remaining[variant] += fitted[effect, variant]
                squares[variant] = remaining[variant] ** 2 / noise if allowed[variant] else 0.0
            ratio, evidence = _best_ratio(squares, n_variants, ratios[effect], chances)
            ratios[effect], shrinkage = ratio, ratio / (1 + ratio)
            second = along = 0.0
            outside = 1.0
            for variant in range(size):
                mean = shrinkage * remaining[variant] * allowed[variant]
                means[effect, variant] = chances[variant] * mean
                second += chances[variant] * (mean * mean + shrinkage * noise)
                along += means[effect, variant] * remaining[variant]
                outside -= chances[variant]
            divergence += (2 * along - second) / (2 * noise) - evidence + outside * shrinkage * (1 - shrinkage) / 2
            _put_back(correlation, means[effect], fitted[effect], remaining)
            unexplained += second
            for variant in range(size):
                unexplained -= means[effect, variant] * fitted[effect, variant]
        for effect in range(n_effects):
            for variant in range(size):
                unexplained -= means[effect, variant] * (scores[variant] + remaining[variant])
        misfit = freedom * np.log(max(unexplained, 1e-6 * total)) if freedom else unexplained
        earlier, bound = bound, -misfit / (2 * excess) - divergence
        if abs(bound - earlier) < TOLERANCE:
            break
    return ratios, noise, bound


@kernel
def _put_back(correlation: np.ndarray, means: np.ndarray, fitted: np.ndarray, remaining: np.ndarray) -> None:
    """Set an effect's part of the scores, and take it from what remains of them."""
    for variant in range(len(means)):
        fitted[variant] = 0
    for variant in range(len(means)):
        mean, row = means[variant], correlation[variant]
        if abs(mean) > _NEGLIGIBLE:
            for other in range(len(row)):
                fitted[other] += mean * row[other]
    for variant in range(len(means)):
        remaining[variant] -= fitted[variant]


@kernel
def _best_ratio(squares: np.ndarray, n_variants: int, ratio: float, chances: np.ndarray) -> tuple[float, float]:
    """Return the most likely prior variance and its log Bayes factor, and fill in each variant's chance.

    At the optimum, 1 + ratio is the posterior mean of the chi-square. A variant that is not given has one of 1.
    """
    top = 1.0
    for square in squares:
        top = max(top, square)
    ratio, evidence = ratio or top - 1, 0.0
    for _ in range(50):
        half = ratio / (1 + ratio) / 2
        mass = mean = (n_variants - len(squares)) * np.exp(half * (1 - top))
        for variant in range(len(squares)):
            exponent = half * (squares[variant] - top)
            chances[variant] = np.exp(exponent) if exponent > -30 else 0.0
            mass += chances[variant]
            mean += chances[variant] * squares[variant]
        evidence = np.log(mass / n_variants) + half * top - np.log1p(ratio) / 2
        if abs(mean / mass - 1 - ratio) < 1e-3 * (1 + ratio) or mean < 1.5 * mass:
            break
        ratio = mean / mass - 1
    is_null = evidence <= 0 or mean < 1.5 * mass
    for variant in range(len(squares)):
        chances[variant] = 0.0 if is_null else chances[variant] / mass
    return (0.0, 0.0) if is_null else (ratio, evidence)
