"""One trait on its own samples, and the weighted linear problem that stands for it near a fit."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.exposure import SAMPLES_PER_COMPONENT, Z_EXPOSURES, exposure_products, new_directions
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.projection import Projection, projection_factor
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.tables.covariates import Covariates, covariate_basis
from gwas_mcei.tables.traits import Trait

LEAST_SPARE_SAMPLES = 5


class RecordNoise(NamedTuple):
    """The variance that each sample's few records leave in its value, and the variance that no more would remove."""

    variances: np.ndarray
    lasting: float

    @property
    def weights(self) -> np.ndarray:
        precisions = 1 / (self.lasting + self.variances)
        return (
            precisions / precisions.mean() if np.ptp(precisions) > 1e-9 * precisions.max() else np.ones(len(precisions))
        )


@dataclass(frozen=True, eq=False)
class Design:
    """A trait's values and the columns that are fitted to them.

    used: the mask of the cohort's samples that the other arrays cover.
    values: in units of `unit`.
    noise_weights: each sample's inverse noise variance, relative to the others'.
    basis: `n_covariates` columns, the intercept first; then z, less what they explain of it.
    kinship_weights: under which z z' is the part of the kinship that z spans.
    exposure: the columns whose products with a variant are to be tested, if any.
    record_noise, repeatability: of repeated records, while the trait is fitted.
    """

    name: str
    family: Family
    used: np.ndarray
    values: np.ndarray
    unit: float
    noise_weights: np.ndarray
    basis: np.ndarray
    n_covariates: int
    kinship_weights: np.ndarray
    dropped_covariates: list[str]
    exposure: np.ndarray
    record_noise: RecordNoise | None = None
    repeatability: float | None = None

    @property
    def n(self) -> int:
        return len(self.values)

    @property
    def covariates(self) -> np.ndarray:
        return self.basis[:, : self.n_covariates]

    @property
    def z(self) -> np.ndarray:
        return self.basis[:, self.n_covariates :]

    @property
    def dimension(self) -> int:
        return self.basis.shape[1] - self.n_covariates

    @lazy
    def z_bytes(self) -> bytes:
        """Return a key for z, which is hashed only once."""
        return self.z.tobytes()

    def prior_variances(self, z_variances: np.ndarray | float, n_added: int = 0) -> np.ndarray:
        """Return the prior variance of each column's coefficient. Covariates, and any added after z, have no limit."""
        variances = np.full(self.basis.shape[1] + n_added, np.inf)
        variances[self.n_covariates : self.basis.shape[1]] = z_variances
        return variances

    def weights(self, fitted: np.ndarray) -> np.ndarray:
        return self.noise_weights * self.family.weights(self.values, fitted)

    def weights_by_column(self, fitted: np.ndarray) -> np.ndarray:
        return np.column_stack([self.weights(column) for column in fitted.T])

    def linearised(self, fitted: np.ndarray, offset: np.ndarray | float) -> "Working":
        weights = self.family.weights(self.values, fitted)
        step = self.family.score(self.values, fitted) / weights
        return Working(self, fitted, fitted - offset + step, self.noise_weights * weights)

    def approximate(self, weights: np.ndarray, variances: Variances, basis: np.ndarray | None = None) -> Projection:
        """Return P with the kinship exact within z and taken as the identity outside. `basis` may add covariates."""
        basis = self.basis if basis is None else basis
        along_z = variances.z + variances.genetic * self.kinship_weights
        priors = self.prior_variances(along_z, basis.shape[1] - self.basis.shape[1])
        return Projection.of(1 / (variances.genetic + variances.noise / weights), basis, priors)

    def among(self, kept: np.ndarray) -> "Design":
        """Return the design within a mask of its own samples."""
        used = self.used.copy()
        used[self.used] = kept
        by_sample = {name: getattr(self, name)[kept] for name in ("values", "noise_weights", "basis", "exposure")}
        return replace(self, used=used, **by_sample)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Return (samples, columns) values with a row for each of the cohort's samples, 0 for the unused."""
        if self.n == len(self.used):
            return values
        whole = np.zeros((len(self.used), values.shape[1]), values.dtype)
        whole[self.used] = values
        return whole


@dataclass(frozen=True, eq=False)
class Working:
    """response = basis @ coefficients + genetic terms + noise whose variance is proportional to 1 / weights."""

    design: Design
    fitted: np.ndarray
    response: np.ndarray
    weights: np.ndarray

    @property
    def root(self) -> np.ndarray:
        """Return the column that whitens the noise."""
        return np.sqrt(self.weights)[:, None]

    @property
    def freedom(self) -> int:
        return self.design.n - self.whitened_basis.shape[1]

    @lazy
    def whitened_basis(self) -> np.ndarray:
        """Return an orthonormal basis of the whitened covariates and z."""
        return orthonormal(self.root * self.design.basis)

    def without_basis(self, whitened: np.ndarray) -> np.ndarray:
        """Return whitened columns less their projection on the covariates and z."""
        return whitened - self.whitened_basis @ (self.whitened_basis.T @ whitened)

    def spread(self, whitened: np.ndarray) -> float:
        """Return the sum of squares that a variant's score has as its noise, given the whitened residuals."""
        squares = whitened**2
        # Samples of next to no weight, such as a stratum with no cases, would make the plain sum too small, and
        # very early events would make it too large.
        weighted = float(squares @ self.weights / self.weights.mean())
        return max(float(squares.sum()), weighted) if self.design.family.linear else weighted

    def along_z(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the whitened kinship's eigenvalues and eigenvectors within z, given the covariates."""
        covariates, z = orthonormal(self.root * self.design.covariates), self.root * self.design.z
        factor = (z - covariates @ (covariates.T @ z)) * np.sqrt(self.design.kinship_weights)
        nodes, rotation = np.linalg.eigh(factor.T @ factor)
        kept = nodes > 1e-9 * nodes.max(initial=0)
        return nodes[kept], factor @ rotation[:, kept] / np.sqrt(nodes[kept])


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' span."""
    return columns @ projection_factor(columns.T @ columns, np.full(columns.shape[1], np.inf))


def samples_used(trait: Trait, covariates: Covariates) -> np.ndarray:
    """Return which samples have the trait and every covariate."""
    complete = trait.present & covariates.complete
    return complete if trait.records is None else trait.records.any(complete)


class Recipe(NamedTuple):
    """z_role: "fixed" as covariates; "random" in a mixed model, where few samples get only its first components; or
    "solver", if it is there only to speed that up.
    """

    confounder: Confounder
    z_role: Literal["fixed", "random", "solver"]
    inverse_normal: bool = False


def prepare_design(trait: Trait, covariates: Covariates, recipe: Recipe, noise: RecordNoise | None = None) -> Design:
    """Set up a trait that has one value a sample."""
    confounder, z_role, inverse_normal = recipe
    used, family = samples_used(trait, covariates), FAMILIES[trait.kind]
    values, n = trait.values[used], int(used.sum())
    if n <= LEAST_SPARE_SAMPLES:
        raise UnfitTraitError(f"only {n} samples have it and every covariate")
    if values.min() == values.max():
        raise UnfitTraitError("it has one value among the samples that have every covariate")
    fixed, dropped = covariate_basis(covariates, used)
    z = confounder.z[used, : None if z_role == "fixed" else n // SAMPLES_PER_COMPONENT]
    exposure = covariates.values[:, covariates.exposure][used]
    if covariates.exposed_to_z:
        exposure = confounder.z[used, :Z_EXPOSURES].astype(np.float64)
        fixed = np.column_stack([fixed, new_directions(exposure, fixed)])
    if exposure.size:
        plain, _ = family.prepare(values, fixed * np.sqrt(n), fixed.shape[1], inverse_normal=False)
        start = family.regress(plain, np.ones((n, 1)), np.zeros(n), np.full(1, np.inf)).fitted
        products = exposure_products(
            exposure, fixed, z[:, :0] if z_role == "solver" else z, family.weights(plain, start)
        )
        fixed = np.column_stack([fixed, products])
    if n < fixed.shape[1] + z.shape[1] + LEAST_SPARE_SAMPLES:
        raise UnfitTraitError(f"{n} samples are too few for {fixed.shape[1] - 1 + z.shape[1]} covariates")
    free_z = z - fixed @ (fixed.T @ z)
    free_z *= free_z.std(axis=0) > 1e-5
    basis = np.column_stack([fixed * np.sqrt(n), free_z])
    values, unit = family.prepare(values, basis, fixed.shape[1], inverse_normal=inverse_normal)
    weights = confounder.kinship_weights[: z.shape[1]]
    noise = noise and RecordNoise(noise.variances / unit**2, noise.lasting / unit**2)
    evenness = noise.weights if noise else np.ones(n)
    return Design(
        trait.name, family, used, values, unit, evenness, basis, fixed.shape[1], weights, dropped, exposure, noise
    )
