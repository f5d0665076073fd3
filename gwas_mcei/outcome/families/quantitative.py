"""Quantitative traits: a linear model, and Student's t unless the residuals contradict it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gwas_mcei.outcome.evidence import beyond_chance
from gwas_mcei.outcome.families.base import Family, Regression
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.scores import GroupNull, Scores
from gwas_mcei.outcome.tails import ResidualLaw, t_log_p

LEAST_Z = 2.0
# A variant is strong if its own effect would shape the residuals that it is judged by.
STRONG_Z, STRONG_SHARE = 5.0, 0.02


class Quantitative(Family):
    name, linear = "quantitative", True

    def prepare(
        self, values: np.ndarray, basis: np.ndarray, n_covariates: int, *, inverse_normal: bool
    ) -> tuple[np.ndarray, float]:
        values, covariates = rank_normal(values) if inverse_normal else values - values.mean(), basis[:, :n_covariates]
        largest = np.abs(values).max()
        values = values / largest
        if np.abs(values - basis @ np.linalg.lstsq(basis, values, rcond=1e-9)[0]).max() <= 1e-9:
            raise UnfitTraitError("the covariates explain all of it")
        values -= covariates @ (covariates.T @ values) / len(values)
        return values / values.std(), float(largest * values.std())

    def regress(
        self,
        values: np.ndarray,
        basis: np.ndarray,
        offset: np.ndarray,
        prior_variances: np.ndarray,
        start: np.ndarray | None = None,
    ) -> Regression:
        return Regression(offset, np.zeros(basis.shape[1]), 0.0)

    def weights(self, fitted: np.ndarray) -> np.ndarray:
        return np.ones_like(fitted)

    def score(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return values - fitted

    def noise_variance(self, noise_weights: np.ndarray) -> float:
        return float(np.mean(1 / noise_weights))

    def heritability(
        self, spectrum: Spectrum, variances: Variances, fitted: np.ndarray, spread: float, along_z: float
    ) -> Heritability:
        genetic, noise = variances.genetic * spread, variances.noise * self.noise_variance(spectrum.weights)
        total = genetic + noise + along_z
        slope = spread * variances.noise * noise / ((genetic + noise) * total)
        error = min(slope * spectrum.ratio_error(variances.genetic / variances.noise), 1)
        return Heritability(genetic / total, error, along_z / total, "observed")

    def tails(self, null: GroupNull, *, robust: bool) -> "StudentTails":
        return RobustTails.of(null) if robust else StudentTails(null)


@dataclass(frozen=True, eq=False)
class StudentTails:
    """With the variant in the model the residual variance falls, which makes the statistic Student's t."""

    null: GroupNull

    def test(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        null, effect = self.null, scores.score / scores.information
        explained = scores.score * effect / null.total
        variance = null.scale * scores.called / scores.information
        error = self._error(scores, effect / np.sqrt(variance), variance, explained)
        return effect, error, t_log_p(effect / error, null.freedom - 1)

    def _error(self, scores: Scores, z: np.ndarray, variance: np.ndarray, explained: np.ndarray) -> np.ndarray:
        return np.sqrt(variance * (1 - explained).clip(1e-12) * self.null.freedom / (self.null.freedom - 1))


@dataclass(frozen=True, eq=False)
class RobustTails(StudentTails):
    """Student's t, with the error of the samples that carry a score if theirs is not the model's beyond chance.

    expected: each residual's variance under the model. unevenness: the mean of its square, over its squared mean.
    kurtosis: of the standardised residuals. law: their distribution, if it is not normal.
    """

    expected: np.ndarray
    unevenness: float
    kurtosis: float
    law: ResidualLaw | None

    @classmethod
    def of(cls, null: GroupNull) -> "RobustTails":
        expected = null.precision.diagonal()
        expected = expected.clip(1e-3 * np.median(expected))
        squares = null.residual**2 / expected
        moments = (float(np.mean(each**2) / np.mean(each) ** 2) for each in (expected, squares))
        return cls(null, expected, *moments, ResidualLaw.of(null.residual / np.sqrt(expected)))

    def _error(self, scores: Scores, z: np.ndarray, variance: np.ndarray, explained: np.ndarray) -> np.ndarray:
        error = super()._error(scores, z, variance, explained)
        chance = self.unevenness * scores.power_sum(4) / scores.power_sum(2) ** 2
        factor = self._shrunk(scores.carried / scores.called, chance)
        notable = np.abs(z) > LEAST_Z * np.sqrt(np.minimum(factor, 1))
        strong = (np.abs(z) > STRONG_Z) & (explained > STRONG_SHARE)
        laws = {}
        for rows, variants, _ in scores.variants.tiles(np.flatnonzero(strong | (notable & (factor != 1)))):
            # A variant's own effect is no part of its noise.
            projected, information = self.null.precision.times(variants.T).T, scores.information[rows, None]
            left = self.null.residual - projected * (scores.score[rows, None] / information)
            expected = np.maximum(self.expected - projected**2 / information, 1e-3 * self.expected)
            weights = (projected / self.expected) ** 2
            observed, modelled = (np.sum(weights * each, axis=1) / each.sum(axis=1) for each in (left**2, expected))
            factor[rows] = self._shrunk(observed / modelled / scores.called[rows], chance[rows])
            for place in np.flatnonzero(strong[rows]):
                laws[rows[place]] = ResidualLaw.of(left[place] / np.sqrt(expected[place]))
        narrowed = np.minimum(factor, 1)
        widened = error * np.sqrt(factor)
        if self.law is not None and len(rows := np.flatnonzero(notable & ~strong)):
            deviate = z[rows] / np.sqrt(narrowed[rows])
            kept = (self.law.tempered(deviate, scores.classes[rows], scores.mean[rows]) / deviate) ** 2
            tempered = super()._error(scores, z[rows], (variance * narrowed)[rows] / kept, explained[rows] * kept)
            widened[rows] = np.maximum(widened[rows], tempered)
        for row, law in laws.items():
            if law is not None:
                deviate = z[[row]] * np.sqrt(variance[row] / narrowed[row]) / error[row]
                kept = law.tempered(deviate, scores.classes[[row]], scores.mean[[row]])[0] / deviate[0]
                widened[row] = max(widened[row], error[row] * np.sqrt(narrowed[row]) / kept)
        return widened

    def _shrunk(self, factor: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Heavy tails make a small variance among few carriers likely, and excuse no large one."""
        return beyond_chance(factor, chance * np.where(factor > 1, 2, max(self.kurtosis - 1, 2)))


def rank_normal(values: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the ranks, with Blom's offset; ties share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[level]
    return ndtri((ranks - 3 / 8) / (len(values) + 1 / 4))
