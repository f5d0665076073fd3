"""Logistic regression with Gaussian priors, which stays finite under separation."""

import numpy as np
from scipy.special import expit

MOST_STEPS = 100


def fit_logistic(basis: np.ndarray, outcome: np.ndarray, prior_precision: np.ndarray) -> np.ndarray:
    """Return the coefficients at the posterior mode, by Newton's method with step halving."""

    def objective(coefficients: np.ndarray) -> float:
        eta = basis @ coefficients
        return float(outcome @ eta - np.logaddexp(0, eta).sum() - prior_precision @ coefficients**2 / 2)

    coefficients = np.zeros(basis.shape[1])
    for _ in range(MOST_STEPS):
        mean = expit(basis @ coefficients)
        gradient = basis.T @ (outcome - mean) - prior_precision * coefficients
        step = np.linalg.solve(basis.T * (mean * (1 - mean)) @ basis + np.diag(prior_precision), gradient)
        if gradient @ step < 1e-10:
            break
        start = objective(coefficients)
        while objective(coefficients + step) < start and gradient @ step > 1e-10:
            step /= 2
        coefficients += step
    return coefficients
