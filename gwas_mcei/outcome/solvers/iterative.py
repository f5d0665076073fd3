"""Mixed models by products with the genotypes: P y is solved for, and P is known through a few more solves."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.carrier_gram import weighted_gram
from gwas_mcei.engine.carriers import Carriers
from gwas_mcei.engine.panel import Panel
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.reml import Spectrum, Variances
from gwas_mcei.outcome.scores import Variants
from gwas_mcei.outcome.screen import Screen, standardised
from gwas_mcei.outcome.solvers.base import Columns, Problem, Solved
from gwas_mcei.outcome.solvers.deflation import Deflation
from gwas_mcei.outcome.solvers.krylov import Width, conjugate_gradients, lanczos_spectra
from gwas_mcei.outcome.solvers.passes import Steps, in_cohort, serve, together
from gwas_mcei.spans import evenly

# The responses and probes of a quadrature together fill whole vector registers.
N_COLUMNS, N_TRACE_PROBES = 8, 4
# The first few variants calibrate x' P x, unless that leaves it less certain than this.
N_CALIBRATION, MOST_CALIBRATION, RATIO_ERROR = 12, 96, 0.01
# Quadratic forms converge twice as fast as solutions, so their columns can stop early.
TOLERANCE, FORM_TOLERANCES, FORM_ERROR = 3e-3, (0.03, 0.1), 0.005
# The solves are deflated where V's eigenvalues have a deviation of so many times their mean.
DEFLATED_SPREAD = 1.0

# A lead variant is solved for if it explains this much, or if one copy of it in the kinship, such as a misplaced
# marker, would take this share of its information.
LEAD_SHARE, LEAD_LOSS, LEAST_LEAD_CHI_SQUARE = 0.05, 0.05, 20
LEAST_LEAD_LEFT = 0.01


class Leads(NamedTuple):
    """The strongest variant of some columns' groups, as (samples, variants) counts, and P times it."""

    columns: np.ndarray
    variants: np.ndarray
    solved: np.ndarray

    @classmethod
    def none(cls, n_samples: int) -> "Leads":
        return cls(np.empty(0, int), *np.empty((2, n_samples, 0), np.float32))


@dataclass(frozen=True, eq=False)
class IterativePrecision:
    """P as `ratio` times an approximation A, but exact along the columns of Y: ratio (A - a a') + b b'.

    Y is the response and any lead variant, a = A Y (Y' A Y)^-1/2 and b = P Y (Y' P Y)^-1/2. So the more of the trait a
    variant explains, the less its information depends on A. The first column of b is P y / sqrt(total).
    """

    approximate: Projection
    ratio: float
    trace_ratio: float
    approximate_along: np.ndarray
    along: np.ndarray
    total: float
    is_approximate: bool

    def times(self, values: np.ndarray) -> np.ndarray:
        """Float32 values are multiplied in float32."""
        low_rank = self._single if values.dtype == np.float32 else self._low_rank
        signs = np.where(np.arange(low_rank.shape[1]) < self.along.shape[1], 1, -self.ratio).astype(low_rank.dtype)
        product = (values.T @ low_rank * signs) @ low_rank.T
        product += values.T * (self.ratio * self.approximate.weights).astype(low_rank.dtype)
        return product.T

    def diagonal(self) -> np.ndarray:
        return self.ratio * self.approximate.diagonal()

    def trace(self, relatives: Relatives) -> float:
        return self.trace_ratio * self.approximate.trace(relatives)

    def operand(self) -> tuple[np.ndarray, np.ndarray]:
        return self.approximate.weights, self._low_rank[:, 1:]

    def information(self, squares: np.ndarray, sums: np.ndarray, score: np.ndarray, variants: Variants) -> np.ndarray:
        gained, lost = (np.einsum("vq,vq->v", part, part) for part in np.hsplit(sums, [self.along.shape[1] - 1]))
        return self.ratio * (squares - lost) + score**2 / self.total + gained

    @lazy
    def _low_rank(self) -> np.ndarray:
        return np.hstack([self.along, self.approximate.explained, self.approximate_along])

    @lazy
    def _single(self) -> np.ndarray:
        return self._low_rank.astype(np.float32)

    def rare_gram(self, carriers: Carriers) -> np.ndarray:
        sums, n_gained = carriers.times(self._low_rank), self.along.shape[1]
        gained, lost = sums[:, :n_gained], sums[:, n_gained:]
        return self.ratio * (weighted_gram(carriers, self.approximate.weights) - lost @ lost.T) + gained @ gained.T


@dataclass(frozen=True, eq=False)
class IterativeSolution:
    """For each column: P y, and the ratios of x' P x and of tr(P Phi) to those of the approximate P."""

    residuals: np.ndarray
    ratios: np.ndarray
    trace_ratios: np.ndarray
    leads: Leads

    @property
    def kinship(self) -> None:
        return None

    def among(self, kept: np.ndarray, columns: Sequence[Problem]) -> "IterativeSolution":
        """Each solve becomes the approximate P's without those samples, for the response that would have given it."""

        def again(solved: np.ndarray, problem: Problem) -> np.ndarray:
            design, variances = problem.design, problem.variances
            along_z = np.nan_to_num(variances.z + variances.genetic * design.kinship_weights, posinf=0)
            response = solved * (variances.genetic + variances.noise / problem.weights) + design.z @ (
                along_z * (solved @ design.z)
            )
            return design.among(kept).approximate(problem.weights[kept], variances).times(response[kept, None])

        leads = zip(self.leads.solved.T, self.leads.columns, strict=True)
        solved = np.hstack([self.leads.solved[kept, :0], *(again(lead, columns[column]) for lead, column in leads)])
        residuals = np.hstack(list(map(again, self.residuals.T, columns)))
        return replace(self, residuals=residuals, leads=Leads(self.leads.columns, self.leads.variants[kept], solved))

    def solve(self, problem: Problem, kinship: DenseKinship | None) -> Solved:
        design, column, variances = problem.design, problem.column, problem.variances
        own, added = self.leads.columns == column, problem.basis[:, design.basis.shape[1] :]
        known = np.column_stack([problem.response, self.leads.variants[:, own]])
        solved = np.column_stack([self.residuals[:, column].astype(np.float64), self.leads.solved[:, own]])
        if np.any(problem.shift):  # One Newton step, in which the random terms take their share.
            step = design.approximate(problem.weights, variances).times((problem.shift / problem.weights)[:, None])
            solved[:, :1] += step
        precision = self._precision(problem, design.basis, known, solved)
        if added.size:
            projected, sizes = precision.times(added), np.einsum("nc,nc->c", known, solved)
            solved -= projected @ np.linalg.lstsq(added.T @ projected, added.T @ solved, rcond=1e-9)[0]
            # Nothing but rounding is left of a lead that is itself a covariate now.
            left = (np.einsum("nc,nc->c", known, solved) > LEAST_LEAD_LEFT * sizes) | (np.arange(len(sizes)) == 0)
            precision = self._precision(problem, problem.basis, known[:, left], solved[:, left])
        priors = design.prior_variances(variances.genetic * design.kinship_weights, added.shape[1])
        return Solved(solved[:, 0].copy(), precision, replace(precision.approximate, prior_variances=priors))

    def _precision(
        self, problem: Problem, basis: np.ndarray, known: np.ndarray, solved: np.ndarray
    ) -> IterativePrecision:
        approximate = problem.design.approximate(problem.weights, problem.variances, basis)
        along = _orthonormalised(known, approximate.times(known)), _orthonormalised(known, solved)
        ratios, total = (self.ratios[problem.column], self.trace_ratios[problem.column]), known[:, 0] @ solved[:, 0]
        return IterativePrecision(approximate, *ratios, *along, float(total), problem.variances.genetic > 0)


def _form_tolerance(variances: Variances, weights: np.ndarray) -> float:
    """A form's error is at most its squared residual times the ratio of genetic to noise variance."""
    ratio = max(variances.genetic / variances.noise * float(weights.mean()), 1e-9)
    return float(np.clip(np.sqrt(FORM_ERROR / ratio), *FORM_TOLERANCES))


def _with_added_z(design: Design, approximate: Projection, solved: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Update solves for more variance along z, by Woodbury's identity. Along z, the approximate P is the true one."""
    if not added.any():
        return solved
    projected = approximate.times(design.z)
    damping = np.eye(design.dimension) + added[:, :, None] * (design.z.T @ projected)
    return solved - projected @ np.linalg.solve(damping, (added * (solved.T @ design.z))[:, :, None])[:, :, 0].T


def _orthonormalised(known: np.ndarray, solved: np.ndarray) -> np.ndarray:
    """Return M Y L^-T, where L L' = Y' M Y, given Y and M Y. A column that the others all but explain becomes 0."""
    result = solved.copy()
    for column in range(known.shape[1]):
        result[:, column] -= result[:, :column] @ (known[:, column] @ result[:, :column])
        size = known[:, column] @ result[:, column]
        result[:, column] /= np.sqrt(size) if size > 1e-3 * known[:, column] @ solved[:, column] else np.inf
    return result


class IterativeSolver:
    """Each trait gets the same probes and variants, so that its result does not depend on its company."""

    name, kinship = "iterative", None

    def __init__(self, panel: Panel, relatives: Relatives, seed: int) -> None:
        self._panel, self._relatives, rng = panel, relatives, np.random.default_rng(seed)
        self._seed, self._deflating = seed, threading.Lock()
        self._probes = rng.choice([-1.0, 1.0], (panel.n_samples, N_COLUMNS))
        chosen = evenly(panel.n_variants, MOST_CALIBRATION)
        order = np.argsort(np.arange(len(chosen)) % (MOST_CALIBRATION // N_CALIBRATION), kind="stable")
        self._calls, self._groups = panel.take(chosen)[order], panel.variant_group[chosen][order]

    def run(self, designs: Sequence[Design], fits: Sequence[Steps]) -> list:
        times = partial(self._panel.kinship_times, stage="null models")
        return serve(together(list(map(in_cohort, designs, fits)), self._panel.runtime.local_map), times)

    def spectra(
        self, working: Working, responses: np.ndarray, left_out: int, *, precise: bool
    ) -> Steps[list[Spectrum]]:
        return lanczos_spectra(working, responses, self._probes[working.design.used, responses.shape[1] :], left_out)

    def precision(self, working: Working, variances: Variances, left_out: int) -> Projection:
        return working.design.approximate(working.weights, variances)

    def width(self, working: Working, variances: Variances, spectrum: Spectrum) -> Width:
        trace, ratio = spectrum.trace, variances.genetic / variances.noise
        mean, square = (trace.moment(power) / spectrum.freedom for power in (1, 2))
        is_wide = ratio**2 * (square - mean**2) > (DEFLATED_SPREAD * (1 + ratio * mean)) ** 2
        with self._deflating:  # The first trait that needs it makes it for all.
            deflation = self._deflation if is_wide else None
        if deflation is None:
            return Width(trace.nodes.max(), None)
        return Width(trace.nodes.max(), deflation.preconditioner(working.design, variances, working.weights))

    @lazy
    def _deflation(self) -> Deflation | None:
        return Deflation.of(self._panel, self._seed)

    def spread(self, design: Design) -> float:
        return 1.0

    def finish(
        self, design: Design, parts: Sequence[Columns], order: np.ndarray, screen: Screen | None
    ) -> Steps[IterativeSolution]:
        leaves_out = len(order) > 1
        fits: list[Steps] = [self._solve(design, part, leaves_out) for part in parts]
        fits += [self._leads(design, part, screen) for part in parts if screen]
        solved = yield from together(fits)
        residuals, ratios, trace_ratios = (
            np.hstack(each)[..., order] for each in zip(*solved[: len(parts)], strict=True)
        )
        leads = Leads(*(np.hstack(each) for each in zip(Leads.none(design.n), *solved[len(parts) :], strict=True)))
        return IterativeSolution(residuals.astype(np.float32), ratios, trace_ratios, leads)

    def _leads(self, design: Design, part: Columns, screen: Screen) -> Steps[Leads]:
        variances, weights = part.variances, design.weights_by_column(part.fitted)
        loss = variances.genetic / variances.noise * weights[:, 0].sum() / self._panel.n_variants
        least = LEAST_LEAD_CHI_SQUARE / design.n if loss > LEAD_LOSS else LEAD_SHARE
        chosen = np.flatnonzero(np.isin(screen.lead_groups, part.left_out) & (screen.lead_shares > least))
        groups, variants = screen.lead_groups[chosen], screen.leads(chosen)
        own = weights[:, (places := np.argmax(part.left_out == groups[:, None], axis=1))]
        approximate = design.approximate(weights[:, 0], variances)
        tolerances = np.where(screen.lead_shares[chosen] > LEAD_SHARE, TOLERANCE, _form_tolerance(variances, weights))
        solved, _ = yield from conjugate_gradients(
            design, variances, own, approximate, variants, groups, tolerances, for_forms=True, width=part.width
        )
        solved = _with_added_z(design, approximate, solved, part.added_z[places])
        return Leads(groups, variants.astype(np.float32), solved.astype(np.float32))

    def _solve(self, design: Design, part: Columns, leaves_out: bool) -> Steps[tuple[np.ndarray, ...]]:
        weights, whole = design.weights(part.fitted[:, 0]), len(self._panel.groups.names)
        approximate = design.approximate(weights, part.variances)
        solve = partial(conjugate_gradients, design, part.variances, weights[:, None], approximate, width=part.width)
        solve_forms = partial(solve, tolerance=_form_tolerance(part.variances, weights), for_forms=True)

        def residuals() -> Steps[np.ndarray]:
            if part.residuals is not None:
                return part.residuals
            return (yield from solve(part.responses, part.left_out, TOLERANCE))[0]

        def ratio() -> Steps[float]:
            forms = np.empty((2, 0))
            for some in (slice(N_CALIBRATION), slice(N_CALIBRATION, None)):
                variants = standardised(self._calls[some], design)
                left_out = np.where(leaves_out, self._groups[some], whole)
                solved, _ = yield from solve_forms(variants, left_out)
                forms = np.hstack([forms, np.sum(variants * [solved, approximate.times(variants)], axis=1)])
                exact, rough = forms.sum(axis=1) + 1e-9
                if np.linalg.norm(forms[0] / exact - forms[1] / rough) < RATIO_ERROR:
                    break
            return exact / rough

        def trace_ratio() -> Steps[float]:
            # Probes as noisy as each sample keep the error small where weights vary widely.
            probes, root = self._probes[design.used, :N_TRACE_PROBES], np.sqrt(approximate.weights)[:, None]
            solved, _ = yield from solve_forms(probes / root, np.full(N_TRACE_PROBES, whole))
            relatives = self._relatives.among(design.used)
            excess = relatives.form(probes * root, solved - approximate.times(probes / root)).mean()
            return 1 + excess / approximate.trace(relatives)

        fits: list[Steps] = [residuals(), ratio(), trace_ratio()]
        solved, *ratios = yield from together(fits)
        return _with_added_z(design, approximate, solved, part.added_z), *(
            np.full(len(part.left_out), each) for each in ratios
        )
