"""The noise variance of a quantitative trait as a function of the covariates and z."""

import numpy as np
from scipy.special import chdtrc

EVIDENCE = 1e-3
WIDEST_RATIO = 25.0
STEPS = 12


def noise_weights(
    residuals: np.ndarray, basis: np.ndarray, noise_share: float = 1.0, certain: np.ndarray | None = None
) -> np.ndarray | None:
    """Return inverse noise variances with mean 1 that are log-linear in the basis, if the data show such a trend.

    The residuals are standardised, and `noise_share` of their variance is noise. The fit is to their sizes, which
    outliers move far less than they move squares. A trend in the `certain` columns needs no evidence.
    """
    size, axes, trends = np.abs(residuals) / np.abs(residuals).mean(), _axes(basis), []
    if certain is not None and certain.size:
        trends.append(_log_trend(size, _axes(certain)))
        size = size * np.exp(-trends[0])
    statistic = np.sum((axes.T @ size) ** 2) / max(size.var(), 1e-12)
    if axes.shape[1] and chdtrc(axes.shape[1], statistic) <= EVIDENCE:
        trends.append((1 - axes.shape[1] / statistic) * _log_trend(size, axes))
    if not trends:
        return None
    log_size = np.sum(trends, axis=0)
    whole = np.exp(2 * (log_size - np.median(log_size))).clip(1 / WIDEST_RATIO, WIDEST_RATIO)
    whole /= whole.mean()
    weights = 1 / np.maximum(1 + (whole - 1) / noise_share, whole * 2 / 3)
    return weights / weights.mean()


def _axes(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    spread, rotation = np.linalg.eigh(centred.T @ centred)
    return centred @ rotation[:, (kept := spread > 1e-9 * len(columns))] / np.sqrt(spread[kept])


def _log_trend(size: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Fisher scoring for a gamma model with a log link, whose weights are constant."""
    log_size = np.zeros(len(size))
    for _ in range(STEPS):
        excess = size * np.exp(-log_size) - 1
        log_size += np.clip(excess.mean() + axes @ (axes.T @ excess), -1, 1)
        log_size = log_size.mean() + axes @ (axes.T @ log_size)
    return log_size
