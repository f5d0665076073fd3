"""The matrix P of a mixed model: a precision, less what a few fixed or random columns explain."""

from dataclasses import dataclass

import numpy as np


def projection_factor(gram: np.ndarray, prior_variances: np.ndarray) -> np.ndarray:
    """Return F with P = W - W B F F' B' W, given gram = B' W B and each column's prior variance.

    An infinite variance makes a column fixed, and 0 removes it. Redundant fixed columns are harmless.
    """
    fixed = np.isinf(prior_variances)
    deviations = np.sqrt(np.where(fixed, 1, prior_variances))
    precision = gram * np.outer(deviations, deviations) + np.diag(1.0 * ~fixed)
    balance = 1 / np.sqrt(np.maximum(np.diag(precision), 1e-300))
    strengths, axes = np.linalg.eigh(precision * balance * balance[:, None])
    kept = strengths > 1e-10
    return (deviations * balance)[:, None] * axes[:, kept] / np.sqrt(strengths[kept])


@dataclass(frozen=True, eq=False)
class Projection:
    """P = W - W B F F' B' W for diagonal weights W."""

    weights: np.ndarray
    weighted_basis: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, basis: np.ndarray, prior_variances: np.ndarray) -> "Projection":
        weighted = basis * weights[:, None]
        return cls(weights, weighted, projection_factor(basis.T @ weighted, prior_variances))

    def times(self, values: np.ndarray) -> np.ndarray:
        """Return P @ values, for (samples, columns) values."""
        coefficients = self.factor @ (self.factor.T @ (self.weighted_basis.T @ values))
        product = self.weights[:, None] * values
        product -= self.weighted_basis @ coefficients
        return product
