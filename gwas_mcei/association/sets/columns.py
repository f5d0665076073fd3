"""Weighted sums of rare variants, each scored as if it were one variant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gwas_mcei.association.moments import N_FIXED, N_SQUARED, RESIDUAL, SQUARED_RESIDUAL, USED, WEIGHT
from gwas_mcei.association.score import COLLINEAR
from gwas_mcei.association.sets.ancestry import column_factors
from gwas_mcei.association.sets.rare import ENTRY_BYTES, RareVariants, SetTrait
from gwas_mcei.engine.carriers import Carriers
from gwas_mcei.outcome.scores import Scores, Variants, passing_for_variants
from gwas_mcei.outcome.tails import normal_deviate

# Scoring a batch holds about this many copies of its entries.
WORKING_COPIES = 4


class Scored(NamedTuple):
    """Each column's effect, and its score's variance and chi-square; the variance is 0 if the covariates explain it.

    The chi-square is the score's square over its variance or, if less, that of the family's calibrated p-value. So a
    skewed score enters a sum of squares with about the law that the sum assumes.
    spread: the variance over x' P x.
    """

    effect: np.ndarray
    error: np.ndarray
    variance: np.ndarray
    chi_square: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True, eq=False)
class Columns:
    """A row of the `recipe` has one column's weight on each of the block's variants."""

    variants: RareVariants
    recipe: sparse.csr_array
    trait: SetTrait
    budget: int

    @cached_property
    def _bytes(self) -> np.ndarray:
        entries = (self.recipe != 0) @ self.variants.frequencies.entries
        return WORKING_COPIES * ENTRY_BYTES * np.minimum(entries, len(self.trait.test.samples))

    @cached_property
    def _whole(self) -> Carriers | None:
        return self.variants.combined(self.recipe) if self._bytes.sum() <= self.budget else None

    def fit_at_once(self, chosen: np.ndarray) -> bool:
        return self._whole is not None or self._bytes[chosen].sum() <= self.budget

    def listed(self, chosen: np.ndarray) -> Carriers:
        return self.variants.combined(self.recipe[chosen]) if self._whole is None else self._whole.take(chosen)

    def batches(self, chosen: np.ndarray) -> Iterator[tuple[slice, Carriers]]:
        """Yield the chosen columns in runs that fit in the budget."""
        starts = np.flatnonzero(np.diff(np.cumsum(self._bytes[chosen]) // (self.budget + 1), prepend=-1))
        for start, stop in pairwise([*starts, len(chosen)]):
            yield slice(start, stop), self.listed(chosen[start:stop])

    def scored(self) -> Scored:
        found, squared = np.zeros((len(Scored._fields), len(self._bytes))), self.recipe.power(2)
        # A sum's factor is its variants', in proportion to their variances.
        copies, factors = self.variants.frequencies.copies, self.variants.frequencies.called
        called = 1 + squared @ (copies * (factors - 1)) / (squared @ copies)
        for span, carriers in self.batches(np.arange(len(called))):
            rows, values = _score(self.trait, carriers, called[span])
            found[:, span.start + rows] = values
        return Scored(*found)


def _score(trait: SetTrait, carriers: Carriers, called: np.ndarray) -> tuple[np.ndarray, Scored]:
    """Return the columns that the covariates leave something of, and their figures."""
    test, null, n, totals = trait.test, trait.test.null, carriers.n_samples, trait.totals
    if trait.factors is not None:
        called = called * column_factors(carriers, trait.factors)
    counts = carriers.times(trait.operand)
    mean = counts[:, USED] / n
    sums = counts - mean[:, None] * totals
    squares = replace(carriers, values=carriers.values**2).times(trait.fixed)[:, :N_SQUARED]
    squares -= mean[:, None] * (counts + sums)[:, :N_SQUARED]
    own, everything = sums[:, N_FIXED + len(test.tallies) :], np.arange(len(mean))
    information = null.precision.information(
        squares[:, WEIGHT], own, sums[:, RESIDUAL], _variants(carriers, mean, everything, np.ones(len(mean)))
    )
    varies = squares[:, USED] > 1e-5 * n * mean**2
    rows = np.flatnonzero(varies & (information > COLLINEAR * squares[:, WEIGHT]))
    deviations = np.square(carriers.values - mean[carriers.variants])
    fourth = np.bincount(carriers.variants, deviations**2, len(mean)) + (n - carriers.sizes) * mean**4
    score, information, squares, called = sums[rows, RESIDUAL], information[rows], squares[rows], called[rows]
    share, size = passing_for_variants(squares[:, USED], fourth[rows], n)
    scores = Scores(
        score=score / size,
        information=information / size**2,
        called=called,
        carried=squares[:, SQUARED_RESIDUAL] / squares[:, WEIGHT] * (test.weight / test.squared_residual),
        classes=n * np.column_stack([1 - share, share, 0 * share]),
        mean=share,
        variants=_variants(carriers, mean, rows, size),
    )
    effect, error, log_p = test.tails.test(scores)
    variance = null.scale * called * information
    chi_square = np.minimum(score**2 / variance, normal_deviate(log_p) ** 2)
    error = np.where(chi_square > 1e-6, np.abs(effect) / np.sqrt(chi_square.clip(1e-6)), error)
    return rows, Scored(test.unit * effect / size, test.unit * error / size, variance, chi_square, null.scale * called)


def _variants(carriers: Carriers, mean: np.ndarray, rows: np.ndarray, size: np.ndarray) -> Variants:
    def decode(some: np.ndarray) -> np.ndarray:
        listed, values = carriers.take(rows[some]), np.empty((len(some), carriers.n_samples), np.float32)
        values[:] = (-mean[rows[some]] / size[some])[:, None]
        values[listed.variants, listed.samples] += listed.values / size[some][listed.variants]
        return values

    return Variants(len(rows), carriers.n_samples, decode)
