"""Saddlepoint tails of a weighted sum of independent discrete variables."""

import math

import numpy as np

from gwas_mcei.compiled import kernel

MOST_STEPS = 80


@kernel
def two_sided_log_p(
    z: float, counts: np.ndarray, weights: np.ndarray, values: np.ndarray, chances: np.ndarray, stepped: float
) -> float:
    """Return log P(|S| >= |z| sd(S)), where S sums counts[k] copies of weights[k] * X_k.

    X_k has mean 0, and takes values[k, s] with chances[k, s]. A z beyond the end of S's range, which the scaling
    of a mixed model can give, has the chance of that end. Where a few large jumps make the tail, it gets the share
    `stepped` of a correction for continuity.
    """
    variance = _cumulants(0.0, counts, weights, values, chances)[2]
    target = abs(z) * math.sqrt(variance)
    side = 1.0 if z > 0 else -1.0
    near, _ = _log_tail(target, counts, side * weights, values, chances, stepped)
    far, reached = _log_tail(target, counts, -side * weights, values, chances, stepped)
    return min(np.logaddexp(near, far) if reached else near, 0.0)


@kernel
def _log_tail(
    target: float, counts: np.ndarray, weights: np.ndarray, values: np.ndarray, chances: np.ndarray, stepped: float
) -> tuple[float, bool]:
    """Return log P(S >= target) by Barndorff-Nielsen's formula, and whether S can reach the target."""
    end = end_log_chance = 0.0
    for term in range(len(counts)):
        top = 0
        for place in range(values.shape[1]):
            if weights[term] * values[term, place] > weights[term] * values[term, top]:
                top = place
        end += counts[term] * weights[term] * values[term, top]
        end_log_chance += counts[term] * math.log(chances[term, top]) if weights[term] else 0.0
    if target >= end * (1 - 1e-9):
        return end_log_chance, target <= end * (1 + 1e-9)
    low, high, tilt = 0.0, np.inf, 0.0
    generating, slope, curvature = _cumulants(tilt, counts, weights, values, chances)
    for _ in range(MOST_STEPS):
        if abs(slope - target) < 1e-4 * math.sqrt(curvature):
            break
        low, high = (tilt, high) if slope < target else (low, tilt)
        step = tilt + (target - slope) / curvature
        tilt = step if low < step < high else (low + high) / 2 if high < np.inf else 2 * low
        generating, slope, curvature = _cumulants(tilt, counts, weights, values, chances)
    root = math.sqrt(2 * (tilt * target - generating))
    if stepped:  # Daniels's formula for a lattice, whose span is taken as the third cumulant over the second.
        jump = 100 * stepped * math.log(_cumulants(1.01 * tilt, counts, weights, values, chances)[2] / curvature)
        tilt *= -math.expm1(-jump) / jump if jump > 0 else 1
    deviate = root + math.log(tilt * math.sqrt(curvature) / root) / root
    if deviate < 30:
        log_tail = math.log(math.erfc(deviate / math.sqrt(2)) / 2)
    else:
        log_tail = -(deviate**2) / 2 - math.log(deviate * math.sqrt(2 * math.pi))
    # Near the end of the range the formula fails, and Chernoff's bound becomes exact.
    return max(min(-(root**2) / 2, log_tail), end_log_chance), True


@kernel
def _cumulants(
    tilt: float, counts: np.ndarray, weights: np.ndarray, values: np.ndarray, chances: np.ndarray
) -> tuple[float, float, float]:
    """Return S's cumulant generating function and its first two derivatives. Values ascend along each row."""
    generating = slope = curvature = 0.0
    for term in range(len(counts)):
        rate = tilt * weights[term]
        top = values[term, -1] if rate > 0 else values[term, 0]
        mass = first = second = 0.0
        for place in range(values.shape[1]):
            gap = values[term, place] - top
            part = chances[term, place] * (math.exp(rate * gap) if gap else 1.0)
            mass, first, second = mass + part, first + part * gap, second + part * gap * gap
        generating += counts[term] * (rate * top + math.log(mass))
        slope += counts[term] * weights[term] * (top + first / mass)
        curvature += counts[term] * weights[term] ** 2 * (second / mass - (first / mass) ** 2)
    return generating, slope, curvature
