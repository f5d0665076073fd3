"""Testing further terms of a variant beside its own effect, such as its products with an exposure.

Each term is made orthogonal, under P, to the variant and to the terms before it. It is then tested as a variant is, by
the family's own tails. Those tests are independent, so their chi-squares add up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import NamedTuple, cast

import numpy as np
from scipy.special import log_ndtr

from gwas_mcei.association.score import COLLINEAR, Estimates, TraitTest, refined
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.scores import GroupNull, ScoredPrecision, Scores, Tails, Variants, passing_for_variants
from gwas_mcei.outcome.sharing import Sharing
from gwas_mcei.outcome.tails import normal_deviate

# Only beyond the first do tails depend on a term's shape. Beyond the second, a variant moves the family's weights.
NOTABLE_Z, MOVING_Z = 1.8, 3.0


class Spread(NamedTuple):
    """What a term's information is to be multiplied by, and the scale of its score's variance."""

    information: float
    scale: float

    @classmethod
    def of(cls, null: GroupNull, family: Family, multiplier: np.ndarray | None = None) -> "Spread":
        """Judge a variant times a `multiplier`, or else its dominance. Relatives share either less than its count."""
        pairs, precision = null.relatives, null.precision
        if multiplier is None:
            multiplier, pairs = np.ones(len(null.residual)), replace(pairs, correlation=pairs.correlation**2)
            usual = np.sqrt(pairs.correlation)
        else:
            multiplier, usual = multiplier / np.sqrt(np.mean(multiplier**2) + 1e-300), np.abs(pairs.correlation)
        alike = replace(pairs, correlation=pairs.correlation * multiplier[pairs.first] * multiplier[pairs.second])
        scale, diagonal, factor = null.scale / null.excess, precision.diagonal(), 1.0
        if precision.is_approximate:  # It was calibrated on counts. The residuals tell what its own diagonal is.
            unshared = float(null.residual @ null.residual / (scale * diagonal.sum()))
            factor = unshared + (1 - unshared) * float(
                np.clip(alike.correlation @ usual / (usual @ usual + 1e-9), 0, 1)
            )
        own = factor * multiplier**2 * diagonal + 1e-300
        trace = own.sum() + (precision.trace(alike) - precision.trace(Relatives.none()) if len(usual) else 0)
        # A linear model's noise is judged on the very samples that carry the term, however few they are.
        chance = 0.0 if family.linear else 2 * float(np.sum((own / own.sum()) ** 2))
        return cls(factor, scale * Sharing(pairs, trace, chance).excess(multiplier * null.residual / np.sqrt(scale)))


class TermTest(NamedTuple):
    """One trait's test of one term."""

    spread: Spread
    tails: Tails

    @classmethod
    def of(cls, null: GroupNull, family: Family, multiplier: np.ndarray | None = None) -> "TermTest":
        spread = Spread.of(null, family, multiplier)
        return cls(
            spread, family.tails(replace(null, scale=spread.scale, excess=spread.scale * null.excess / null.scale))
        )


@dataclass(frozen=True, eq=False)
class Terms:
    """Sums for some variants' terms, of which the first is the centred variant itself.

    score: (variants, terms). squares: (variants, terms, terms) weighted products. own: against the solver's columns.
    decode: gives for some variants the sums of their terms by (variants, terms) coefficients, NaN where missing.
    """

    score: np.ndarray
    squares: np.ndarray
    own: np.ndarray
    decode: Callable[[np.ndarray, np.ndarray], np.ndarray]


class Evidence(NamedTuple):
    """What some tests tell of the further terms' effects. That of independent tests adds up.

    precision: (variants, terms, terms). pull: the precision times the estimates. tested: which terms count.
    shared: the pull's covariance with the variant's own effect.
    """

    precision: np.ndarray
    pull: np.ndarray
    tested: np.ndarray
    shared: np.ndarray


def score_terms(
    test: TraitTest, tests: list[TermTest], main: Estimates, terms: Terms, enough: np.ndarray, exposure: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """Return the evidence of the terms that have `enough` carriers, and each term's regression on the variant."""
    null, (count, size), every = test.null, terms.score.shape, np.arange(len(terms.score))
    information = _information(test, terms, main.scores.information)
    own, centre = np.diagonal(information, axis1=1, axis2=2).copy(), information[:, 0, 1:] / information[:, :1, 0]
    recipes, score = np.tile(np.eye(size), (count, 1, 1)), terms.score.copy()
    precision, pull = np.zeros((count, size - 1, size - 1)), np.zeros((count, size - 1))
    tested, left = np.column_stack([np.ones(count, bool), enough]), np.ones(count)
    for term in range(size):
        tested[:, term] &= (held := information[:, term, term].copy()) > COLLINEAR * own[:, term]
        loads = np.where(tested[:, term, None], information[:, term] / held[:, None], 0)
        if term and len(rows := every[tested[:, term]]):
            (spread, tails), shrunk = tests[term - 1], np.sqrt(left[rows] if test.family.linear else np.ones(len(rows)))
            variants = _variants(test, terms, rows, recipes[rows, term])
            found = _scores(null, score[rows, term] / shrunk, held[rows] * spread.information, main, rows, variants)
            effect, _, log_p = results = np.array(tails.test(found))
            if not test.family.linear:
                for place in np.flatnonzero(main.deviate[rows] > MOVING_Z):
                    results[:, place] = _beside_effect(test, spread, main, rows[place], found, place, exposure)
            weight = np.where(log_p < -1e-3, normal_deviate(log_p) / effect, 1 / results[1]) ** 2 / shrunk**2
            tested[rows, term] = ok = np.isfinite(weight * effect)
            load, weight = loads[rows[ok], 1:], weight[ok, None]
            precision[rows[ok]] += (weight * load)[:, :, None] * load[:, None]
            pull[rows[ok]] += weight * load * (effect * shrunk)[ok, None]
        left = (left - np.where(tested[:, term], score[:, term] ** 2 / (held * null.total), 0)).clip(1e-6)
        loads[:, term] = 0
        score -= loads * score[:, term, None]
        recipes -= loads[:, :, None] * recipes[:, term, None]
        information = np.where(tested[:, term, None, None], _swept(information, term), information)
    return Evidence(precision, pull, tested[:, 1:], np.zeros_like(pull)), centre


def _swept(information: np.ndarray, term: int) -> np.ndarray:
    along = information[:, term]
    return information - along[:, :, None] * along[:, None] / along[:, term, None, None]


def _variants(test: TraitTest, terms: Terms, rows: np.ndarray, recipes: np.ndarray) -> Variants:
    return Variants(len(rows), len(test.samples), lambda some: terms.decode(rows[some], recipes[some]))


def _information(test: TraitTest, terms: Terms, main: np.ndarray) -> np.ndarray:
    """Return t' P t between all the terms. That of two follows from their sum's."""
    (count, size), every = terms.score.shape, np.arange(len(main))
    found = np.empty((count, size, size))
    for first, second in combinations_with_replacement(range(size), 2):
        both, recipe = sorted({first, second}), np.isin(np.arange(size), (first, second))
        if second:
            squares = terms.squares[:, both][:, :, both].sum(axis=(1, 2))
            variants = _variants(test, terms, every, np.broadcast_to(recipe, (count, size)))
            own = refined(test, terms.own[:, both].sum(axis=1), squares, variants)
            main = test.null.precision.information(squares, own, terms.score[:, both].sum(axis=1), variants)
        found[:, first, second] = found[:, second, first] = main
    alone = np.diagonal(found, axis1=1, axis2=2)
    return np.where(np.eye(size, dtype=bool), found, (found - alone[:, :, None] - alone[:, None]) / 2)


def _scores(
    null: GroupNull, score: np.ndarray, information: np.ndarray, main: Estimates, rows: np.ndarray, variants: Variants
) -> Scores:
    """Each term passes for a variant with 0 and 1 copies that has its kurtosis."""
    called, n = main.scores.called[rows], variants.n_samples
    share, notable = np.full(len(rows), 0.5), score**2 > NOTABLE_Z**2 * information * called * null.scale / null.excess
    root = (1 / np.sqrt(null.weights)).astype(np.float32)
    for some, values, _ in variants.tiles(np.flatnonzero(notable)):
        squares = np.square(null.precision.times(values.T).T * root)
        second, fourth = squares.sum(axis=1, dtype=np.float64), np.einsum("vs,vs->v", squares, squares)
        share[some] = passing_for_variants(second, fourth, n)[0]
    return Scores(
        score, information, called, called, n * np.column_stack([1 - share, share, 0 * share]), share, variants
    )


def _beside_effect(
    test: TraitTest, spread: Spread, main: Estimates, row: int, scores: Scores, place: int, exposure: np.ndarray
) -> np.ndarray:
    """Test a term with the family linearised at the variant's own effect, which changes its carriers' variance."""
    null, family, effect = test.null, test.family, main.effect[row]
    pair = [
        next(each.tiles(np.array([at])))[1][0] for each, at in ((main.scores.variants, row), (scores.variants, place))
    ]
    variant, term = null.precision.times(np.column_stack(pair)).T / null.weights
    basis = np.column_stack([np.ones(len(term)), exposure, variant])
    free = np.full(basis.shape[1], np.inf)
    fitted = family.regress(null.values, basis[:, :-1], null.fitted + effect * variant, free[:-1]).fitted
    weights, residual = family.weights(null.values, fitted), family.score(null.values, fitted)
    precision = Projection.of(weights, basis, free)
    moved = residual - family.score(null.values, null.fitted) + effect * null.weights * variant
    score = scores.score[place] + term @ moved
    information = scores.information[place] + term @ (precision.times(term[:, None])[:, 0] - null.weights * term)
    error = np.sqrt(spread.scale / (information * scores.called[place]))
    if not abs(z := score * error / spread.scale) > NOTABLE_Z:
        return np.array([z * error, error, np.log(2) + log_ndtr(-abs(z))])
    changes = {"fitted": fitted, "weights": weights, "residual": residual, "response": fitted + residual / weights}
    there = replace(
        null, **changes, precision=cast(ScoredPrecision, precision), scale=spread.scale
    )  # Tails only multiply.
    alone = Variants(1, len(term), lambda some: np.tile(term.astype(np.float32), (len(some), 1)))
    own = {name: getattr(scores, name)[[place]] for name in ("called", "carried", "classes", "mean")}
    return np.ravel(family.tails(there).test(Scores(np.array([score]), np.array([information]), **own, variants=alone)))
