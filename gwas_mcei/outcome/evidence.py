"""The one rule by which a correction acts only as far as the data ask for it."""

import numpy as np
from numpy.typing import ArrayLike


def beyond_chance(ratio: ArrayLike, variance: ArrayLike, *, deviations: float = 3) -> np.ndarray:
    """Shrink an estimated ratio toward 1: wholly within so many standard deviations of it, and hardly far beyond."""
    excess = np.asarray(ratio) - 1
    return 1 + excess * np.maximum(1 - deviations**2 * np.asarray(variance) / np.maximum(excess**2, 1e-30), 0)
