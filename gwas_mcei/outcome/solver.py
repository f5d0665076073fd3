"""Solving the mixed model without forming K, for many traits in each pass over the genotypes."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from gwas_mcei.genotypes.panel import Panel
from gwas_mcei.outcome.design import Design, UnfitTraitError
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.spectrum import Request

MOST_STEPS = 300
TRAIT_FAULTS = (UnfitTraitError, np.linalg.LinAlgError)


def conjugate_gradients(
    design: Design,
    share: float,
    z_variances: np.ndarray,
    approximate: Projection,
    targets: np.ndarray,
    left_out: np.ndarray,
    tolerance: np.ndarray,
) -> Generator[Request, np.ndarray, np.ndarray]:
    """Return P_c @ target for each column, where V_c = share K_(-c) + (1 - share) / weights + Z diag(variances) Z'.

    `approximate` is the preconditioner. It holds z's part of V, which deflates K, and it keeps every direction
    orthogonal to the covariates. Each column stops at its own relative tolerance.
    """
    z, noise = design.basis[:, design.n_covariates :], ((1 - share) / design.weights)[:, None]
    solution, residual, active = np.zeros_like(targets), targets.copy(), np.arange(targets.shape[1])
    direction = approximate.times(residual)
    size = np.einsum("nc,nc->c", residual, direction)
    goal = tolerance**2 * size + 1e-20
    for _ in range(MOST_STEPS):
        if not (going := size > goal[active]).all():
            active, size, residual, direction = active[going], size[going], residual[:, going], direction[:, going]
        if not len(active):
            return solution
        product = noise * direction + z @ (z_variances[:, None] * (z.T @ direction))
        if share:
            product += share * (yield direction, left_out[active])
        length = size / np.einsum("nc,nc->c", direction, product)
        solution[:, active] += length * direction
        residual -= length * product
        preconditioned = approximate.times(residual)
        earlier, size = size, np.einsum("nc,nc->c", residual, preconditioned)
        direction = preconditioned + size / earlier * direction
    raise UnfitTraitError(f"the mixed model did not converge in {MOST_STEPS} steps")


def run_together(
    panel: Panel, designs: Sequence[Design], fits: Sequence[Generator[Request, np.ndarray, Any]]
) -> list[Any]:
    """Advance every trait's fit, serving all their requests with one pass at a time. Return results or faults."""
    results: list[Any] = [None] * len(fits)

    def advance(turn: tuple[int, Any]) -> Request | None:
        number, product = turn
        design = designs[number]
        try:
            values, left_out = fits[number].send(None if product is None else product[design.used])  # type: ignore[arg-type]
        except StopIteration as stop:
            results[number] = stop.value
        except TRAIT_FAULTS as fault:
            results[number] = fault
        else:
            return design.padded(values.astype(np.float32)), left_out
        return None

    turns: list[tuple[int, Any]] = [(number, None) for number in range(len(fits))]
    while True:
        answers = zip(turns, panel.runtime.local_map(advance, turns), strict=True)
        requests = {number: request for (number, _), request in answers if request is not None}
        if not requests:
            return results
        values, left_out = zip(*requests.values(), strict=True)
        product = panel.kinship_times(np.hstack(values), np.concatenate(left_out), stage="null models")
        parts = np.split(product, np.cumsum([len(groups) for groups in left_out[:-1]], dtype=int), axis=1)
        turns = list(zip(requests, parts, strict=True))
