"""REML for V = share * K + (1 - share) / weights, from the spectrum of the whitened, projected kinship.

The spectrum is exact from an eigendecomposition, or a Gauss quadrature from a few Lanczos steps.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from gwas_mcei.outcome.design import Design

# The noise keeps at least 1% of the variance, or duplicates would make V singular.
SHARES = np.linspace(0, 0.99, 100)
MOST_BINARY_SHARE = 0.8
MOST_LANCZOS_STEPS = 60
# The quadrature's error falls many times over at each step, so it is well below the last change.
SETTLED = 0.015

# What a fit asks of the next pass over the genotypes: columns to multiply by K, and the group that each leaves out.
Request = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Measure:
    """Masses at eigenvalues of the kinship."""

    nodes: np.ndarray
    masses: np.ndarray

    def variances(self, shares: np.ndarray) -> np.ndarray:
        return 1 + shares[:, None] * (self.nodes - 1)

    def inverse_moment(self, shares: np.ndarray, power: int = 1) -> np.ndarray:
        """Return the sum of mass / variance ** power, for each share."""
        return self.variances(shares) ** -power @ self.masses


@dataclass(frozen=True)
class VarianceFit:
    """The REML estimate: the kinship's share of the variance, the total, and the error of leave-one-out prediction."""

    share: float
    scale: float
    prediction_error: float

    def is_near(self, other: "VarianceFit") -> bool:
        # A short quadrature can sit still at the highest share, but its scale then keeps moving.
        return abs(self.share - other.share) < SETTLED and abs(self.scale / other.scale - 1) < SETTLED


def best_fit(fits: list[VarianceFit], handicaps: np.ndarray) -> int:
    """Return the place of the fit that predicts best, once each error is multiplied by its handicap."""
    return int(np.argmin(handicaps * [fit.prediction_error for fit in fits]))


def fit_variances(trace: Measure, response: Measure) -> VarianceFit:
    """Maximise the restricted likelihood. `trace` counts eigenvalues; `response` holds y's squares along them."""
    freedom, shares = trace.masses.sum(), SHARES
    for _ in range(3):
        deviance = np.log(trace.variances(shares)) @ trace.masses + freedom * np.log(response.inverse_moment(shares))
        best = int(np.argmin(deviance))
        share = shares[best : best + 1]
        shares = np.linspace(shares[max(best - 1, 0)], shares[min(best + 1, len(shares) - 1)], 41)
    scale = float(response.inverse_moment(share)[0] / freedom)
    return VarianceFit(float(share[0]), scale, _prediction_error(trace, response, share))


def fit_binary_variances(trace: Measure, response: Measure, weights: np.ndarray, dispersion: float) -> VarianceFit:
    """Match the covariance between different samples, as Haseman and Elston do.

    A binary trait's variance is set by its mean, so the likelihood's diagonal says nothing about heritability,
    and a stratum with no cases would push it to the limit.
    """
    first, second = trace.masses @ trace.nodes, trace.masses @ trace.nodes**2
    between = second - np.sum(weights**2) * (first / weights.sum()) ** 2
    excess = response.masses @ response.nodes / dispersion - first
    share = np.clip([excess / between if between > 0 else 0], 0, min(MOST_BINARY_SHARE, 1 / np.quantile(weights, 0.99)))
    return VarianceFit(float(share[0]), dispersion, _prediction_error(trace, response, share))


def _prediction_error(trace: Measure, response: Measure, share: np.ndarray) -> float:
    return float((trace.masses.sum() * response.inverse_moment(share, 2) / trace.inverse_moment(share) ** 2)[0])


def _fits(design: Design, responses: np.ndarray, trace: Measure, measures: list[Measure]) -> list[VarianceFit]:
    if not design.binary:
        return [fit_variances(trace, measure) for measure in measures]
    pairs = zip(measures, responses.T, strict=True)
    return [fit_binary_variances(trace, each, design.weights, design.dispersion(column)) for each, column in pairs]


def exact_fits(design: Design, kinship: np.ndarray, responses: np.ndarray) -> list[VarianceFit]:
    """Return the fit for each column of `responses`, from one eigendecomposition."""
    root, basis = np.sqrt(design.weights)[:, None], design.whitened_basis
    # Push the basis below the kinship's spectrum, where it is easy to drop.
    whitened = design.without_basis(design.without_basis(root * kinship * root.T).T) - basis @ basis.T
    nodes, axes = np.linalg.eigh(whitened)
    nodes, axes = nodes[basis.shape[1] :].clip(0), axes[:, basis.shape[1] :]
    trace = Measure(nodes, np.ones(len(nodes)))
    return _fits(design, responses, trace, [Measure(nodes, along**2) for along in (root * responses).T @ axes])


def lanczos_fits(
    design: Design, responses: np.ndarray, probes: np.ndarray, whole_genome: int, handicaps: np.ndarray
) -> Generator[Request, np.ndarray, list[VarianceFit]]:
    """As `exact_fits`, with products by K; random sign `probes` stand in for the count of eigenvalues.

    Only the fit that `best_fit` picks need settle, since a short quadrature flatters the others.
    """
    root = np.sqrt(design.weights)[:, None]
    current = design.without_basis(np.column_stack([root * responses, probes]))
    masses = np.sum(current**2, axis=0)
    masses[responses.shape[1] :] = design.freedom / probes.shape[1]
    current /= np.linalg.norm(current, axis=0)
    previous, coupling = np.zeros_like(current), np.zeros(len(masses))
    tridiagonal = np.zeros((len(masses), MOST_LANCZOS_STEPS + 1, MOST_LANCZOS_STEPS + 1))
    fits: list[VarianceFit] = []
    for step in range(MOST_LANCZOS_STEPS):
        following = design.without_basis(root * (yield root * current, np.full(len(masses), whole_genome)))
        diagonal = tridiagonal[:, step, step] = np.sum(following * current, axis=0)
        following -= current * diagonal + previous * coupling
        coupling = np.linalg.norm(following, axis=0)
        coupling[coupling < 1e-6] = 0
        tridiagonal[:, step + 1, step] = coupling
        previous, current = current, following / np.where(coupling, coupling, np.inf)
        if step:
            nodes, axes = np.linalg.eigh(tridiagonal[:, : step + 1, : step + 1])
            measures = np.stack([nodes.clip(0), masses[:, None] * axes[:, 0] ** 2], axis=1)
            trace = Measure(*np.concatenate(measures[responses.shape[1] :], axis=1))
            earlier, fits = (
                fits,
                _fits(design, responses, trace, [Measure(*each) for each in measures[: responses.shape[1]]]),
            )
            if earlier and fits[best := best_fit(fits, handicaps)].is_near(earlier[best]):
                break
    return fits
