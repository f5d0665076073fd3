"""One trait as a weighted linear problem on its own samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from gwas_mcei.outcome.logistic import fit_logistic
from gwas_mcei.outcome.noise import noise_weights
from gwas_mcei.outcome.projection import projection_factor
from gwas_mcei.tables.covariates import Covariates, covariate_basis
from gwas_mcei.tables.traits import Trait

LEAST_SPARE_SAMPLES = 5
SAMPLES_PER_COMPONENT = 10
# Prior precisions of log odds per standard deviation: next to none for covariates, mild for z.
COVARIATE_PRECISION, Z_PRECISION = 1e-4, 4.0


class UnfitTraitError(Exception):
    """A trait cannot be fitted, for the reason given; the others go on."""


@dataclass(frozen=True, eq=False)
class Design:
    """response = basis @ coefficients + genetic terms + noise of variance proportional to 1 / weights.

    used: the mask of the cohort's samples that the other arrays cover.
    response: in units of `unit`. For a binary trait it is the logistic model's working response.
    basis: `n_covariates` orthogonal columns, the intercept first; then z, less what they explain of it.
    cases, log_odds: of a binary trait, and the logistic model's fit; otherwise empty.
    """

    name: str
    used: np.ndarray
    response: np.ndarray
    unit: float
    weights: np.ndarray
    basis: np.ndarray
    n_covariates: int
    cases: np.ndarray
    log_odds: np.ndarray
    dropped_covariates: list[str]

    @property
    def n(self) -> int:
        return len(self.response)

    @property
    def binary(self) -> bool:
        return bool(len(self.cases))

    @property
    def dimension(self) -> int:
        return self.basis.shape[1] - self.n_covariates

    @property
    def freedom(self) -> int:
        return self.n - self.whitened_basis.shape[1]

    @cached_property
    def whitened_basis(self) -> np.ndarray:
        """Return an orthonormal basis of sqrt(weights) * basis."""
        weighted = self.basis * np.sqrt(self.weights)[:, None]
        return weighted @ projection_factor(weighted.T @ weighted, np.full(weighted.shape[1], np.inf))

    def without_basis(self, whitened: np.ndarray) -> np.ndarray:
        """Return whitened columns less their projection on the covariates and z."""
        return whitened - self.whitened_basis @ (self.whitened_basis.T @ whitened)

    def dispersion(self, response: np.ndarray) -> float:
        """Return the variance of a whitened response about the basis. In a binary trait, the low risks count little."""
        squares = self.without_basis(np.sqrt(self.weights) * response) ** 2
        return float(np.sum(self.weights * squares if self.binary else squares) / self.freedom)

    def prior_variances(self, z_variances: np.ndarray) -> np.ndarray:
        """Return the prior variance of each column's coefficient: covariates have no limit."""
        return np.concatenate([np.full(self.n_covariates, np.inf), z_variances])

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Return (samples, columns) values with a row for each of the cohort's samples, 0 for the unused."""
        if self.n == len(self.used):
            return values
        whole = np.zeros((len(self.used), values.shape[1]), values.dtype)
        whole[self.used] = values
        return whole


def samples_used(trait: Trait, covariates: Covariates) -> np.ndarray:
    """Return which samples have the trait and every covariate."""
    return ~np.isnan(trait.values) & ~np.isnan(covariates.values).any(axis=1)


def prepare_design(
    trait: Trait, covariates: Covariates, z: np.ndarray, *, adaptive: bool, inverse_normal: bool = False
) -> Design:
    """Set up a trait. With `adaptive`, z is shrunk in a logistic fit and may set the noise variance."""
    used = samples_used(trait, covariates)
    values, n = trait.values[used], int(used.sum())
    if n <= LEAST_SPARE_SAMPLES:
        raise UnfitTraitError(f"only {n} samples have it and every covariate")
    if values.min() == values.max():
        raise UnfitTraitError("it has one value among the samples that have every covariate")
    fixed, dropped = covariate_basis(covariates, used)
    z = z[used, : n // SAMPLES_PER_COMPONENT] if adaptive else z[used]
    if n < fixed.shape[1] + z.shape[1] + LEAST_SPARE_SAMPLES:
        raise UnfitTraitError(f"{n} samples are too few for {fixed.shape[1] - 1 + z.shape[1]} covariates")
    free_z = z - fixed @ (fixed.T @ z)
    free_z *= free_z.std(axis=0) > 1e-5
    basis = np.column_stack([fixed * np.sqrt(n), free_z])
    cases, log_odds = np.empty(0, bool), np.empty(0)
    if trait.binary:
        cases = values == 1
        precision = np.full(basis.shape[1], Z_PRECISION if adaptive else COVARIATE_PRECISION)
        precision[: fixed.shape[1]] = COVARIATE_PRECISION
        log_odds = basis @ fit_logistic(basis, values, precision)
        mean, opposite = expit(log_odds.clip(-25, 25)), expit(-log_odds.clip(-25, 25))
        weights = mean * opposite
        if weights.sum() < 0.1:
            raise UnfitTraitError("the covariates separate its cases from its controls")
        values = log_odds + np.where(cases, 1 / mean, -1 / opposite)
        weights /= weights.mean()
    else:
        values = rank_normal(values) if inverse_normal else values - values.mean()
        residuals = values - basis @ np.linalg.lstsq(basis, values, rcond=1e-9)[0]
        if np.abs(residuals).max() <= 1e-9 * np.abs(values).max():
            raise UnfitTraitError("the covariates explain all of it")
        weights = noise_weights(residuals, z) if adaptive else np.ones(n)
    response = values - fixed @ np.linalg.lstsq(fixed.T * weights @ fixed, fixed.T @ (weights * values), rcond=None)[0]
    largest = np.abs(response).max()
    unit = float(largest * np.sqrt(np.mean(weights * (response / largest) ** 2)))
    return Design(trait.name, used, response / unit, unit, weights, basis, fixed.shape[1], cases, log_odds, dropped)


def rank_normal(values: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the ranks, with Blom's offset; ties share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[level]
    return ndtri((ranks - 3 / 8) / (len(values) + 1 / 4))
