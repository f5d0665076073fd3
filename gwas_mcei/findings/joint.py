"""The lead variants of a region's signals, fitted together in the mixed model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from gwas_mcei.association.base import SolvedTrait
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.tails import t_log_p

# The prior variance of an effect on a linear predictor: wide, but enough for a variant that separates the cases.
EFFECT_VARIANCE = 100.0
RIDGE = 1e-6


class Estimates(NamedTuple):
    """Each column's effect and z-score beside the others, and the variance of the trait on the effects' scale."""

    effects: np.ndarray
    z: np.ndarray
    variance: float


@dataclass(frozen=True, eq=False)
class Joint:
    """(columns, samples) centred values, and P times them."""

    trait: SolvedTrait
    values: np.ndarray
    projected: np.ndarray

    @classmethod
    def of(cls, trait: SolvedTrait, values: np.ndarray) -> "Joint":
        values = values.astype(np.float64)
        return cls(trait, values, trait.null.precision.times(values.T).T)

    def among(self, kept: np.ndarray) -> "Joint":
        return Joint(self.trait, self.values[kept], self.projected[kept])

    @lazy
    def scores(self) -> np.ndarray:
        return self.values @ self.trait.null.residual

    @lazy
    def _gram(self) -> np.ndarray:
        return self.values @ self.projected.T

    def inverse(self, kept: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the inverse of G'PG for some columns."""
        gram = self._gram[kept][:, kept]
        return np.linalg.inv(gram + np.diag(RIDGE * np.diag(gram)))

    def estimates(self) -> Estimates:
        return self._least_squares() if self.trait.family.linear else self._likelihood_ratios()

    def log_p(self, z: np.ndarray) -> np.ndarray:
        if self.trait.family.linear:
            return t_log_p(z, max(self.trait.null.freedom - len(self.values), 1))
        return np.log(2) + log_ndtr(-np.abs(z))

    def _spread(self, values: np.ndarray) -> float:
        """Return the variance that the covariates leave of some values."""
        covariates = self.trait.null.covariates
        return float(np.var(values - covariates @ (values @ covariates) / len(values)))

    @lazy
    def own_spreads(self) -> np.ndarray:
        """Return each column's variance given the covariates and the other columns."""
        along = self.values @ self.trait.null.covariates / (n := self.values.shape[1])
        covariance = self.values @ self.values.T / n - along @ along.T
        return 1 / np.diag(np.linalg.inv(covariance + np.diag(RIDGE * np.diag(covariance))))

    def _least_squares(self) -> Estimates:
        """The noise and the relatives' excess are those of what the columns leave."""
        null, inverse, scores = self.trait.null, self.inverse(), self.scores
        effects = inverse @ scores
        noise = max(null.total - effects @ scores, RIDGE * null.total) / max(null.freedom - len(effects), 1)
        if null.sharing:
            noise *= null.sharing.excess((null.residual - effects @ self.projected) / np.sqrt(noise))
        return Estimates(effects, effects / np.sqrt(noise * np.diag(inverse)), self._spread(null.values))

    def _likelihood_ratios(self) -> Estimates:
        """Scores at the null would take a large effect's curvature for further signals."""
        (basis, offset, priors), family, null = self.model(), self.trait.family, self.trait.null
        whole, z = family.regress(null.values, basis, offset, priors), np.empty(len(self.values))
        effects = whole.coefficients[-len(z) :]
        for column in range(-len(z), 0):
            rest, start = np.delete(basis, column, axis=1), np.delete(whole.coefficients, column)
            without = family.regress(null.values, rest, offset, np.delete(priors, column), start)
            z[column] = np.sign(effects[column]) * np.sqrt(
                2 * max(whole.objective - without.objective, 0) / null.excess
            )
        return Estimates(effects, z, self._spread(whole.fitted) + family.noise_variance(np.ones(1)))

    def model(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a basis that ends in the columns, an offset and prior variances, which stand for the mixed model.

        The random terms move only along their fits to the trait and to each column. Their prior precision takes those
        to Py and Px, so it is known there.
        """
        null = self.trait.null
        fixed = Projection.of(null.weights, null.covariates, np.full(null.covariates.shape[1], np.inf))
        pulls = np.column_stack([null.residual, self.projected.T])
        fits = np.column_stack([null.response, self.values.T]) - pulls / null.weights[:, None]
        random = fixed.times(fits) / null.weights[:, None]
        sizes, axes = np.linalg.eigh((random.T @ pulls + pulls.T @ random) / 2)
        kept = sizes > max(1e-4 * sizes[-1], 1e-3)
        basis = np.column_stack([null.covariates, random @ (axes[:, kept] / np.sqrt(sizes[kept])), self.values.T])
        counts = null.covariates.shape[1], kept.sum(), len(self.values)
        return basis, null.fitted - fits[:, 0], np.repeat([np.inf, 1.0, EFFECT_VARIANCE], counts)
