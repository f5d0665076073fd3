"""Saddlepoint p-values and Firth effects for a binary trait.

Both depend on the samples only through their fitted risk and adjusted genotype, so samples are first binned by
the two. That makes every later step cost a few hundred terms, whatever the size of the cohort.
"""

import math

import numpy as np

from gwas_mcei.association.saddlepoint import two_sided_log_p
from gwas_mcei.compiled import kernel

RISK_BINS, GENOTYPE_BINS = 12, 20
LEAST_Z = 2.0
MOST_FIRTH_STEPS = 200


def risk_bins(log_odds: np.ndarray) -> np.ndarray:
    """Return each sample's bin, of equal width over the log odds that carry nearly all of the information."""
    ordered = np.sort(log_odds)
    information = np.cumsum(1 / (2 + 2 * np.cosh(ordered.clip(-30, 30))))
    low, high = ordered[np.searchsorted(information, np.array([0.002, 0.998]) * information[-1])]
    return np.digitize(log_odds, np.linspace(low - 1e-9, high + 1e-9, RISK_BINS - 1)).astype(np.uint8)


@kernel
def refine_variants(
    adjusted: np.ndarray, risk: np.ndarray, bins: np.ndarray, z: np.ndarray, one_step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return log p-values and log odds ratios.

    adjusted: (variants, samples) genotypes less what the null model explains. z: the standardised scores.
    one_step: score over information, the effect that Firth's estimate replaces.
    """
    log_p, effects = np.empty(len(z)), np.empty(len(z))
    for variant in range(len(z)):
        counts, genotype, mean = _binned(adjusted[variant], risk, bins)
        values, chances = np.empty((len(mean), 2)), np.empty((len(mean), 2))
        information = 0.0
        for term in range(len(mean)):
            values[term, 0], values[term, 1] = -mean[term], 1 - mean[term]
            chances[term, 0], chances[term, 1] = 1 - mean[term], mean[term]
            information += counts[term] * genotype[term] ** 2 * mean[term] * (1 - mean[term])
        log_p[variant] = two_sided_log_p(z[variant], counts, genotype, values, chances)
        effects[variant] = firth_effect(one_step[variant] * information, counts, genotype, mean)
    return log_p, effects


@kernel
def _binned(genotype: np.ndarray, risk: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low = high = genotype[0]
    for value in genotype:
        low, high = min(low, value), max(high, value)
    density = (GENOTYPE_BINS - 0.01) / max(high - low, 1e-9)
    sums = np.zeros((RISK_BINS * GENOTYPE_BINS, 4))
    for sample in range(len(genotype)):
        cell = bins[sample] * GENOTYPE_BINS + int((genotype[sample] - low) * density)
        weight = risk[sample] * (1 - risk[sample])
        sums[cell, 0] += 1
        sums[cell, 1] += risk[sample]
        sums[cell, 2] += weight
        sums[cell, 3] += weight * genotype[sample]
    counts, means, centres, filled = np.empty(len(sums)), np.empty(len(sums)), np.empty(len(sums)), 0
    for cell in range(len(sums)):
        if sums[cell, 0]:
            counts[filled], means[filled] = sums[cell, 0], sums[cell, 1] / sums[cell, 0]
            centres[filled] = sums[cell, 3] / sums[cell, 2]
            filled += 1
    return counts[:filled], centres[:filled], means[:filled]


@kernel
def firth_effect(score: float, counts: np.ndarray, genotype: np.ndarray, mean: np.ndarray) -> float:
    """Return Firth's log odds ratio, with a free intercept, given score = sum of genotype * (outcome - mean)."""
    side = 1.0 if score > 0 else -1.0
    score = side * min(abs(score), _largest_score(counts, side * genotype, mean))
    intercept = effect = 0.0
    fitted = np.empty(len(mean))
    for _ in range(MOST_FIRTH_STEPS):
        total = first = second = 0.0
        for term in range(len(mean)):
            fitted[term] = 1 / (1 + (1 / mean[term] - 1) * math.exp(-intercept - effect * genotype[term]))
            weight = counts[term] * fitted[term] * (1 - fitted[term])
            total, first, second = (
                total + weight,
                first + weight * genotype[term],
                second + weight * genotype[term] ** 2,
            )
        determinant, on_intercept, on_effect = total * second - first**2, 0.0, score
        for term in range(len(mean)):
            x, weight = genotype[term], counts[term] * fitted[term] * (1 - fitted[term])
            leverage = weight * (second - 2 * first * x + total * x * x) / determinant
            pull = counts[term] * (mean[term] - fitted[term]) + leverage * (0.5 - fitted[term])
            on_intercept, on_effect = on_intercept + pull, on_effect + pull * x
        step = (total * on_effect - first * on_intercept) / determinant
        damping = 1 / max(1.0, abs(step))
        intercept += damping * (second * on_intercept - first * on_effect) / determinant
        effect += damping * step
        if abs(step) < 1e-5:
            break
    return effect


@kernel
def _largest_score(counts: np.ndarray, genotype: np.ndarray, mean: np.ndarray) -> float:
    """Return the score if the expected number of cases all had the highest genotypes."""
    cases = score = 0.0
    for term in range(len(mean)):
        cases, score = cases + counts[term] * mean[term], score - counts[term] * mean[term] * genotype[term]
    left = counts.copy()
    while cases > 1e-9:
        top = -1
        for term in range(len(mean)):
            if left[term] and (top < 0 or genotype[term] > genotype[top]):
                top = term
        if top < 0:
            break
        score, cases, left[top] = score + min(cases, left[top]) * genotype[top], cases - left[top], 0
    return score
