"""The few directions along which a generalised model's fit moves when a strong variant joins it."""

import numpy as np

from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.scores import GroupNull


def main_directions(null: GroupNull, variants: np.ndarray, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (variants, samples, 5) columns and their prior precisions, given the variants and P times them.

    The columns are the intercept, the covariates' fit, the random terms' fit, their fit to the variant, and what that
    leaves of the variant.
    """
    whole = null.response - null.residual / null.weights
    fixed = Projection.of(null.weights, null.covariates, np.full(null.covariates.shape[1], np.inf))
    random = fixed.times(whole[:, None])[:, 0] / null.weights
    adjusted = projected / null.weights
    absorbed = variants - adjusted
    columns = np.stack(np.broadcast_arrays(1.0, whole - random, random, absorbed, adjusted), axis=2)
    # The prior's precision on the random terms' two directions. The variant's own moves the second back.
    prior = np.empty((len(variants), 2, 2))
    prior[:, 0, 0], prior[:, 1, 1] = random @ null.residual, np.sum(absorbed * projected, axis=1)
    prior[:, 0, 1] = prior[:, 1, 0] = absorbed @ null.residual
    sizes, axes = np.linalg.eigh(prior)
    roots = (axes * np.sqrt(sizes.clip(0))[:, None]).transpose(0, 2, 1) @ [[0, 0, 1, 0, 0], [0, 0, 0, 1, -1]]
    # A weak prior on the free directions, which are degenerate in a model without such terms.
    return columns, roots.transpose(0, 2, 1) @ roots + np.diag([1e-9, 0.1, 0.1, 0.1, 0])
