"""Directions that live on one chromosome, such as an inversion: not shared, so not confounders."""

import numpy as np

# A group's excess is its part of the loading that it would not hold by its size alone. Among many families, some
# mixture of components always has a fair excess, and removing it would take real structure with it. So a direction is
# local if its excess is overwhelming, or if it is large and the direction is close to a principal component.
OVERWHELMING_EXCESS, LARGE_EXCESS = 0.85, 0.55
LIKE_VARIANCE, LEAST_PURITY = 1.25, 0.8


def group_grams(loadings: np.ndarray, variant_group: np.ndarray, n_groups: int) -> np.ndarray:
    """Return each group's part of the Gram matrix of (variants, directions) loadings. The groups ascend."""
    parts = np.split(loadings, np.searchsorted(variant_group, np.arange(1, n_groups)))
    return np.array([part.T @ part for part in parts], np.float64)


def shared_directions(
    grams: np.ndarray, group_shares: np.ndarray, eigenvalues: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[tuple[int, float, np.ndarray]]]:
    """Split the span of orthonormal loadings into shared and local directions.

    A local direction can be spread over components of like variance, so each group's most concentrated direction
    is sought over the whole span. Returns the shared principal directions as columns, their eigenvalues in
    descending order, and the (group, share, direction) of each local one.
    """
    basis, local = np.eye(len(eigenvalues)), []
    alike = np.abs(np.log(eigenvalues / eigenvalues[:, None])) < np.log(LIKE_VARIANCE)
    while basis.shape[1]:
        shares, directions = np.linalg.eigh(basis.T @ grams @ basis)
        excess = (shares[:, -1] - group_shares) / np.maximum(1 - group_shares, 1e-3)
        purity = np.max((directions[:, :, -1] @ basis.T) ** 2 @ alike, axis=1)
        excess[excess <= np.where(purity > LEAST_PURITY, LARGE_EXCESS, OVERWHELMING_EXCESS)] = 0
        if not excess.any():
            break
        group = int(excess.argmax())
        local.append((group, float(shares[group, -1]), basis @ directions[group, :, -1]))
        basis = basis @ directions[group, :, :-1]
    variances, rotation = np.linalg.eigh(basis.T * eigenvalues @ basis)
    return (basis @ rotation)[:, ::-1], variances[::-1], local
