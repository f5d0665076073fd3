"""Log hazard ratios, and saddlepoint p-values beyond two standard deviations.

Given the baseline hazard, the events among samples of like genotype are a Poisson count. So both need only a few
cells, each with its expected events. A strong variant changes who is left at risk, and gets Cox's own fit.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr

from gwas_mcei.compiled import kernel
from gwas_mcei.outcome import cox
from gwas_mcei.outcome.newton import maximise
from gwas_mcei.outcome.refit import main_directions
from gwas_mcei.outcome.saddlepoint import two_sided_log_p
from gwas_mcei.outcome.scores import GroupNull, Scores
from gwas_mcei.outcome.tails import normal_deviate

GENOTYPE_BINS, LEAST_Z = 48, 2.0
# The cells' effect is too small by about half of chi-square / samples.
STRONG_Z, STRONG_SHARE = 3.0, 0.01
# The log prior is -QUARTIC effect^4 / 4: next to nothing, unless no carrier has an event and the estimate is infinite.
QUARTIC = 0.005
# A Poisson count is the limit of many trials with this chance.
TRIAL_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class SurvivalTails:
    null: GroupNull

    def test(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        null, information, score = self.null, scores.information * scores.called, scores.score
        z, error = score / np.sqrt(null.scale * information), np.sqrt(null.scale / information)
        expected = scores.classes * (information / scores.power_sums()[0])[:, None]
        effect = _effects(expected, np.arange(3) - scores.mean[:, None], score, information)
        log_p = np.log(2) + log_ndtr(-np.abs(z))
        # With no censoring the whole correction is exact. With few events half of it gives about the mid-p value.
        stepped = (1 + null.values[:, cox.EVENT].mean()) / 2
        for rows, variants, _ in scores.variants.tiles(np.flatnonzero(np.abs(z) > LEAST_Z)):
            projected = null.precision.times(variants.T).T
            expected, genotype = _binned(np.ascontiguousarray(projected), null.weights)
            expected *= scores.called[rows, None]
            effect[rows] = _effects(expected, genotype, score[rows], information[rows])
            strong = np.abs(z[rows]) > max(STRONG_Z, np.sqrt(STRONG_SHARE * len(null.weights)))
            for row, variant, own in zip(rows[strong], variants[strong], projected[strong], strict=True):
                effect[row], lost = self._refitted(variant, own, score[row])
                z[row] /= np.sqrt(max(1 - lost / scores.information[row], 0.5))
            log_p[rows] = _log_p(z[rows], expected, genotype, stepped)
        deviate = normal_deviate(log_p)
        return effect, np.where(deviate > 1e-3, np.abs(effect) / deviate, error), log_p

    def _refitted(self, variant: np.ndarray, projected: np.ndarray, score: float) -> tuple[float, float]:
        """Return the effect, and the information that the drift of the variant's mean among those at risk takes."""
        null = self.null
        (columns,), (penalty,) = main_directions(null, variant[None], projected[None])
        penalty[-1, -1] += QUARTIC
        likelihood, derivatives = partial(cox.log_likelihood, null.values), partial(cox.derivatives, null.values)
        residual, information = derivatives(null.fitted, columns)
        pull = np.append(np.zeros(len(penalty) - 1), score) - residual @ columns
        coefficients, _ = maximise(likelihood, derivatives, columns, penalty, null.fitted, pull=pull)
        return coefficients[-1], null.weights @ columns[:, -1] ** 2 - information[-1, -1]


@kernel
def _binned(projected: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (variants, cells) expected events and mean adjusted genotypes."""
    expected, sums = np.zeros((2, len(projected), GENOTYPE_BINS))
    inverse = 1 / weights
    for variant in range(len(projected)):
        own, low, high = projected[variant], 0.0, 0.0
        for sample in range(len(own)):
            low, high = min(low, own[sample] * inverse[sample]), max(high, own[sample] * inverse[sample])
        density = (GENOTYPE_BINS - 0.01) / max(high - low, 1e-9)
        for sample in range(len(own)):
            cell = int((own[sample] * inverse[sample] - low) * density)
            expected[variant, cell] += weights[sample]
            sums[variant, cell] += own[sample]
    return expected, sums / np.maximum(expected, 1e-300)


@kernel
def _effects(expected: np.ndarray, genotype: np.ndarray, score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return Poisson regression's effects with a free intercept. Information beyond the cells' is a prior's."""
    effects = np.zeros(len(score))
    for variant in range(len(score)):
        effect = start = precision = 0.0
        for step in range(100):
            total = mass = first = second = 0.0
            for cell in range(expected.shape[1]):
                own, value = expected[variant, cell], genotype[variant, cell]
                part = own * math.exp(min(effect * value, 200.0)) if step and own else own
                total, mass, first, second = total + own, mass + part, first + part * value, second + part * value**2
            slope, curvature = total * first / mass, total * (second / mass - (first / mass) ** 2)
            if not step:
                start, precision = slope, max(information[variant] - curvature, 0.0)
            gradient = score[variant] - (slope - start) - precision * effect - QUARTIC * effect**3
            change = gradient / (curvature + precision + 3 * QUARTIC * effect**2)
            effect += max(min(change, 1.0), -1.0)
            if abs(change) < 1e-4:
                break
        effects[variant] = effect
    return effects


@kernel
def _log_p(z: np.ndarray, expected: np.ndarray, genotype: np.ndarray, stepped: float) -> np.ndarray:
    log_p, values, chances = np.empty(len(z)), np.empty((GENOTYPE_BINS, 2)), np.empty((GENOTYPE_BINS, 2))
    values[:, 0], values[:, 1] = -TRIAL_CHANCE, 1 - TRIAL_CHANCE
    chances[:, 0], chances[:, 1] = 1 - TRIAL_CHANCE, TRIAL_CHANCE
    for variant in range(len(z)):
        filled = np.flatnonzero(expected[variant])
        counts, own = expected[variant][filled] / TRIAL_CHANCE, genotype[variant][filled]
        log_p[variant] = two_sided_log_p(z[variant], counts, own, values, chances, stepped)
    return log_p
