"""Quantitative traits: a linear model."""

import numpy as np
from scipy.special import ndtri

from gwas_mcei.outcome.families.base import Family, Regression
from gwas_mcei.outcome.families.quantitative_tails import RobustTails, StudentTails
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.scores import GroupNull
from gwas_mcei.tables.column import Column


class Quantitative(Family):
    name, linear, effect_name = "quantitative", True, "Beta"

    def read(self, column: Column, *, minus_nine: str, asked: bool, is_fam_trait: bool) -> np.ndarray:
        return column.as_trait(minus_nine=minus_nine)

    def describe(self, present: np.ndarray) -> str:
        return f"{len(present)} values from {present.min():.4g} to {present.max():.4g}"

    def prepare(
        self, values: np.ndarray, basis: np.ndarray, n_covariates: int, *, inverse_normal: bool
    ) -> tuple[np.ndarray, float]:
        values, covariates = rank_normal(values) if inverse_normal else values - values.mean(), basis[:, :n_covariates]
        largest = np.abs(values).max()
        values = values / largest
        if np.abs(values - basis @ np.linalg.lstsq(basis, values, rcond=1e-9)[0]).max() <= 1e-9:
            raise UnfitTraitError("the covariates explain all of it")
        values -= covariates @ (covariates.T @ values) / len(values)
        return values / values.std(), float(largest * values.std())

    def regress(
        self,
        values: np.ndarray,
        basis: np.ndarray,
        offset: np.ndarray,
        prior_variances: np.ndarray,
        start: np.ndarray | None = None,
    ) -> Regression:
        return Regression(offset, np.zeros(basis.shape[1]), 0.0)

    def weights(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return np.ones_like(fitted)

    def score(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return values - fitted

    def noise_variance(self, noise_weights: np.ndarray) -> float:
        return float(np.mean(1 / noise_weights))

    def heritability(
        self, spectrum: Spectrum, variances: Variances, fitted: np.ndarray, spread: float, along_z: float
    ) -> Heritability:
        genetic, noise = variances.genetic * spread, variances.noise * self.noise_variance(spectrum.weights)
        total = genetic + noise + along_z
        slope = spread * variances.noise * noise / ((genetic + noise) * total)
        error = min(slope * spectrum.ratio_error(variances.genetic / variances.noise), 1)
        return Heritability(genetic / total, error, along_z / total, "observed")

    def tails(self, null: GroupNull) -> StudentTails:
        return RobustTails.of(null) if null.sharing else StudentTails(null)


def rank_normal(values: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the ranks, with Blom's offset; ties share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[level]
    return ndtri((ranks - 3 / 8) / (len(values) + 1 / 4))
