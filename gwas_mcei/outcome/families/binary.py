"""Binary traits: a logistic model."""

import numpy as np
from scipy.special import expit, ndtri

from gwas_mcei.errors import InputError
from gwas_mcei.outcome.families.binary_tails import BinaryTails
from gwas_mcei.outcome.families.generalised import LEAST_WEIGHT, Generalised, variance_by_moments
from gwas_mcei.outcome.logistic import fit_logistic
from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.scores import GroupNull
from gwas_mcei.tables.column import Column


class Binary(Generalised):
    name, effect_name = "binary", "Log odds"

    def read(self, column: Column, *, minus_nine: str, asked: bool, is_fam_trait: bool) -> np.ndarray | None:
        values = column.as_trait(minus_nine=minus_nine)
        zeros, twos = values == 0, values == 2
        if (others := ~(zeros | (values == 1) | twos | np.isnan(values))).any():
            if asked:
                raise column.error(others, "is not a case or control: with --trait-type binary, code them 0/1 or 1/2")
            return None
        if zeros.any() and twos.any() and not (asked or is_fam_trait):
            raise InputError(
                f"{column}: 0/1/2 could be missing/control/case or a count; "
                "give --trait-type binary or --trait-type quantitative"
            )
        return np.where(zeros, np.nan, values - 1) if twos.any() else values

    def describe(self, present: np.ndarray) -> str:
        return f"{present.sum():.0f} cases, {len(present) - present.sum():.0f} controls"

    def prepare(
        self, values: np.ndarray, basis: np.ndarray, n_covariates: int, *, inverse_normal: bool
    ) -> tuple[np.ndarray, float]:
        return values.astype(np.float64), 1.0

    def mode(
        self, values: np.ndarray, basis: np.ndarray, precision: np.ndarray, offset: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        return fit_logistic(basis, values, precision, offset, start)

    def weights(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        lesser = expit(-np.abs(fitted))
        return np.maximum(lesser * (1 - lesser), LEAST_WEIGHT)

    def score(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return values - expit(fitted)

    def noise_variance(self, noise_weights: np.ndarray) -> float:
        return np.pi**2 / 3

    def heritability(
        self, spectrum: Spectrum, variances: Variances, fitted: np.ndarray, spread: float, along_z: float
    ) -> Heritability:
        """Go from the scale of log odds to that of liability."""
        weights, (variance, error) = spectrum.weights, variance_by_moments(spectrum)
        density = np.exp(-(ndtri(expit(-np.abs(fitted))) ** 2) / 2) / np.sqrt(2 * np.pi)
        # Liability per log odds, squared.
        conversion = (weights.sum() / np.sum(density)) ** 2
        genetic = np.clip(variance * spread * conversion, 0, 1)
        error, total = min(error * spread * conversion, 1), 1 + along_z * conversion
        return Heritability(float(genetic / total), float(error / total), float(1 - 1 / total), "liability")

    def tails(self, null: GroupNull) -> BinaryTails:
        return BinaryTails.of(null)

    def tallies(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {"n_cases": values == 1, "n_controls": values == 0}
