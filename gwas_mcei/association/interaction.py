"""Whether a variant's effect differs with an exposure: between samples, and within those that have several records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gwas_mcei.association.base import SolvedTrait
from gwas_mcei.association.codings import Coded
from gwas_mcei.association.joint import joint_model
from gwas_mcei.association.moments import RESIDUAL, USED, WEIGHT, Moments, Operand
from gwas_mcei.association.score import Estimates, TraitTest, centred, estimate
from gwas_mcei.association.statistics import STATUSES, untested_rows
from gwas_mcei.association.terms import Evidence, Terms, TermTest, score_terms

# Makes an operand of fixed columns, the solver's own, and the number of the first that squares are summed against.
MakeOperand: TypeAlias = Callable[[np.ndarray, np.ndarray, int], Operand]
MOST_CORRELATION = 0.99


def interaction_columns(n_exposures: int) -> list[str]:
    """An exposure with several columns has further effects, numbered from 2."""
    if not n_exposures:
        return []
    effects = [name for at in range(n_exposures) for name in _effect_columns(at)]
    tests = ["interaction_neg_log_10_p_value", "joint_neg_log_10_p_value", "main_beta", "main_standard_error"]
    return [*effects[:2], *tests, *effects[2:], "interaction_status"]


def _effect_columns(exposure: int) -> list[str]:
    stem = f"interaction_{exposure + 1}" if exposure else "interaction"
    return [f"{stem}_beta", f"{stem}_standard_error", f"{stem}_covariance"]


@dataclass(frozen=True, eq=False)
class Between:
    """The test of a variant's products with the exposure. `multipliers` are 1, and the exposure less its mean."""

    multipliers: np.ndarray
    operand: Operand
    tests: list[TermTest]
    has_reference: bool

    @classmethod
    def of(cls, trait: SolvedTrait, mean: np.ndarray, make: MakeOperand) -> "Between":
        null, exposure, (weights, own) = trait.null, trait.exposure, trait.null.precision.operand()
        free = (exposure - mean) * (np.ptp(exposure, axis=0) > 0)
        multipliers, (first, second) = np.column_stack([np.ones(len(free)), free]), np.triu_indices(len(mean) + 1)
        products = (weights[:, None] * multipliers[:, first] * multipliers[:, second])[:, 1:]
        fixed = np.column_stack([multipliers[:, 0], products, null.residual[:, None] * free, free > 0])
        operand = make(fixed, (free[:, :, None] * own[:, None]).reshape(len(own), -1), len(first))
        root, tests = np.sqrt(weights)[:, None], []
        for column in range(1, multipliers.shape[1]):
            earlier, this = multipliers[:, :column], multipliers[:, column]
            apart = this - earlier @ np.linalg.lstsq(root * earlier, root[:, 0] * this, rcond=None)[0]
            tests.append(TermTest.of(null, trait.family, apart))
        is_categorical = bool(np.isin(exposure, (0, 1)).all() and exposure.sum(axis=1).max() == 1)
        return cls(multipliers.astype(np.float32), operand, tests, is_categorical)

    def test(
        self, test: TraitTest, block: Coded, main: Estimates, least: float, top: int
    ) -> tuple[Evidence, np.ndarray, np.ndarray]:
        """Return the evidence, the exposure's mean among each variant's carriers, and where the reference has few."""
        rows, size, plain = main.rows, self.multipliers.shape[1], main.moments
        moments = Moments(*(each[rows] for each in block.sums.moments(self.operand)))
        (first, second), squares = np.triu_indices(size), np.empty((len(rows), size, size))
        squares[:, first, second] = squares[:, second, first] = moments.squares
        squares[:, 0, 0] = plain.squares[rows, WEIGHT]
        scores, sums = np.hsplit(moments.fixed[:, len(first) :], 2)
        variants = centred(test, block.calls, rows, plain.mean)
        terms = Terms(
            np.column_stack([plain.fixed[rows, RESIDUAL], scores]),
            squares,
            np.hstack([plain.own[rows], moments.own]).reshape(len(rows), size, plain.own.shape[1]),
            lambda some, recipes: variants.decode(some) * (recipes.astype(np.float32) @ self.multipliers.T),
        )

        def has_enough(n: np.ndarray, centred_copies: np.ndarray) -> np.ndarray:
            copies = centred_copies + n * moments.mean[:, None]
            return np.minimum(copies, top * n - copies) >= max(least, 0.5) - 1e-3

        n, n_above = moments.called[:, [USED]], moments.called[:, 1 - size :]
        enough, aliased = has_enough(n_above, sums) & has_enough(n - n_above, -sums), np.zeros(len(rows), bool)
        if self.has_reference:  # Without it the last category stands in, so that no effect means what its name says.
            n_apart, apart = (np.sum(each * enough, axis=1, keepdims=True) for each in (n_above, sums))
            aliased = ~has_enough(n - n_apart, -apart)[:, 0]
            enough[aliased, size - 2 - enough[aliased, ::-1].argmax(axis=1)] = False
        return *score_terms(test, self.tests, main, terms, enough, self.multipliers[:, 1:]), aliased


@dataclass(frozen=True, eq=False)
class Within:
    """The tests of the samples' own slopes on some of the exposure's columns, which are traits in their own right.

    correlation: of their scores and, last, the main trait's.
    overlap: that of each one's score with the score of the same column between samples.
    """

    slopes: dict[int, tuple[TraitTest, Operand]]
    correlation: np.ndarray
    overlap: np.ndarray

    @classmethod
    def of(cls, trait: SolvedTrait, mean: np.ndarray, slopes: dict[int, tuple[TraitTest, Operand]]) -> "Within":
        null, size = trait.null, trait.exposure.shape[1] + 1
        residuals, order = np.zeros((len(trait.samples), size)), np.argsort(trait.samples)
        residuals[:, -1] = null.residual
        for column, (test, _) in slopes.items():
            residuals[order[np.searchsorted(trait.samples, test.samples, sorter=order)], column] = test.null.residual
        pairs, (first, second) = null.relatives, np.indices((size, size))
        forms = pairs.form(residuals[:, first.ravel()], residuals[:, second.ravel()]).reshape(size, size)
        sizes = np.sqrt(np.diag(forms).clip(1e-300))
        strengths, axes = np.linalg.eigh(np.where(np.eye(size), 1, forms / np.outer(sizes, sizes)))
        between = (trait.exposure - mean) * null.residual[:, None]
        overlap = (
            pairs.form(between, residuals[:, :-1]) / np.sqrt(pairs.form(between, between).clip(1e-300)) / sizes[:-1]
        )
        return cls(slopes, axes * strengths.clip(1 - MOST_CORRELATION) @ axes.T, overlap.clip(0, 1))

    def discounted(self, parts: list[Evidence]) -> list[Evidence]:
        """A sample's mean holds some of its slope, so the two tests together tell less than their sum."""
        first, second = (np.diagonal(part.precision, axis1=1, axis2=2) for part in parts)
        kept = (
            1 / (1 + 2 * np.sqrt(first * second) @ self.overlap / np.sum(first + second, axis=1).clip(1e-300))[:, None]
        )
        return [
            Evidence(kept[:, None] * each.precision, kept * each.pull, each.tested, kept * each.shared)
            for each in parts
        ]

    def test(self, block: Coded, main: Estimates, unit: float, least: float, top: int) -> Evidence:
        """Effects are in the main trait's `unit`."""
        shape = len(block.calls), len(self.correlation) - 1
        z, inverse_errors = np.zeros(shape), np.zeros(shape)
        for column, (test, operand) in self.slopes.items():
            moments, table = block.sums.moments(operand), untested_rows(np.arange(len(z)), test.row_type)
            copies = moments.called[:, USED] * np.minimum(moments.mean, top - moments.mean)
            table["status"][main.rows[copies[main.rows] >= max(least, 0.5) - 1e-3]] = 0
            found = estimate(test, table, block.calls, moments, block.shared)
            z[found.rows, column] = found.effect / found.normal_error
            inverse_errors[found.rows, column] = unit / (test.unit * found.normal_error)
        z, inverse_errors = z[main.rows], inverse_errors[main.rows]
        tested = inverse_errors > 0
        both = tested[:, :, None] & tested[:, None]
        weights = (
            np.linalg.inv(np.where(both, self.correlation[:-1, :-1], np.eye(shape[1]))) * inverse_errors[:, :, None]
        )
        shared = weights @ self.correlation[-1, :-1] * main.normal_error[:, None]
        return Evidence(weights * inverse_errors[:, None], np.einsum("vjk,vk->vj", weights, z), tested, shared)


@dataclass(frozen=True, eq=False)
class Interaction:
    """One trait's test. `mean` is the exposure's, and `least` the minor copies that each side of it needs."""

    test: TraitTest
    mean: np.ndarray
    between: Between | None
    within: Within | None
    least: float

    @classmethod
    def of(
        cls,
        trait: SolvedTrait,
        test: TraitTest,
        slopes: dict[int, tuple[TraitTest, Operand]],
        make: MakeOperand,
        least: float,
    ) -> "Interaction":
        mean = np.average(trait.exposure, axis=0, weights=trait.null.precision.operand()[0])
        between = Between.of(trait, mean, make) if np.ptp(trait.exposure, axis=0).any() else None
        return cls(test, mean, between, Within.of(trait, mean, slopes) if slopes else None, least)

    def fill(self, table: np.ndarray, block: Coded, main: Estimates, top: int) -> None:
        """Add the interaction's columns. `top` is the greatest value that the block's coding has."""
        rows, parts, table["interaction_status"] = main.rows, [], table["status"]
        centre, aliased = np.zeros((len(rows), len(self.mean))), np.zeros(len(rows), bool)
        table["interaction_status"][rows] = STATUSES.index("few_exposed_carriers")
        if self.between:
            evidence, centre, aliased = self.between.test(self.test, block, main, self.least, top)
            parts.append(evidence)
        if self.within:
            parts.append(self.within.test(block, main, self.test.unit, self.least, top))
        if self.between and self.within:
            parts = self.within.discounted(parts)
        if not parts:
            return
        joint = joint_model(self.test, main, parts, centre + self.mean)
        table["interaction_status"][rows[tested := ~np.isnan(joint.terms_p)]] = 0
        table["interaction_neg_log_10_p_value"][rows], table["joint_neg_log_10_p_value"][rows] = joint[-2:]
        columns = {"main_beta": joint.main, "main_standard_error": joint.main_error}
        for at in range(len(self.mean)):
            columns |= zip(_effect_columns(at), (each[:, at] for each in joint[2:5]), strict=True)
        for name, values in columns.items():
            table[name][rows] = np.where(tested & ~aliased, values, np.nan)
