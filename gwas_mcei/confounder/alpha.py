"""The choice of alpha from held-out prediction."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class AlphaPath:
    """For each alpha tried: the error in predicting held-out treatments from the others, and the dimension of z."""

    alpha: np.ndarray
    held_out_error: np.ndarray
    dimension: np.ndarray


def choose_alpha(path: AlphaPath, *, tolerance: float | np.ndarray) -> int:
    """Return the place on the path of the largest alpha whose error is within `tolerance` of the least.

    The tolerance is in the error's units: one number, or one for each alpha.
    """
    close = np.flatnonzero(path.held_out_error <= np.nanmin(path.held_out_error) + tolerance)
    return int(close[np.argmax(path.alpha[close])])


def paired_tolerance(sample_errors: np.ndarray) -> np.ndarray:
    """Return the standard error of each alpha's excess over the best, from (alphas, samples) errors."""
    excess = sample_errors - sample_errors[np.argmin(sample_errors.mean(axis=1))]
    return excess.std(axis=1) / np.sqrt(max(excess.shape[1] - 1, 1))
