"""REML for V = genetic K + noise / weights, from the spectrum of the whitened, projected kinship."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gwas_mcei.compiled import summing_kernel
from gwas_mcei.lazy import lazy

# The noise keeps at least 1% of the variance, or duplicates would make V singular.
MOST_SHARE = 0.99
# Where the family sets the noise: the most variance of the linear predictor, which separation would drive to infinity.
MOST_GENETIC = 25.0
BISECTIONS = 16


@dataclass(frozen=True, eq=False)
class Variances:
    """V = genetic K + noise / weights + Z diag(z) Z'."""

    genetic: float
    noise: float
    z: np.ndarray


class Heritability(NamedTuple):
    """Shares of the variance that the covariates leave: the kinship's, its standard error, and z's beyond that."""

    share: float
    error: float
    confounder: float
    scale: str


@dataclass(frozen=True, eq=False)
class Measure:
    """Masses at eigenvalues of the whitened kinship."""

    nodes: np.ndarray
    masses: np.ndarray

    def __add__(self, other: "Measure") -> "Measure":
        return Measure(np.concatenate([self.nodes, other.nodes]), np.concatenate([self.masses, other.masses]))

    def moment(self, power: int) -> float:
        return float(self.masses @ self.nodes**power)

    def inverse_moment(self, ratios: np.ndarray | float, power: int = 1) -> np.ndarray:
        """Return the sum of mass / (1 + ratio * node) ** power, for each ratio of genetic to noise variance."""
        return (1 / (1 + np.multiply.outer(ratios, self.nodes))) ** power @ self.masses


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A response's restricted likelihood. `trace` counts eigenvalues, and `squares` holds the response's along them.

    `free_noise` says whether the noise variance is to be estimated, or is 1.
    """

    trace: Measure
    squares: Measure
    weights: np.ndarray
    free_noise: bool

    @property
    def freedom(self) -> float:
        return self.trace.moment(0)

    def extended(self, nodes: np.ndarray, along: np.ndarray) -> "Spectrum":
        """Return the spectrum with more eigenvalues, given the whitened response along their eigenvectors."""
        trace, squares = self.trace + Measure(nodes, np.ones(len(nodes))), self.squares + Measure(nodes, along**2)
        return Spectrum(trace, squares, self.weights, self.free_noise)

    @lazy
    def best_ratio(self) -> float:
        """Return the ratio of genetic to noise variance that maximises the restricted likelihood."""
        typical = self.weights.mean()
        most = MOST_SHARE if self.free_noise else MOST_GENETIC * typical / (1 + MOST_GENETIC * typical)
        shares = np.linspace(0, most, 50)
        trace, squares = self.trace, self.squares
        grid = shares / (1 - shares) / typical
        ratios = _peaks(grid, trace.nodes, trace.masses, squares.nodes, squares.masses, self.free_noise)
        if len(ratios) == 1:
            return float(ratios[0])
        misfit = self.squares.inverse_moment(ratios)
        deviance = np.log1p(np.outer(ratios, self.trace.nodes)) @ self.trace.masses
        return float(ratios[np.argmin(deviance + (self.freedom * np.log(misfit) if self.free_noise else misfit))])

    def variances(self, dimension: int) -> Variances:
        """Return the REML estimate, with no variance yet for z."""
        ratio = self.best_ratio
        noise = float(self.squares.inverse_moment(ratio)) / self.freedom if self.free_noise else 1.0
        return Variances(ratio * noise, noise, np.zeros(dimension))

    def prediction_error(self) -> float:
        """Return the error of leave-one-out prediction, by generalised cross-validation."""
        ratio = self.best_ratio
        return float(self.squares.inverse_moment(ratio, 2) / self.trace.inverse_moment(ratio) ** 2)

    def ratio_error(self, ratio: float) -> float:
        """Return the standard error of that ratio, from the expected information, where the noise is free."""
        slopes = Measure(self.trace.nodes / (1 + ratio * self.trace.nodes), self.trace.masses)
        return float(np.sqrt(2 / max(slopes.moment(2) - slopes.moment(1) ** 2 / self.freedom, 1e-12)))


@summing_kernel
def _peaks(
    grid: np.ndarray, nodes: np.ndarray, counts: np.ndarray, places: np.ndarray, squares: np.ndarray, free_noise: bool
) -> np.ndarray:
    """Return the likelihood's local maxima over a grid of ratios, by bisecting its slope, which needs no logarithm."""

    def rises(ratio: float) -> bool:
        freedom = cost = misfit = gain = 0.0
        for at in range(len(nodes)):
            freedom += counts[at]
            cost += counts[at] * nodes[at] / (1 + ratio * nodes[at])
        for at in range(len(places)):
            inverse = 1 / (1 + ratio * places[at])
            misfit += squares[at] * inverse
            gain += squares[at] * places[at] * inverse * inverse
        return gain * (freedom / misfit if free_noise else 1.0) > cost

    peaks, count, rose = np.empty(len(grid) + 1), 0, True
    for place in range(len(grid) + 1):
        rising = place < len(grid) and rises(grid[place])
        if rose and not rising:
            low, high = grid[max(place - 1, 0)], grid[min(place, len(grid) - 1)]
            for _ in range(BISECTIONS if low < high else 0):
                middle = (low + high) / 2
                low, high = (middle, high) if rises(middle) else (low, middle)
            peaks[count], count = (low + high) / 2, count + 1
        rose = rising
    return peaks[:count]
