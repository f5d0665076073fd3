"""Saddlepoint p-values and Firth effects for a binary trait, beyond two standard deviations.

Both depend on the samples only through their fitted risk and adjusted genotype, so samples are binned by the two.
That makes every later step cost a few hundred terms, whatever the size of the cohort.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, logit

from gwas_mcei.compiled import kernel
from gwas_mcei.outcome.firth import firth_effects
from gwas_mcei.outcome.logistic import fit_logistic
from gwas_mcei.outcome.refit import main_directions
from gwas_mcei.outcome.saddlepoint import two_sided_log_p
from gwas_mcei.outcome.scores import GroupNull, Scores
from gwas_mcei.outcome.tails import normal_deviate

RISK_BINS, GENOTYPE_BINS = 12, 20
LEAST_Z, MOST_LOG_ODDS = 2.0, 16.0
# A variant is strong if it adds this much variance to the log odds, which changes the rest of the model.
STRONG_Z, STRONG_VARIANCE = 5.0, 0.05
# Carriers are the samples with this share of the largest adjusted genotype, if they hold most of the information.
CARRIER_SIZE, CARRIERS_INFORMATION = 0.25, 0.8


@dataclass(frozen=True, eq=False)
class BinaryTails:
    """A null model's log odds, and the bin of each sample's."""

    null: GroupNull
    log_odds: np.ndarray
    bins: np.ndarray

    @classmethod
    def of(cls, null: GroupNull) -> "BinaryTails":
        log_odds = null.fitted.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
        return cls(null, log_odds, risk_bins(log_odds))

    def test(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        information = scores.information * scores.called
        effect, error = scores.score / information, np.sqrt(self.null.scale / information)
        z = effect / error
        log_p, notable = np.log(2) + log_ndtr(-np.abs(z)), np.flatnonzero(np.abs(z) > LEAST_Z)
        cells = np.empty((len(z), 3, RISK_BINS * GENOTYPE_BINS))
        for rows, variants, missing in scores.variants.tiles(notable):
            adjusted = np.ascontiguousarray(self.null.precision.times(variants.T).T / self.null.weights)
            cells[rows] = _binned(adjusted, expit(self.log_odds), self.bins)
            for place in np.flatnonzero(scores.called[rows] != 1):
                cells[rows[place]] = self._among_called(adjusted[place], ~missing[place])
        log_p[notable] = _log_p(z[notable], cells[notable])
        one_step, effect[notable] = (
            effect.copy(),
            _binned_effects(cells[notable], effect[notable], information[notable]),
        )
        # One step overshoots many times for a few carriers who are all cases.
        added = np.fmin(one_step**2, effect**2) * scores.power_sums()[0] / len(self.bins)
        strong = (np.abs(z) > STRONG_Z) & (added > STRONG_VARIANCE) & (scores.called == 1)
        for rows, variants, _ in scores.variants.tiles(np.flatnonzero(strong)):
            effect[rows] = self._refitted(variants, self.null.precision.times(variants.T).T, scores.score[rows])
        error[notable] = np.abs(effect[notable]) / normal_deviate(log_p[notable]).clip(1e-3)
        return effect, error, log_p

    def _among_called(self, adjusted: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Return the cells of the samples that have calls, at their own rate of cases."""
        log_odds, ones = self.log_odds[called], np.ones((called.sum(), 1))
        risk = expit(log_odds + fit_logistic(ones, self.null.values[called], np.full(1, 0.01), log_odds)[0])
        centred = adjusted[called] - np.average(adjusted[called], weights=risk * (1 - risk))
        return _binned(centred[None], risk, self.bins[called])[0]

    def _refitted(self, variants: np.ndarray, projected: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Return Firth's effects in the mixed model, with the fit free to move along its few main directions."""
        columns, penalty = main_directions(self.null, variants, projected)
        log_odds = np.broadcast_to(self.log_odds, variants.shape)
        return firth_effects(columns, np.ones(variants.shape), log_odds, score, penalty)


def risk_bins(log_odds: np.ndarray) -> np.ndarray:
    """Return each sample's bin, of equal width over the log odds that carry nearly all of the information."""
    ordered = np.sort(log_odds)
    information = np.cumsum(1 / (2 + 2 * np.cosh(ordered)))
    low, high = ordered[np.searchsorted(information, np.array([0.002, 0.998]) * information[-1])]
    return np.digitize(log_odds, np.linspace(low - 1e-9, high + 1e-9, RISK_BINS - 1)).astype(np.uint8)


def _binned_effects(cells: np.ndarray, one_step: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Return Firth's effects with a free intercept. Information beyond the cells' is the random terms' prior."""
    filled = np.argsort(cells[:, 0] == 0, axis=1, kind="stable")[
        :, : np.count_nonzero(cells[:, 0], axis=1).max(initial=1)
    ]
    counts, genotype, risk = np.take_along_axis(cells, filled[:, None], axis=2).transpose(1, 0, 2)
    own, penalty = np.sum(counts * genotype**2 * risk * (1 - risk), axis=1), np.zeros((len(cells), 2, 2))
    penalty[:, 1, 1] = np.maximum(information - own, 0)
    columns = np.stack([np.ones_like(genotype), genotype], axis=2)
    return firth_effects(columns, counts, logit(risk), one_step * information, penalty)


@kernel
def _binned(adjusted: np.ndarray, risk: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return (variants, 3, cells) counts of samples, their adjusted genotype and their risk."""
    cells, weights = np.zeros((len(adjusted), 3, RISK_BINS * GENOTYPE_BINS)), risk * (1 - risk)
    for variant in range(len(adjusted)):
        genotype, sums = adjusted[variant], np.zeros((cells.shape[2], 4))
        low = high = genotype[0]
        for value in genotype:
            low, high = min(low, value), max(high, value)
        density = (GENOTYPE_BINS - 0.01) / max(high - low, 1e-9)
        for sample in range(len(genotype)):
            cell = bins[sample] * GENOTYPE_BINS + int((genotype[sample] - low) * density)
            sums[cell, 0] += 1
            sums[cell, 1] += risk[sample]
            sums[cell, 2] += weights[sample]
            sums[cell, 3] += weights[sample] * genotype[sample]
        for cell in range(len(sums)):
            count = sums[cell, 0]
            cells[variant, 0, cell] = count
            cells[variant, 1, cell] = sums[cell, 3] / sums[cell, 2] if count else 0.0
            cells[variant, 2, cell] = sums[cell, 1] / count if count else 0.5
    return cells


@kernel
def _log_p(z: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the saddlepoint's log p-values, but none below the chance that every carrier goes the score's way."""
    log_p = np.empty(len(z))
    for variant in range(len(z)):
        filled = np.flatnonzero(cells[variant, 0])
        counts, genotype, risk = cells[variant, 0][filled], cells[variant, 1][filled], cells[variant, 2][filled]
        values, chances = np.empty((len(risk), 2)), np.empty((len(risk), 2))
        least_size = CARRIER_SIZE * np.abs(genotype).max()
        whole = carried = floor = 0.0
        for term in range(len(risk)):
            values[term, 0], values[term, 1] = -risk[term], 1 - risk[term]
            chances[term, 0], chances[term, 1] = 1 - risk[term], risk[term]
            information = counts[term] * genotype[term] ** 2 * risk[term] * (1 - risk[term])
            whole += information
            if abs(genotype[term]) >= least_size:
                carried += information
                floor += counts[term] * np.log(chances[term, int(genotype[term] * z[variant] > 0)])
        log_p[variant] = two_sided_log_p(z[variant], counts, genotype, values, chances, 0.0)
        if carried > CARRIERS_INFORMATION * whole:
            log_p[variant] = max(log_p[variant], floor - np.log(2))
    return log_p
