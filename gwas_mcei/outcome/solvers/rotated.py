"""P along a kinship's eigenvectors. Traits that share them also share each block's rotated genotypes."""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.compiled import summing_kernel
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.carriers import Carriers
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.rotation import Rotation
from gwas_mcei.outcome.scores import Variants

# A block is kept rotated for this many sets of samples.
MOST_ROTATED = 3


@dataclass(frozen=True, eq=False)
class RotatedPrecision:
    """P = U (D - E E') U', where D is diagonal and E is what z explains."""

    rotation: Rotation
    inverse: np.ndarray
    explained: np.ndarray
    is_approximate = False

    @classmethod
    def of(cls, rotation: Rotation, spectrum: np.ndarray, design: Design, priors: np.ndarray) -> "RotatedPrecision":
        """`spectrum` has V's eigenvalues without z, whose coefficients have those variances."""
        explained = np.empty((len(spectrum), 0))
        if priors.any():
            explained = Projection.of(1 / spectrum, rotation.rotated_z(design), priors).explained
        return cls(rotation, (1 / spectrum).astype(np.float32), explained.astype(np.float32))

    def _inner(self, rotated: np.ndarray) -> np.ndarray:
        return rotated * self.inverse - (rotated @ self.explained) @ self.explained.T

    def times(self, values: np.ndarray) -> np.ndarray:
        axes, single = self.rotation.axes, values.astype(np.float32)
        if values.shape[1] > 1:
            return (axes.T @ self._inner((axes @ single).T).T).astype(np.float64)
        # A test wants the diagonal next.
        product, vars(self)["_plain_diagonal"] = _in_one_pass(axes, self.inverse, single.ravel())
        return (product[:, None] - self._along @ (self._along.T @ single)).astype(np.float64)

    @lazy
    def _along(self) -> np.ndarray:
        return self.rotation.axes.T @ self.explained

    @lazy
    def _plain_diagonal(self) -> np.ndarray:
        axes = self.rotation.axes
        return _in_one_pass(axes, self.inverse, np.zeros(axes.shape[1], np.float32))[1]

    @lazy
    def _diagonal(self) -> np.ndarray:
        return self._plain_diagonal - np.einsum("sq,sq->s", self._along, self._along, dtype=np.float64)

    def diagonal(self) -> np.ndarray:
        return self._diagonal

    def trace(self, relatives: Relatives) -> float:
        return float(self.rotation.forms(relatives) @ self.inverse) - relatives.trace(self._along)

    def operand(self) -> tuple[np.ndarray, np.ndarray]:
        return self._diagonal.clip(0), np.empty((len(self._diagonal), 0))

    def information(self, squares: np.ndarray, sums: np.ndarray, score: np.ndarray, variants: Variants) -> np.ndarray:
        if (key := (self.rotation, variants.key)) not in variants.shared:
            if len(variants.shared) == MOST_ROTATED:
                del variants.shared[next(iter(variants.shared))]
            rotated = np.empty((variants.n_variants, len(self.inverse)), np.float32)
            for rows, values, _ in variants.tiles(np.arange(variants.n_variants)):
                rotated[rows] = values @ self.rotation.axes.T
            variants.shared[key] = rotated, np.square(rotated)
        rotated, squared = variants.shared[key]
        along = rotated @ self.explained
        return squared @ self.inverse - np.einsum("vq,vq->v", along, along, dtype=np.float64)

    def rare_gram(self, carriers: Carriers) -> np.ndarray:
        rotated = carriers.times(self.rotation.by_sample).astype(np.float64)
        return self._inner(rotated) @ rotated.T


@summing_kernel
def _in_one_pass(axes: np.ndarray, inverse: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return U D U' values and the diagonal of U D U'. Reading the eigenvectors takes longer than the arithmetic."""
    product, diagonal = np.zeros_like(values), np.zeros_like(values)
    for number in range(len(axes)):
        axis, weight, along = axes[number], inverse[number], np.float32(0)
        for sample in range(len(values)):
            along += axis[sample] * values[sample]
        for sample in range(len(values)):
            weighted = weight * axis[sample]
            product[sample] += along * weighted
            diagonal[sample] += weighted * axis[sample]
    return product, diagonal
