"""The noise variance of a quantitative trait as a function of z."""

import numpy as np
from scipy.special import chdtrc

EVIDENCE = 1e-3
WIDEST_RATIO = 25.0
STEPS = 12


def noise_weights(residuals: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return inverse noise variances with mean 1: log-linear in z, or all equal where the data show no trend.

    The fit is to absolute residuals, which outliers move far less than they move squares.
    """
    size = np.abs(residuals) / np.abs(residuals).mean()
    axes, spread, _ = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)
    axes = axes[:, spread > 1e-6 * np.sqrt(len(z))]
    statistic = np.sum((axes.T @ size) ** 2) / max(size.var(), 1e-12)
    if not axes.shape[1] or chdtrc(axes.shape[1], statistic) > EVIDENCE:
        return np.ones(len(size))
    log_size = np.zeros(len(size))
    for _ in range(STEPS):
        # Fisher scoring for a gamma model with a log link, whose weights are constant.
        excess = size * np.exp(-log_size) - 1
        log_size += np.clip(excess.mean() + axes @ (axes.T @ excess), -1, 1)
        log_size = log_size.mean() + axes @ (axes.T @ log_size)
    shrinkage = 1 - axes.shape[1] / statistic
    weights = np.exp(-2 * shrinkage * (log_size - np.median(log_size))).clip(1 / WIDEST_RATIO, WIDEST_RATIO)
    return weights / weights.mean()
