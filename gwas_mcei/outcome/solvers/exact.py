"""Mixed models from a dense kinship: V is factorised for each left-out group, when that group is tested."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.carriers import Carriers
from gwas_mcei.engine.lapack import invert_cholesky, times_upper
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.projection import Precision, projection_factor
from gwas_mcei.outcome.reml import Measure, Spectrum, Variances
from gwas_mcei.outcome.scores import Variants
from gwas_mcei.outcome.screen import Screen
from gwas_mcei.outcome.solvers.base import Columns, Problem, Solved
from gwas_mcei.outcome.solvers.krylov import UNKNOWN, Width, lanczos_spectra
from gwas_mcei.outcome.solvers.passes import Steps, in_cohort, serve, together
from gwas_mcei.outcome.solvers.rotated import RotatedPrecision

# Beyond this size an eigendecomposition costs far more than a quadrature, so only a trait's first fit gets one.
SMALL_MATRIX, N_PROBES = 800, 16


@dataclass(frozen=True, eq=False)
class ExactPrecision:
    """P = S (I - A A') S', where S is the inverse Cholesky factor of V without z, and A is what the basis explains."""

    whitener: np.ndarray
    whitened_basis: np.ndarray
    prior_variances: np.ndarray
    is_approximate = False

    @classmethod
    def of(cls, genetic: np.ndarray, noise: np.ndarray, basis: np.ndarray, priors: np.ndarray) -> "ExactPrecision":
        """Factorise V = genetic + diag(noise), in place of the first."""
        genetic.flat[:: len(genetic) + 1] += noise
        try:
            whitener = invert_cholesky(genetic)
        except np.linalg.LinAlgError as error:
            raise UnfitTraitError("the kinship is not positive semi-definite on its samples") from error
        whitened = (whitener.T @ basis.astype(np.float32)).astype(np.float64)
        return cls(whitener, whitened, priors)

    @lazy
    def explained(self) -> np.ndarray:
        basis = self.whitened_basis
        return basis @ projection_factor(basis.T @ basis, self.prior_variances)

    def times(self, values: np.ndarray) -> np.ndarray:
        whitened = self.whitener.T @ values.astype(np.float32)
        remainder = whitened - self.explained @ (self.explained.T @ whitened)
        return (self.whitener @ remainder.astype(np.float32)).astype(np.float64)

    @lazy
    def _along(self) -> np.ndarray:
        return self.whitener @ self.explained.astype(np.float32)

    @lazy
    def _diagonal(self) -> np.ndarray:
        return np.einsum("sk,sk->s", self.whitener, self.whitener) - np.einsum("sq,sq->s", self._along, self._along)

    def diagonal(self) -> np.ndarray:
        return self._diagonal.astype(np.float64)

    def trace(self, relatives: Relatives) -> float:
        return relatives.trace(self.whitener) - relatives.trace(self._along)

    def operand(self) -> tuple[np.ndarray, np.ndarray]:
        return self.diagonal().clip(0), np.empty((len(self.whitener), 0))

    def information(self, squares: np.ndarray, sums: np.ndarray, score: np.ndarray, variants: Variants) -> np.ndarray:
        information, explained = np.empty(variants.n_variants), self.explained.astype(np.float32)
        for rows, values, _ in variants.tiles(np.arange(variants.n_variants)):
            whitened = times_upper(values, self.whitener)
            along = whitened @ explained
            information[rows] = np.einsum("vs,vs->v", whitened, whitened) - np.einsum("vq,vq->v", along, along)
        return information

    def rare_gram(self, carriers: Carriers) -> np.ndarray:
        whitened = carriers.times(self.whitener).astype(np.float64)
        along = whitened @ self.explained
        return whitened @ whitened.T - along @ along.T


@dataclass(frozen=True, eq=False)
class ExactSolution:
    """Only the kinship need be kept."""

    kinship: KinshipSource

    def among(self, kept: np.ndarray, columns: Sequence[Problem]) -> "ExactSolution":
        return self

    def solve(self, problem: Problem, kinship: DenseKinship | None) -> Solved:
        assert kinship is not None
        precision = _precision(problem.design, kinship, problem.variances, problem.weights, problem.basis)
        if isinstance(precision, RotatedPrecision):
            plain: Precision = replace(precision, explained=precision.explained[:, :0])
        else:
            plain = replace(precision, prior_variances=np.where(np.isinf(precision.prior_variances), np.inf, 0))
        return Solved(precision.times(problem.response[:, None])[:, 0], precision, plain)


def _precision(
    design: Design, kinship: DenseKinship, variances: Variances, weights: np.ndarray, basis: np.ndarray
) -> ExactPrecision | RotatedPrecision:
    priors = design.prior_variances(variances.z, basis.shape[1] - design.basis.shape[1])
    if not kinship.rotations.serves(design, weights):
        return ExactPrecision.of(
            kinship.matrix(design.used, variances.genetic), variances.noise / weights, basis, priors
        )
    rotation = kinship.rotation(design, weights, basis.take(np.flatnonzero(np.isinf(priors)), axis=1))
    spectrum = variances.genetic * rotation.nodes + variances.noise
    return RotatedPrecision.of(rotation, spectrum, design, np.where(np.isinf(variances.z), 0, variances.z))


class ExactSolver:
    """Holds the kinship of the `wanted` samples, for any number of batches."""

    name = "exact"

    def __init__(self, source: KinshipSource, wanted: np.ndarray, runtime: Runtime, seed: int) -> None:
        self._source, self._runtime, self._seed = source, runtime, seed
        self.kinship = DenseKinship.of(source, wanted, runtime)

    def run(self, designs: Sequence[Design], fits: Sequence[Steps]) -> list:
        self.kinship.rotations.expect(designs)
        each = partial(self._runtime.dense_map, size=len(self.kinship.gram))

        def times(values: np.ndarray, left_out: np.ndarray, errors: np.ndarray) -> np.ndarray:
            return self.kinship.times(values, left_out, self._runtime)

        return serve(together(list(map(in_cohort, designs, fits)), each), times)

    def spectra(
        self, working: Working, responses: np.ndarray, left_out: int, *, precise: bool
    ) -> Steps[list[Spectrum]]:
        design, root = working.design, working.root
        if design.n > SMALL_MATRIX and not precise:
            probes = np.random.default_rng(self._seed).choice([-1.0, 1.0], (design.n, N_PROBES))
            return (yield from lanczos_spectra(working, responses, probes, left_out))
        rotation = self.kinship.without(left_out).rotation(design, working.weights, design.basis)
        nodes = rotation.nodes
        trace = Measure(nodes, np.ones(len(nodes)))
        return [
            Spectrum(trace, Measure(nodes, along**2), working.weights, design.family.linear)
            for along in ((root * responses).T.astype(np.float32) @ rotation.axes.T).astype(np.float64)
        ]

    def precision(self, working: Working, variances: Variances, left_out: int) -> Precision:
        design = working.design
        return _precision(design, self.kinship.without(left_out), variances, working.weights, design.basis)

    def width(self, working: Working, variances: Variances, spectrum: Spectrum) -> Width:
        return UNKNOWN

    def spread(self, design: Design) -> float:
        kinship, used = self.kinship, design.used[self.kinship.wanted].astype(np.float32)
        return (
            float(np.diag(kinship.gram) @ used - used @ kinship.gram @ used / design.n)
            / design.n
            / max(kinship.n_variants, 1)
        )

    def finish(
        self, design: Design, parts: Sequence[Columns], order: np.ndarray, screen: Screen | None
    ) -> Steps[ExactSolution]:
        yield from ()
        return ExactSolution(self._source)
