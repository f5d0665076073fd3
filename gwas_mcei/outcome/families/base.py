"""What a kind of trait must provide."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.scores import GroupNull, Tails
from gwas_mcei.tables.column import Column


class Regression(NamedTuple):
    """A fit with no polygenic term: the linear predictor with its offset, and the penalised log likelihood."""

    fitted: np.ndarray
    coefficients: np.ndarray
    objective: float


class Family(ABC):
    """A likelihood for a trait's `values`, given their linear predictor `fitted`."""

    name: ClassVar[str]
    # A linear family's weights do not depend on the fit, and its noise variance is a parameter of its own.
    linear: ClassVar[bool]
    effect_name: ClassVar[str]

    @abstractmethod
    def read(self, column: Column, *, minus_nine: str, asked: bool, is_fam_trait: bool) -> np.ndarray | None:
        """Return a column's values, as `TraitKind` says."""

    @abstractmethod
    def describe(self, present: np.ndarray) -> str:
        """Sum up the values for the log."""

    @abstractmethod
    def prepare(
        self, values: np.ndarray, basis: np.ndarray, n_covariates: int, *, inverse_normal: bool
    ) -> tuple[np.ndarray, float]:
        """Return the values as they are fitted, and their unit; or refuse them."""

    @abstractmethod
    def regress(
        self,
        values: np.ndarray,
        basis: np.ndarray,
        offset: np.ndarray,
        prior_variances: np.ndarray,
        start: np.ndarray | None = None,
    ) -> Regression:
        """Fit the basis, with Gaussian priors on its coefficients, as far as the weights depend on it."""

    @abstractmethod
    def weights(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return each sample's information about its linear predictor."""

    @abstractmethod
    def score(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return the log likelihood's slope in each sample's linear predictor."""

    @abstractmethod
    def noise_variance(self, noise_weights: np.ndarray) -> float:
        """Return the variance of the noise on the linear predictor's scale, for each unit of `Variances.noise`."""

    @abstractmethod
    def heritability(
        self, spectrum: Spectrum, variances: Variances, fitted: np.ndarray, spread: float, along_z: float
    ) -> Heritability:
        """Return the figures to publish. Among the samples, K stands for the variance `spread` and z for `along_z`."""

    @abstractmethod
    def tails(self, null: GroupNull) -> Tails:
        """Return what turns scores into effects, errors and p-values."""

    def offset_slope(self, values: np.ndarray, basis: np.ndarray, prediction: np.ndarray) -> float:
        """Return the factor that puts a prediction of the working response on the linear predictor's scale."""
        return 1.0

    def tallies(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return the extra result columns, each as the mask of the samples that it counts."""
        return {}
