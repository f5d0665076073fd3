"""Each person's own genotype variance, from the decoder, and the factor that it puts on the score's variance.

Where both a trait's noise and a variant's frequency differ by ancestry, the usual variance is wrong. People with
like z have like frequencies, so they are gathered in cells and the decoder is evaluated once a cell.
"""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.confounder.model import Confounder

MOST_CELLS, SAMPLES_PER_CELL = 64, 8
CLUSTERING_STEPS, CLUSTERING_SAMPLES = 4, 20_000
# A fitted frequency is kept above this share of the variant's overall minor frequency.
FLOOR = 0.02


def ancestry_cells(confounder: Confounder) -> np.ndarray:
    """Return each sample's cell: k-means in the decoder's own metric, started from points far apart."""
    points = (confounder.z * np.sqrt(confounder.eigenvalues) * confounder.shares).astype(np.float32)
    if not confounder.dimension:
        return np.zeros(len(points), int)
    some = points[:: -(-len(points) // CLUSTERING_SAMPLES)]
    norms, centres = np.sum(some**2, axis=1), np.zeros((1, points.shape[1]), np.float32)
    distance = norms.copy()
    for _ in range(min(MOST_CELLS, len(points) // SAMPLES_PER_CELL) - 1):
        centres = np.vstack([centres, some[distance.argmax()]])
        distance = np.minimum(distance, norms - 2 * (some @ centres[-1]) + centres[-1] @ centres[-1])

    def nearest(samples: np.ndarray) -> np.ndarray:
        return np.argmax(samples @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1)

    for _ in range(CLUSTERING_STEPS):
        centres = _cell_means(np.unique(nearest(some), return_inverse=True)[1], some).astype(np.float32)
    return nearest(points)


def _cell_means(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(cells, column) for column in values.T]) / np.bincount(cells)[:, None]


@dataclass(frozen=True, eq=False)
class CellDecoder:
    """The linear map from a centred variant's sums against weights * basis to its frequency in each cell."""

    cells: np.ndarray
    to_frequency: np.ndarray

    @classmethod
    def of(
        cls, cells: np.ndarray, z: np.ndarray, shares: np.ndarray, basis: np.ndarray, weights: np.ndarray
    ) -> "CellDecoder":
        """Regress on z within a trait's samples, shrunk as the decoder is. The basis must span z."""
        cells, columns = np.unique(cells, return_inverse=True)[1], np.column_stack([np.ones(len(z)), z])
        ridge = np.concatenate([[0], (1 / shares.clip(1e-3) - 1) * weights.sum() + 1e-6])
        in_basis = np.linalg.lstsq(basis.T @ basis, basis.T @ columns, rcond=1e-12)[0]
        fitted = np.linalg.solve(columns.T * weights @ columns + np.diag(ridge), _cell_means(cells, columns).T)
        return cls(cells, (in_basis @ fitted / 2).astype(np.float32))

    def cell_sums(self, residual: np.ndarray, weights: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Return each cell's (observed, expected) share of the squared residuals, times its genotypes' `spread`."""
        parts = (residual**2 / np.sum(residual**2), weights / weights.sum())
        return np.column_stack([np.bincount(self.cells, part * spread) for part in parts]).astype(np.float32)

    def factor(self, sums: np.ndarray, mean: np.ndarray, cell_sums: np.ndarray) -> np.ndarray:
        """Return sum(r^2 v) / sum(w v), each relative to its sum without v, where v = p (1 - p)."""
        overall = (mean / 2).astype(np.float32)[:, None]
        frequency = sums[:, : len(self.to_frequency)].astype(np.float32) @ self.to_frequency
        frequency += overall
        variance = np.maximum(frequency * (1 - frequency), FLOOR * overall * (1 - overall))
        observed, expected = (variance @ cell_sums).T
        return observed / expected
