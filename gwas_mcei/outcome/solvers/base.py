"""What a solver must provide, while a trait is fitted and afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.projection import Precision
from gwas_mcei.outcome.reml import Spectrum, Variances
from gwas_mcei.outcome.scores import ScoredPrecision
from gwas_mcei.outcome.screen import Screen
from gwas_mcei.outcome.solvers.krylov import Width
from gwas_mcei.outcome.solvers.passes import Steps


@dataclass(frozen=True, eq=False)
class Columns:
    """Some versions of a trait's model that share their variances, each with its own left-out group.

    added_z: (columns, dimension) variances that each adds to z's.
    responses: (samples, columns) working responses, less the sparse term.
    fitted: the linear predictors at which they were linearised.
    residuals: P @ responses, if the fit has already found them.
    """

    variances: Variances
    added_z: np.ndarray
    left_out: np.ndarray
    responses: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray | None
    width: Width


@dataclass(frozen=True, eq=False)
class Problem:
    """One column of a fitted model, as it is to be solved for a test.

    basis: the design's, and any covariates that the test adds. shift: what these add to the family's score.
    """

    design: Design
    column: int
    variances: Variances
    response: np.ndarray
    fitted: np.ndarray
    basis: np.ndarray
    shift: np.ndarray | float

    @lazy
    def weights(self) -> np.ndarray:
        return self.design.weights(self.fitted)


class Solved(NamedTuple):
    """P y and P; and P, or one near it, if z had no variance of its own."""

    residual: np.ndarray
    precision: ScoredPrecision
    plain: Precision


class Solution(Protocol):
    """What a solver keeps of a fitted trait, to give P y and P for any of its columns."""

    @property
    def kinship(self) -> KinshipSource | None:
        """Return the source of the dense kinship that `solve` needs, if it needs one."""

    def among(self, kept: np.ndarray, columns: Sequence[Problem]) -> "Solution":
        """Return the solution of the same columns within a mask of their samples."""

    def solve(self, problem: Problem, kinship: DenseKinship | None) -> Solved:
        """Solve a column, given that kinship without the column's group."""


class Solver(Protocol):
    """Solves the mixed models of a batch of traits."""

    name: str

    @property
    def kinship(self) -> DenseKinship | None:
        """Return the dense kinship that its solutions need, if they need one."""

    def run(self, designs: Sequence[Design], fits: Sequence[Steps]) -> list:
        """Serve the traits' fits, and return their results or faults."""

    def spectra(
        self, working: Working, responses: np.ndarray, left_out: int, *, precise: bool
    ) -> Steps[list[Spectrum]]:
        """Return each response's spectrum, with the covariates and z fixed."""

    def precision(self, working: Working, variances: Variances, left_out: int) -> Precision:
        """Return the best P that takes no pass over the genotypes."""

    def width(self, working: Working, variances: Variances, spectrum: Spectrum) -> Width:
        """Return what speeds up the solves of a model that has this spectrum."""

    def spread(self, design: Design) -> float:
        """Return the variance among the trait's samples that K stands for."""

    def finish(
        self, design: Design, parts: Sequence[Columns], order: np.ndarray, screen: Screen | None
    ) -> Steps[Solution]:
        """Return the solution for the parts' columns, taken side by side and then in the given order."""
