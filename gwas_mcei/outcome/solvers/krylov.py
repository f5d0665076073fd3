"""What products with K give: its spectrum by Lanczos quadrature, and solves by conjugate gradients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.reml import Measure, Spectrum, Variances
from gwas_mcei.outcome.solvers.passes import Steps

# The noise keeps a share of the variance, which bounds V's condition number and so the steps that are needed.
MOST_STEPS = 2000
# The bound on the quadrature's error is far from tight, so a looser one will do once the estimate stands still.
QUADRATURE_ERROR, LOOSE_ERROR, SETTLED_SHARE = 1e-3, 3e-2, 0.01
# Rounding at random enters a quadrature only by its square. A solve never corrects it, however loose its tolerance.
MOST_ROUNDING = 0.02
# Large eigenvalues that z leaves, as in a cross, magnify it. They show as a wide spectrum, or as a slow solve.
WIDE_SPECTRUM, SLOW_STEPS = 4.0, 6
# Where the preconditioner is this near P in every direction, adding what it makes of a residual halves the error.
MOST_MISMATCH = 0.5
UNCONVERGED = f"the mixed model did not converge in {MOST_STEPS} steps"


class Width(NamedTuple):
    """The largest eigenvalue seen in the whitened kinship outside z, and if it is wide a better preconditioner."""

    largest_node: float
    deflated: Callable[[np.ndarray, np.ndarray], np.ndarray] | None


UNKNOWN = Width(np.inf, None)


def lanczos_spectra(
    working: Working, responses: np.ndarray, probes: np.ndarray, left_out: int, rounding: float = MOST_ROUNDING
) -> Steps[list[Spectrum]]:
    """Return each response's spectrum. Random sign `probes` stand in for the count of eigenvalues.

    A short quadrature flatters high heritabilities, so it goes on until its error at each optimum is bounded.
    """
    root, n_responses = working.root, responses.shape[1]
    current = working.without_basis(np.column_stack([root * responses, probes]))
    masses = np.sum(current**2, axis=0)
    masses[n_responses:] = working.freedom / probes.shape[1]
    current /= np.maximum(np.linalg.norm(current, axis=0), 1e-300)
    previous, coupling = np.zeros_like(current), np.zeros(len(masses))
    diagonals, couplings, next_check, shares = [], [], 2, np.inf
    for step in range(1, MOST_STEPS + 1):
        product = yield root * current, np.full(len(masses), left_out), np.full(len(masses), rounding)
        following = working.without_basis(root * product)
        diagonals.append(np.sum(following * current, axis=0))
        following -= current * diagonals[-1] + previous * coupling
        coupling = np.linalg.norm(following, axis=0)
        coupling[coupling < 1e-6 * working.weights.mean()] = 0
        couplings.append(coupling)
        if rounding and np.median(coupling[n_responses:]) > WIDE_SPECTRUM * working.weights.mean():
            return (yield from lanczos_spectra(working, responses, probes, left_out, 0.0))
        previous, current = current, following / np.where(coupling, coupling, np.inf)
        if step < next_check:
            continue
        next_check, bands = step + 1 + step // 8, zip(np.transpose(diagonals), np.transpose(couplings), strict=True)
        nodes, axes = map(np.array, zip(*(eigh_tridiagonal(main, off[:-1]) for main, off in bands), strict=True))
        nodes = nodes.clip(0)
        weights = masses[:, None] * axes[:, 0] ** 2
        trace = Measure(nodes[n_responses:].ravel(), weights[n_responses:].ravel())
        spectra = [
            Spectrum(trace, Measure(nodes[column], weights[column]), working.weights, working.design.family.linear)
            for column in range(n_responses)
        ]
        # The error of y' (I + ratio K)^-1 y is at most the squared residual of the matching solve.
        ratios = [spectrum.best_ratio for spectrum in spectra]
        ratio = np.pad(ratios, (0, probes.shape[1]), constant_values=max(ratios))
        solved = axes[:, 0] / (1 + ratio[:, None] * nodes)
        errors = (ratio * coupling * np.sum(solved * axes[:, -1], axis=1)) ** 2 / np.sum(solved * axes[:, 0], axis=1)
        earlier, shares = shares, 1 - 1 / (1 + np.multiply(ratios, working.weights.mean()))
        if errors.max() < (LOOSE_ERROR if np.max(np.abs(shares - earlier)) < SETTLED_SHARE else QUADRATURE_ERROR):
            return spectra
    raise UnfitTraitError(UNCONVERGED)


def conjugate_gradients(
    design: Design,
    variances: Variances,
    weights: np.ndarray,
    approximate: Projection | Sequence[Projection],
    targets: np.ndarray,
    left_out: np.ndarray,
    tolerance: float | np.ndarray,
    *,
    with_genetic: bool = False,
    for_forms: bool = False,
    width: Width = UNKNOWN,
) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """Return P @ targets, and if wanted genetic K times that. Each column has its own `left_out` group and `weights`.

    `approximate` is the preconditioner, or each column's. It holds z's part of V, which deflates K, and keeps every
    direction orthogonal to the covariates. Each column stops at its relative tolerance.

    for_forms: add what the preconditioner makes of the last residual. That takes no pass, and is nearly a further step.
    width: may show that such a step is safe in place of the last pass, or hold a better preconditioner.
    """
    if not targets.size:
        return targets, targets
    z, noise = design.z, variances.noise / weights
    share = float(np.mean(variances.genetic / (variances.genetic + noise)))
    is_close = share > 0 and share * max(width.largest_node / weights.mean() - 1, 1) < MOST_MISMATCH
    spares_last = is_close and not for_forms
    # Only these few matrices, in float32, are held while the other traits and the pass take their turns.
    solution, genetic = np.zeros(targets.shape, np.float32), np.zeros(targets.shape if with_genetic else 0, np.float32)
    residual, active = targets.astype(np.float32), np.arange(targets.shape[1])

    def preconditioned() -> tuple[np.ndarray, np.ndarray]:
        if width.deflated:
            result = width.deflated(residual, left_out[active])
        elif isinstance(approximate, Projection):
            result = approximate.times(residual)
        else:
            result = np.hstack([approximate[column].times(residual[:, [at]]) for at, column in enumerate(active)])
        return result.astype(np.float32), np.einsum("nc,nc->c", residual, result)

    def step(shared: np.ndarray) -> None:
        product = z @ (variances.z[:, None] * (z.T @ direction))
        product += noise * direction
        product += shared
        length = size / np.einsum("nc,nc->c", direction, product)
        solution[:, active] += length.astype(np.float32) * direction
        if with_genetic:
            genetic[:, active] += length * shared
        np.subtract(residual, np.multiply(product, length, out=product), out=residual, casting="unsafe")

    steepest, size = preconditioned()
    direction, goal = steepest, tolerance**2 * size + 1e-20
    # Only the genetic share of V is rounded.
    leeway = np.broadcast_to(np.minimum(1 / max(share, 1e-9), MOST_ROUNDING / tolerance), goal.shape)
    earlier = size
    for count in range(MOST_STEPS):
        if not (going := (size**2 / (earlier + 1e-300) if spares_last else size) > goal[active]).all():
            if for_forms:
                _extrapolate(solution, targets, active[~going], steepest[:, ~going], size[~going])
            elif spares_last:
                solution[:, active[~going]] += steepest[:, ~going]
            active, size, residual, direction = active[going], size[going], residual[:, going], direction[:, going]
            noise = noise[:, going] if noise.shape[1] > 1 else noise
        if not len(active):
            return solution, genetic
        errors = np.sqrt(goal[active] / size) * leeway[active] * (count < SLOW_STEPS and not width.deflated)
        step(variances.genetic * (yield direction, left_out[active], errors) if variances.genetic else np.zeros(1))
        earlier, (steepest, size) = size, preconditioned()
        direction *= (size / earlier).astype(np.float32)
        direction += steepest
    raise UnfitTraitError(UNCONVERGED)


def _extrapolate(
    solution: np.ndarray, targets: np.ndarray, columns: np.ndarray, steepest: np.ndarray, size: np.ndarray
) -> None:
    """A target's form lacks r' P r, of which `size` is the estimate; the step itself is orthogonal to the target."""
    own = solution[:, columns]
    solution[:, columns] = own * (1 + size / np.einsum("nc,nc->c", targets[:, columns], own).clip(1e-30)) + steepest
