"""The variance of a score over genotypes, given the residuals as they are: r' Phi r.

It holds even where the outcome model is wrong, as it is for a shared family environment.
"""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.outcome.evidence import beyond_chance
from gwas_mcei.outcome.projection import Precision

LEAST_EXCESS = 0.5
DEVIATIONS = 1.5


@dataclass(frozen=True, eq=False)
class Sharing:
    """The close pairs; tr(P Phi), which r' Phi r should match; and the chance in the samples' own squares."""

    relatives: Relatives
    trace: float
    own_chance: float

    @classmethod
    def of(cls, precision: Precision, relatives: Relatives, *, scaled: bool) -> "Sharing":
        """`scaled` says that the model's scale was estimated from the same residuals."""
        diagonal = precision.diagonal()
        own = diagonal / diagonal.sum() - scaled / len(diagonal)
        return cls(relatives, precision.trace(relatives), 2 * own @ own)

    def excess(self, residual: np.ndarray) -> float:
        """Return that variance over the model's, as far as it differs from 1 beyond chance."""
        pairs = self.relatives.correlation * residual[self.relatives.first] * residual[self.relatives.second]
        observed = residual @ residual + 2 * pairs.sum()
        chance = 4 * (pairs @ pairs) / observed**2 + self.own_chance
        return max(float(beyond_chance(observed / self.trace, chance, deviations=DEVIATIONS)), LEAST_EXCESS)
