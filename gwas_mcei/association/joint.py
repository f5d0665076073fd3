"""A variant's effect and its further terms' in one model, from the evidence of their separate tests."""

from typing import NamedTuple

import numpy as np

from gwas_mcei.association.score import Estimates, TraitTest
from gwas_mcei.association.terms import Evidence
from gwas_mcei.outcome.tails import chi_square_log_p


class Joint(NamedTuple):
    """main: the variant's effect where the terms are 0. covariances: of the terms' effects with that.

    A term that was not tested is NaN, and so are the p-values if none was. Both are -log10.
    """

    main: np.ndarray
    main_error: np.ndarray
    effects: np.ndarray
    errors: np.ndarray
    covariances: np.ndarray
    terms_p: np.ndarray
    joint_p: np.ndarray


def joint_model(test: TraitTest, own: Estimates, parts: list[Evidence], centre: np.ndarray) -> Joint:
    """`centre` holds the terms' regressions on the variant. Effects are in the trait's own unit."""
    tested, unit = np.any([part.tested for part in parts], axis=0), test.unit
    both, freedom = tested[:, :, None] & tested[:, None], tested.sum(axis=1)
    pull, shared = (np.sum(each, axis=0) * tested for each in zip(*((p.pull, p.shared) for p in parts), strict=True))
    precision = np.where(both, np.sum([part.precision for part in parts], axis=0), np.eye(tested.shape[1]))
    covariance = np.linalg.inv(precision) * both
    effects, crossed, along = (np.einsum("vjk,vk->vj", covariance, each) for each in (pull, shared, centre))
    chi_square = _dot(pull, effects)
    rest = (own.effect - _dot(shared, effects)) ** 2 / (own.normal_error**2 - _dot(shared, crossed))
    # The chi-squares are those of normal deviates. Errors are Student's, with all the effects out of the noise.
    explained = (chi_square / test.null.freedom).clip(1e-12) if test.family.linear else np.full(len(rest), 1e-12)
    narrower, own_variance = (explained / np.expm1(explained))[:, None], own.error**2 * np.exp(-explained)
    crossed, along = crossed * np.sqrt(narrower * own_variance[:, None]) / own.normal_error[:, None], along * narrower
    known, any_known = np.where(tested, 1, np.nan), np.where(freedom, 1 / -np.log(10), np.nan)
    return Joint(
        unit * (own.effect - _dot(centre, effects)),
        unit * np.sqrt(own_variance + _dot(centre, along - 2 * crossed)),
        unit * known * effects,
        unit * known * np.sqrt(narrower * np.diagonal(covariance, axis1=1, axis2=2)),
        unit**2 * known * (crossed - along),
        any_known * chi_square_log_p(chi_square, freedom.clip(1)) + 0.0,
        any_known * chi_square_log_p(chi_square + rest, freedom + 1) + 0.0,
    )


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("vk,vk->v", first, second)
