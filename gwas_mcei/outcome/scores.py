"""What passes between a solved null model, the test of a block, and a family's tails."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.carriers import Carriers
from gwas_mcei.outcome.projection import Precision
from gwas_mcei.outcome.sharing import Sharing
from gwas_mcei.outcome.z_variance import ZTerm
from gwas_mcei.spans import spans

DENSE_TILE = 1 << 20


@dataclass(frozen=True, eq=False)
class Variants:
    """Some of a block's variants over a trait's samples, which are decoded only when asked for.

    shared: what the block's traits keep for each other. key: says which of its variants these are.
    """

    n_variants: int
    n_samples: int
    decode: Callable[[np.ndarray], np.ndarray]
    shared: dict[Any, Any] = field(default_factory=dict)
    key: bytes = b""

    def tiles(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield some of the rows, their float32 counts less the mean and 0 where missing, and where that is."""
        for span in spans(len(rows), DENSE_TILE // self.n_samples + 1):
            values = self.decode(rows[span])
            values[missing := np.isnan(values)] = 0
            yield rows[span], values, missing


class ScoredPrecision(Precision, Protocol):
    """A P that gives x' P x for blocks of variants, from their sums against a few columns if it can."""

    @property
    def is_approximate(self) -> bool:
        """Return whether x' P x is known only to about 1%."""

    def operand(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a column near P's diagonal to sum the squares against, and (samples, columns) for the counts."""

    def information(self, squares: np.ndarray, sums: np.ndarray, score: np.ndarray, variants: Variants) -> np.ndarray:
        """Return x' P x, given those sums for the centred variants, and x' P y."""

    def rare_gram(self, carriers: Carriers) -> np.ndarray:
        """Return G' P G for variants with no missing call, without making them dense."""


@dataclass(frozen=True, eq=False)
class GroupNull:
    """A null model with one group left out: U = x' residual has the variance scale * x' P x.

    response: the working response less the sparse term, so that residual = P @ response.
    weights: its noise's inverse variances. fitted: the linear predictor at which the trait was linearised.
    total: y' P y, on `freedom` degrees of freedom.
    excess: the part of the scale that `sharing` adds. overall_excess: the same with no group left out.
    sharing: what gives that, if the test is to follow the residuals where they contradict the model.
    z_term: z's own variances, if it has any.
    """

    values: np.ndarray
    fitted: np.ndarray
    weights: np.ndarray
    covariates: np.ndarray
    response: np.ndarray
    residual: np.ndarray
    precision: ScoredPrecision
    total: float
    freedom: int
    scale: float
    excess: float
    overall_excess: float
    sharing: Sharing | None
    z_term: ZTerm | None

    @property
    def relatives(self) -> Relatives:
        """Return the close pairs that the test allows for, if it does."""
        return self.sharing.relatives if self.sharing else Relatives.none()

    def gram(self, variants: np.ndarray) -> np.ndarray:
        """Return G' P G for (variants, samples) counts with no missing call."""
        return variants @ self.precision.times(variants.T.astype(np.float64))


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of some variants.

    called: the residuals' variance among the samples that have calls, over the model's; 1 within chance.
    carried: the same, unshrunk, with each sample weighted by its squared centred count.
    classes: (variants, 3) samples with 0, 1 and 2 copies, as far as two moments tell. mean: of the counts.
    """

    score: np.ndarray
    information: np.ndarray
    called: np.ndarray
    carried: np.ndarray
    classes: np.ndarray
    mean: np.ndarray
    variants: Variants

    def power_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the centred counts' squares and fourth powers."""
        squares = (np.arange(3) - self.mean[:, None]) ** 2
        return np.einsum("vc,vc->v", self.classes, squares), np.einsum("vc,vc->v", self.classes, squares**2)


def passing_for_variants(second: np.ndarray, fourth: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of carriers and the unit of the variants with only 0 and 1 copies that have these power sums.

    The families know a column by its samples with 0, 1 and 2 copies.
    """
    bernoulli = 1 / (n * fourth / second**2 + 3)
    return (1 - np.sqrt((1 - 4 * bernoulli).clip(0))) / 2, np.sqrt(second / (n * bernoulli))


class Tails(Protocol):
    def test(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return effects, the standard errors that agree with the p-values, and the log p-values."""
