"""Logistic regression with Gaussian priors, which stays finite under separation."""

import numpy as np
from scipy.special import expit

MOST_STEPS = 100


def fit_logistic(
    basis: np.ndarray,
    outcome: np.ndarray,
    prior_precision: np.ndarray,
    offset: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Return the posterior mode and the log posterior there, by Newton's method with step halving."""

    def objective(coefficients: np.ndarray) -> float:
        eta = offset + basis @ coefficients
        normaliser = np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))
        return float(outcome @ eta - normaliser.sum() - prior_precision @ coefficients**2 / 2)

    coefficients = np.zeros(basis.shape[1]) if start is None else start
    height = objective(coefficients)
    for _ in range(MOST_STEPS):
        mean = expit(offset + basis @ coefficients)
        gradient = basis.T @ (outcome - mean) - prior_precision * coefficients
        step = np.linalg.solve(basis.T * (mean * (1 - mean)) @ basis + np.diag(prior_precision), gradient)
        while (higher := objective(coefficients + step)) < height and gradient @ step > 1e-10:
            step /= 2
        coefficients, height = coefficients + step, higher
        # Convergence is quadratic, so the next gain would be about the square of this one.
        if gradient @ step < 1e-5:
            break
    return coefficients, height
