"""Logistic regression with Gaussian priors, which stays finite under separation."""

import numpy as np
from scipy.special import expit

from gwas_mcei.outcome.newton import maximise


def fit_logistic(
    basis: np.ndarray,
    outcome: np.ndarray,
    prior_precision: np.ndarray,
    offset: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Return the posterior mode and the log posterior there."""

    def likelihood(eta: np.ndarray) -> float:
        return float(outcome @ eta - np.sum(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))))

    def derivatives(eta: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = expit(eta)
        return outcome - mean, columns.T * (mean * (1 - mean)) @ columns

    return maximise(likelihood, derivatives, basis, np.diag(prior_precision), offset, start)
