"""Newton's method for a concave log likelihood with Gaussian priors."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

MOST_STEPS = 100
# At a linear predictor: the log likelihood; and its slope in each sample, with the information about some columns.
Likelihood: TypeAlias = Callable[[np.ndarray], float]
Derivatives: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def maximise(
    likelihood: Likelihood,
    derivatives: Derivatives,
    basis: np.ndarray,
    precision: np.ndarray,
    offset: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    pull: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, float]:
    """Return the mode and the log posterior there. The log prior has the slope `pull` at 0, and that `precision`."""

    def objective(coefficients: np.ndarray) -> float:
        return likelihood(offset + basis @ coefficients) + float((pull - precision @ coefficients / 2) @ coefficients)

    coefficients = np.zeros(basis.shape[1]) if start is None else start
    height = objective(coefficients)
    for _ in range(MOST_STEPS):
        score, information = derivatives(offset + basis @ coefficients, basis)
        gradient = basis.T @ score + pull - precision @ coefficients
        step = np.linalg.solve(information + precision, gradient)
        while not (higher := objective(coefficients + step)) >= height and gradient @ step > 1e-10:
            step /= 2
        coefficients, height = coefficients + step, higher
        # Convergence is quadratic, so the next gain would be about the square of this one.
        if gradient @ step < 1e-5:
            break
    return coefficients, height
