"""The simulation of Ranganath and Perotte, section 5."""

from dataclasses import dataclass

import numpy as np

TREATMENT_SD = 0.02
OUTCOME_SD = 0.1


@dataclass(frozen=True, eq=False)
class PaperData:
    """One draw. `effects` is (1 - gamma) b: what the outcome gains when a treatment rises by one at a fixed z."""

    treatments: np.ndarray
    outcome: np.ndarray
    z: np.ndarray
    loadings: np.ndarray
    effects: np.ndarray

    def scaled_error(self, estimate: np.ndarray) -> float:
        """Return the squared error of estimated effects over the squared norm of the true ones."""
        return float(np.sum((estimate - self.effects) ** 2) / np.sum(self.effects**2))


def simulate_paper(
    gamma: float,
    *,
    n_rows: int = 10_000,
    n_treatments: int = 50,
    dimension: int = 2,
    aligned: bool = True,
    seed: int = 0,
) -> PaperData:
    """Draw equation 8 and its outcome, reading gamma and 1 - gamma as standard deviations.

    aligned: the loadings W and the weights b are absolute values of normal draws, as in the paper, so that about
        half of b lies along W. Otherwise b keeps its signs.
    """
    rng = np.random.default_rng(seed)
    loadings = np.abs(rng.normal(size=(n_treatments, dimension)))
    weights = rng.normal(size=n_treatments)
    weights = np.abs(weights) if aligned else weights
    z = gamma * rng.normal(size=(n_rows, dimension))
    own, shared = (1 - gamma) * rng.normal(size=(n_rows, n_treatments)), z @ loadings.T
    treatments = rng.normal(shared + own, TREATMENT_SD)
    outcome = rng.normal(((1 - gamma) * own - gamma * shared) @ weights, OUTCOME_SD)
    return PaperData(treatments, outcome, z, loadings, (1 - gamma) * weights)
