"""A trait's fitted null model, and what it hands to the test of one group of variants."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.genotypes.products import spans
from gwas_mcei.outcome.design import Design, UnfitTraitError
from gwas_mcei.outcome.kinship import KinshipSource
from gwas_mcei.outcome.projection import Projection, projection_factor

BAND, SMALL_BLOCK = 256, 48


@dataclass(frozen=True, eq=False)
class NullModel:
    """For group c: V_c = share K_(-c) + (1 - share) / weights + Z diag(z_variances) Z', up to a scale.

    The arrays by group have a column for each group and a last one that leaves none out, or that one alone.
    An exact model has a `kinship`, and is solved from `responses` (y less the sparse term) when a group is tested.
    Any other holds `residuals` P_c y, `totals` y' P_c y, `trace` tr(P Phi), and the `ratio` that calibrates x' P x.
    `kept_effect` is the part of a tested variant's effect that the sparse term does not absorb by chance.
    """

    design: Design
    share: float
    z_variances: np.ndarray
    kinship_weights: np.ndarray
    responses: np.ndarray
    residuals: np.ndarray
    totals: np.ndarray
    summary: dict[str, Any]
    trace: float = 0.0
    ratio: float = 1.0
    kept_effect: float = 1.0
    kinship: KinshipSource | None = None

    @property
    def bulk_weights(self) -> np.ndarray:
        """Return the inverse of V's diagonal, without z."""
        return 1 / (self.share + (1 - self.share) / self.design.weights)

    @property
    def leaves_out(self) -> bool:
        return max(self.responses.shape[1], self.residuals.shape[1]) > 1


@dataclass(frozen=True, eq=False)
class ExactProjection:
    """P = T' (I - A A') T, where T is the inverse Cholesky factor of V without z, and A is `explained`."""

    whitener: np.ndarray
    explained: np.ndarray

    @classmethod
    def of(
        cls, design: Design, kinship: np.ndarray, share: float, basis: np.ndarray, prior_variances: np.ndarray
    ) -> "ExactProjection":
        """Factorise V. The kinship is overwritten."""
        kinship *= np.float32(share)
        kinship.flat[:: design.n + 1] += (1 - share) / design.weights
        try:
            whitener = invert_cholesky(kinship)
        except np.linalg.LinAlgError as error:
            raise UnfitTraitError("the kinship is not positive semi-definite on its samples") from error
        whitened = (whitener @ basis.astype(np.float32)).astype(np.float64)
        return cls(whitener, whitened @ projection_factor(whitened.T @ whitened, prior_variances))

    def times(self, values: np.ndarray) -> np.ndarray:
        """Return P @ values."""
        whitened = self.whitener @ values.astype(np.float32)
        remainder = whitened - self.explained @ (self.explained.T @ whitened)
        return (self.whitener.T @ remainder.astype(np.float32)).astype(np.float64)

    def quadratic(self, variants: np.ndarray) -> np.ndarray:
        """Return x' P x for each row of a (variants, samples) float32 matrix."""
        # Bands skip most of the triangle's zeros; BLAS's own triangular product would hold Python's lock.
        whitened = np.empty_like(variants)
        for band in spans(len(self.whitener), BAND):
            np.matmul(variants[:, : band.stop], self.whitener[band, : band.stop].T, out=whitened[:, band])
        along = whitened @ self.explained.astype(np.float32)
        return (np.einsum("vs,vs->v", whitened, whitened) - np.einsum("vq,vq->v", along, along)).astype(np.float64)

    def trace(self, relatives: Relatives) -> float:
        """Return tr(P Phi)."""
        factor, explained = self.whitener.T, self.whitener.T @ self.explained.astype(np.float32)
        return relatives.trace(factor) - relatives.trace(explained)


@dataclass(frozen=True, eq=False)
class GroupNull:
    """A null model with one group left out.

    U = x' residual has variance scale * x' P x. `total` is y' P y, on `freedom` degrees of freedom.
    """

    residual: np.ndarray
    total: float
    freedom: int
    scale: float
    basis: np.ndarray
    approximate: Projection
    exact: ExactProjection | None


def invert_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Overwrite a positive definite V with the lower triangular T for which T V T' = I, and return it.

    Recursion leaves nearly all the work to matrix products, which unlike scipy's LAPACK calls run in parallel threads.
    """
    if len(matrix) <= SMALL_BLOCK:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return matrix
    half = len(matrix) // 2
    first = invert_cholesky(matrix[:half, :half])
    coupling = matrix[half:, :half] @ first.T
    matrix[half:, half:] -= coupling @ coupling.T
    second = invert_cholesky(matrix[half:, half:])
    matrix[half:, :half], matrix[:half, half:] = -(second @ (coupling @ first)), 0
    return matrix


def approximate_projection(null: NullModel, basis: np.ndarray | None = None) -> Projection:
    """Return P with the kinship exact within z and taken as the identity outside. Further columns are fixed."""
    design = null.design
    basis = design.basis if basis is None else basis
    variances = _padded(design.prior_variances(null.z_variances + null.share * null.kinship_weights), basis)
    return Projection.of(null.bulk_weights, basis, variances)


def group_null(
    null: NullModel, group: int, kinship: np.ndarray | None, *, relatives: Relatives | None, extra: np.ndarray | None
) -> GroupNull:
    """Return the model for one group, with `extra` covariates if any.

    With `relatives`, the scale is set so that U has the right variance over genotypes, given the residuals as
    they are. That holds even where the outcome model is wrong, as it is for a shared family environment.
    """
    design = null.design
    column = group if null.leaves_out else 0
    basis = design.basis if extra is None else np.column_stack([design.basis, _new_part(design, extra)])
    approximate, exact = approximate_projection(null, basis), None
    if kinship is not None:
        exact = ExactProjection.of(
            design, kinship, null.share, basis, _padded(design.prior_variances(null.z_variances), basis)
        )
        residual = exact.times(null.responses[:, [column]])[:, 0]
        total = float(residual @ null.responses[:, column])
    else:
        residual, total = null.residuals[:, column].astype(np.float64), float(null.totals[column])
        if len((added := basis[:, design.basis.shape[1] :]).T):
            projected = approximate_projection(null).times(added)
            effects = np.linalg.lstsq(added.T @ projected, added.T @ residual, rcond=1e-9)[0]
            residual, total = residual - projected @ effects, total - float(effects @ (added.T @ residual))
    fixed = np.isinf(_padded(design.prior_variances(null.z_variances), basis))
    freedom = design.n - int(np.count_nonzero(basis[:, fixed].any(axis=0)))
    if relatives is not None:
        trace = null.trace if exact is None else exact.trace(relatives)
        scale = float(relatives.form(residual[:, None], residual[:, None])[0]) / trace
    elif design.binary:
        scale = 1 / (np.mean(expit(design.log_odds) * expit(-design.log_odds)) * design.unit**2)
    else:
        scale = total / freedom
    return GroupNull(residual, total, freedom, scale, basis, approximate, exact)


def _padded(prior_variances: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.pad(prior_variances, (0, basis.shape[1] - len(prior_variances)), constant_values=np.inf)


def _new_part(design: Design, extra: np.ndarray) -> np.ndarray:
    """Return unit-variance columns for what `extra` adds to the covariates."""
    covariates = design.basis[:, : design.n_covariates]
    axes, sizes, _ = np.linalg.svd(extra - covariates @ (covariates.T @ extra) / design.n, full_matrices=False)
    return axes[:, sizes > 1e-4] * np.sqrt(design.n)
