"""What a null model needs before a variant's product with an exposure can be tested against it."""

import numpy as np

SAMPLES_PER_COMPONENT = 10
# `--interaction z` takes this many leading components.
Z_EXPOSURES = 3


def lesser_side(exposure: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each column the weight of the samples above its mean or below, whichever is less."""
    above = weights @ (exposure > exposure.mean(axis=0))
    return np.minimum(above, weights.sum() - above) * (np.ptp(exposure, axis=0) > 0)


def exposure_products(exposure: np.ndarray, fixed: np.ndarray, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return orthonormal columns for what the exposure, times the orthonormal `fixed` ones and z, adds to those.

    Few exposed samples, or few cases among them as their `weights` tell, get only z's first components.
    """
    parts = [np.empty((len(fixed), 0))]
    for column, side in zip(exposure.T, lesser_side(exposure, weights), strict=True):
        if side:
            others = np.column_stack([fixed * np.sqrt(len(z)), z[:, : int(side // SAMPLES_PER_COMPONENT)]])
            parts.append(((column - column.mean()) / column.std())[:, None] * others)
    return new_directions(np.hstack(parts), fixed)


def new_directions(columns: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of what some columns of about unit variance add to the `fixed` ones."""
    rest = columns - fixed @ np.linalg.lstsq(fixed.T @ fixed, fixed.T @ columns, rcond=None)[0]
    sizes, axes = np.linalg.eigh(rest.T @ rest)
    return rest @ (axes[:, kept] / np.sqrt(sizes[kept])) if (kept := sizes > 1e-10 * len(rest)).any() else rest[:, :0]
