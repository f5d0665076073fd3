"""A trait's fitted null model, and its solution for the test of one group of variants."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.exposure import new_directions
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.projection import Precision
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.scores import GroupNull
from gwas_mcei.outcome.sharing import Sharing
from gwas_mcei.outcome.solvers.base import Problem, Solution
from gwas_mcei.outcome.z_variance import ZTerm

# Even a variant beyond doubt is corrected for ancestry as by this share of the LMM's genetic variance.
KEPT_GENETIC = 0.25


class Overall(NamedTuple):
    """What the trait as a whole gives evidence for: variances with no sparse term, and the scores' excess variance."""

    variances: Variances
    excess: float


@dataclass(frozen=True, eq=False)
class NullModel:
    """A trait's mixed model in several versions, one a column.

    There is a column for each left-out group; then one that leaves nothing out; then, if there is a sparse term, one
    without it. A model that leaves no group out has one column.

    responses: (samples, columns) working responses, less the sparse term.
    fitted: the linear predictors at which they were linearised; for a linear family, one row of zeros.
    slopes: the models of the samples' own slopes on some of the exposure's columns, from repeated records.
    """

    design: Design
    variances: list[Variances]
    responses: np.ndarray
    fitted: np.ndarray
    solution: Solution
    overall: Overall | None = None
    slopes: "dict[int, NullModel]" = field(default_factory=dict)

    @property
    def leaves_out(self) -> bool:
        return len(self.variances) > 1

    def among(self, kept: np.ndarray) -> "NullModel":
        """Return the model without a few of its samples, and with the same variances."""
        fitted = self.fitted[kept] if len(self.fitted) == len(kept) else self.fitted
        solution = self.solution.among(kept, [self._problem(column) for column in range(len(self.variances))])
        design = self.design.among(kept)
        slopes = {column: own.among(design.used[own.design.used]) for column, own in self.slopes.items()}
        return replace(
            self, design=design, responses=self.responses[kept], fitted=fitted, solution=solution, slopes=slopes
        )

    def _z_term(self, variances: Variances, plain: Precision) -> ZTerm | None:
        if self.overall is None or not variances.z.any():
            return None
        weights, overall = self.design.kinship_weights, self.overall.variances
        enough = overall.z + max(KEPT_GENETIC * overall.genetic - variances.genetic, 0) * weights
        return ZTerm(self.design.z, variances.z, enough, weights, plain)

    def _problem(self, column: int) -> Problem:
        design, response = self.design, self.responses[:, column].astype(np.float64)
        fitted = self.fitted[:, column] + np.zeros(design.n)
        return Problem(design, column, self.variances[column], response, fitted, design.basis, 0.0)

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
        design, family, problem = self.design, self.design.family, self._problem(min(group, len(self.variances) - 1))
        if extra is not None and (added := new_directions(extra, design.covariates)).size:
            problem = _with_covariates(problem, added * np.sqrt(design.n))
        variances, response, basis = problem.variances, problem.response, problem.basis
        residual, precision, plain = self.solution.solve(problem, kinship)
        is_fixed = np.isinf(design.prior_variances(variances.z, basis.shape[1] - design.basis.shape[1]))
        total, freedom = float(residual @ response), design.n - int(np.count_nonzero(basis[:, is_fixed].any(axis=0)))
        scale = total / freedom if family.linear else 1.0
        sharing = Sharing.of(precision, relatives, scaled=family.linear) if relatives else None
        excess = sharing.excess(residual / np.sqrt(scale)) if sharing else 1.0
        return GroupNull(
            design.values,
            problem.fitted,
            problem.weights / variances.noise,
            design.covariates,
            response,
            residual,
            precision,
            total,
            freedom,
            scale * excess,
            excess,
            self.overall.excess if self.overall else np.inf,
            sharing,
            self._z_term(variances, plain),
        )


def _with_covariates(problem: Problem, added: np.ndarray) -> Problem:
    """Add covariates, and linearise again where they move the weights, as sex does for a disease of one sex."""
    design, family, fitted = problem.design, problem.design.family, problem.fitted
    fixed = np.column_stack([design.covariates, added])
    moved = family.regress(design.values, fixed, fitted, np.full(fixed.shape[1], np.inf)).fitted
    return replace(
        problem,
        response=problem.response + design.linearised(moved, 0).response - design.linearised(fitted, 0).response,
        fitted=moved,
        basis=np.column_stack([design.basis, added]),
        shift=family.score(design.values, moved) - family.score(design.values, fitted),
    )
