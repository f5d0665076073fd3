"""The posterior mode of a generalised mixed model, by Newton's method."""

from typing import NamedTuple

import numpy as np

from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.families.base import Regression
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.solvers.krylov import conjugate_gradients
from gwas_mcei.outcome.solvers.passes import Steps

MOST_STEPS, MOST_HALVINGS = 200, 20
TOLERANCE, STEP_TOLERANCE = 1e-2, 0.07


class Modes(NamedTuple):
    """For each column: the linear predictor, the residuals, and K times those."""

    fitted: np.ndarray
    residuals: np.ndarray
    shared: np.ndarray


def find_modes(
    design: Design, variances: Variances, offsets: np.ndarray, left_out: np.ndarray, earlier: Modes | None
) -> Steps[Modes]:
    """Return the mode for each column of offsets and left-out group, starting from that for any `earlier` variances.

    The polygenic term is genetic K @ residuals. The covariates and z are fitted again after each step.
    """
    family, values, z = design.family, design.values, design.z
    priors = design.prior_variances(variances.z)
    residuals, polygenic = np.zeros((2, *offsets.shape))
    if earlier and earlier.shared.any():
        residuals, polygenic = earlier.residuals.copy(), variances.genetic * earlier.shared

    def regress(column: int, change: np.ndarray | float, start: Regression | None) -> Regression:
        offset = offsets[:, column] + polygenic[:, column] + change
        return family.regress(values, design.basis, offset, priors, start and start.coefficients)

    fits = [regress(0, 0, None)]
    fits += [regress(column, 0, fits[0]) for column in range(1, offsets.shape[1])]
    for _ in range(MOST_STEPS):
        fitted = np.column_stack([fit.fitted for fit in fits])
        weights = design.weights_by_column(fitted)
        scores = np.column_stack([family.score(values, fit.fitted) for fit in fits])
        if not variances.genetic:
            return Modes(fitted, scores, polygenic)
        gradient = scores - residuals
        targets = gradient / weights + z @ (variances.z[:, None] * (z.T @ gradient))
        # Errors are judged as they reach a variant's score, in which a sample of tiny weight counts for little.
        going = np.flatnonzero(np.sum(gradient**2, axis=0) > TOLERANCE**2 * weights.sum(axis=0))
        if not len(going):
            return Modes(fitted, residuals, polygenic / variances.genetic)
        steps, changes = yield from conjugate_gradients(
            design,
            variances,
            weights[:, going],
            [design.approximate(weights[:, column], variances) for column in going],
            targets[:, going],
            left_out[going],
            STEP_TOLERANCE,
            with_genetic=True,
        )
        for column, step, change in zip(going, steps.T, changes.T, strict=True):
            for _ in range(MOST_HALVINGS):
                trial = regress(column, change, fits[column])
                if trial.objective - (residuals[:, column] + step / 2) @ change >= fits[column].objective - 1e-3:
                    break
                step, change = step / 2, change / 2
            fits[column] = trial
            residuals[:, column] += step
            polygenic[:, column] += change
    raise UnfitTraitError(f"the mixed model did not converge in {MOST_STEPS} Newton steps")
