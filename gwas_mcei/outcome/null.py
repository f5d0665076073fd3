"""A trait's fitted null model, and its solution for the test of one group of variants."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.scores import GroupNull
from gwas_mcei.outcome.sharing import Sharing
from gwas_mcei.outcome.solvers.base import Problem, Solution
from gwas_mcei.outcome.z_variance import ZTerm


@dataclass(frozen=True, eq=False)
class NullModel:
    """A trait's mixed model in several versions, one a column.

    There is a column for each left-out group; then one that leaves nothing out; then, if there is a sparse term, one
    without it. A model that leaves no group out has one column.

    responses: (samples, columns) working responses, less the sparse term.
    fitted: the linear predictors at which they were linearised; for a linear family, one row of zeros.
    """

    design: Design
    variances: list[Variances]
    responses: np.ndarray
    fitted: np.ndarray
    solution: Solution
    summary: dict[str, Any]

    def solve(
        self,
        group: int,
        kinship: DenseKinship | None = None,
        *,
        relatives: Relatives | None = None,
        extra: np.ndarray | None = None,
    ) -> GroupNull:
        """Return the model for a group, given its dense kinship if the solution has one, and any `extra` covariates.

        With `relatives`, the scale follows the residuals where they contradict the model.
        """
        design, family, column = self.design, self.design.family, min(group, len(self.variances) - 1)
        variances, response = self.variances[column], self.responses[:, column].astype(np.float64)
        fitted, basis, shift = self.fitted[:, column] + np.zeros(design.n), design.basis, np.zeros(design.n)
        if extra is not None and (added := _new_part(design, extra)).size:
            basis, fixed = np.column_stack([basis, added]), np.column_stack([design.covariates, added])
            if not family.linear:
                moved = family.regress(design.values, fixed, fitted, np.full(fixed.shape[1], np.inf)).fitted
                response += design.linearised(moved, 0).response - design.linearised(fitted, 0).response
                fitted, shift = moved, family.score(design.values, moved) - family.score(design.values, fitted)
        weights = design.weights(fitted)
        problem = Problem(design, column, variances, response, weights, basis, shift)
        residual, precision, plain = self.solution.solve(problem, kinship)
        is_fixed = np.isinf(design.prior_variances(variances.z, basis.shape[1] - design.basis.shape[1]))
        total, freedom = float(residual @ response), design.n - int(np.count_nonzero(basis[:, is_fixed].any(axis=0)))
        scale = total / freedom if family.linear else 1.0
        sharing = Sharing.of(precision, relatives, scaled=family.linear) if relatives else None
        return GroupNull(
            design.values,
            fitted,
            weights / variances.noise,
            design.covariates,
            response,
            residual,
            precision,
            total,
            freedom,
            scale * (sharing.excess(residual / np.sqrt(scale)) if sharing else 1),
            sharing,
            ZTerm(design.z, variances.z, design.kinship_weights, plain) if 0 < variances.z.sum() < np.inf else None,
        )


def _new_part(design: Design, extra: np.ndarray) -> np.ndarray:
    """Return unit-variance columns for what `extra` adds to the covariates."""
    covariates = design.covariates
    axes, sizes, _ = np.linalg.svd(extra - covariates @ (covariates.T @ extra) / design.n, full_matrices=False)
    return axes[:, sizes > 1e-4] * np.sqrt(design.n)
