"""How far a scan's statistics lie above those of no association."""

import numpy as np
from scipy.special import ndtri, ndtri_exp


def lambda_gc(neg_log_10_p: np.ndarray) -> float:
    """Return the median chi-square over its value under the null. NaN is skipped, and returned if nothing is left."""
    values = np.asarray(neg_log_10_p, np.float64)
    values = values[~np.isnan(values)]
    if not len(values):
        return float("nan")
    middle = [(len(values) - 1) // 2, len(values) // 2]
    values.partition(middle)
    z = ndtri_exp(-values[middle] * np.log(10) - np.log(2))
    return float(np.mean(z**2) / ndtri(0.25) ** 2)
