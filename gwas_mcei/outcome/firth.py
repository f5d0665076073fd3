"""Firth's logistic regression, for many small problems at once."""

import numpy as np
from scipy.special import expit

MOST_STEPS, LONGEST_STEP, TOLERANCE = 300, 2.0, 1e-7
RIDGE = 1e-9


def firth_effects(
    columns: np.ndarray, counts: np.ndarray, log_odds: np.ndarray, score: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Return each problem's last coefficient, or NaN if it does not converge.

    columns: (problems, terms, coefficients), where each term stands for `counts` samples with these `log_odds`.
    score: the log posterior's slope in the last coefficient, at 0. Its slope in the others is 0 there.
    penalty: (problems, coefficients, coefficients) prior precisions.
    """
    pull = np.einsum("ptc,pt->pc", columns, counts * expit(log_odds))
    pull[:, -1] += score
    coefficients, effects = np.zeros_like(pull), np.full(len(score), np.nan)
    going, penalty = np.arange(len(score)), penalty + RIDGE * np.eye(pull.shape[1])
    length, earlier = np.ones(len(score)), np.zeros_like(pull)
    for _ in range(MOST_STEPS):
        risk = expit(log_odds + (columns @ coefficients[:, :, None])[:, :, 0])
        weights, across = counts * risk * (1 - risk), columns.transpose(0, 2, 1)
        covariance = np.linalg.inv(across * weights[:, None] @ columns + penalty)
        leverage = weights * np.einsum("ptc,ptc->pt", columns @ covariance, columns)
        gradient = pull + (across @ (leverage * (0.5 - risk) - counts * risk)[:, :, None])[:, :, 0]
        gradient -= (penalty @ coefficients[:, :, None])[:, :, 0]
        step = (covariance @ gradient[:, :, None])[:, :, 0]
        # Scoring overshoots where a few samples hold all the information, and then turns back.
        length = np.where(np.sum(gradient * earlier, axis=1) < 0, length / 2, np.minimum(1.2 * length, 1))
        reach = np.max(np.abs(columns @ step[:, :, None])[:, :, 0] * (weights > 1e-6), axis=1)
        earlier = step * (length / np.maximum(reach / LONGEST_STEP, 1))[:, None]
        coefficients += earlier
        done = np.sum(gradient * step, axis=1) < TOLERANCE
        effects[going[done]] = coefficients[done, -1]
        if done.all():
            break
        if done.any():
            state = going, columns, counts, log_odds, pull, penalty, coefficients, length, earlier
            going, columns, counts, log_odds, pull, penalty, coefficients, length, earlier = (x[~done] for x in state)
    return effects
