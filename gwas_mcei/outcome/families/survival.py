"""Times to an event: proportional hazards. A trait's values are three columns, as `cox` has them."""

from functools import partial

import numpy as np

from gwas_mcei.outcome import cox
from gwas_mcei.outcome.families.generalised import LEAST_WEIGHT, Generalised, variance_by_moments
from gwas_mcei.outcome.families.survival_tails import SurvivalTails
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.newton import maximise
from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.scores import GroupNull
from gwas_mcei.tables.column import Column

_WORDS = (("censored", "event"), ("alive", "dead"))


class Survival(Generalised):
    name, effect_name = "survival", "Log hazard ratio"

    def read(self, column: Column, *, minus_nine: str, asked: bool, is_fam_trait: bool) -> np.ndarray:
        """Read the column that tells events from censored times."""
        codings = (column.coded(*pair) for pair in _WORDS if column.words.any())
        values = next((each for each in codings if each is not None), None)
        values = column.as_trait(minus_nine=minus_nine) if values is None else values
        values = values - ((values == 2).any() and not (values == 0).any())
        if (others := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise column.error(others, "is not censored or an event: code them 0/1 or 1/2, and competing events as 0")
        return values

    def describe(self, present: np.ndarray) -> str:
        return f"{present[:, cox.EVENT].sum():.0f} events, {np.sum(present[:, cox.EVENT] == 0)} censored"

    def prepare(
        self, values: np.ndarray, basis: np.ndarray, n_covariates: int, *, inverse_normal: bool
    ) -> tuple[np.ndarray, float]:
        if not values[:, cox.EVENT].any():
            raise UnfitTraitError("it has no event among the samples that have every covariate")
        values = cox.ranked(values)
        if not np.abs(self.score(values, np.zeros(len(values)))).max() > 1e-9:
            raise UnfitTraitError("no sample is still at risk when another has its event")
        return values, 1.0

    def mode(
        self, values: np.ndarray, basis: np.ndarray, precision: np.ndarray, offset: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        likelihood, derivatives = partial(cox.log_likelihood, values), partial(cox.derivatives, values)
        return maximise(likelihood, derivatives, basis, np.diag(precision), offset, start)

    def weights(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return np.maximum(cox.expected_events(values, fitted)[1], LEAST_WEIGHT)

    def score(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return values[:, cox.EVENT] - cox.expected_events(values, fitted)[0]

    def noise_variance(self, noise_weights: np.ndarray) -> float:
        return np.pi**2 / 6

    def heritability(
        self, spectrum: Spectrum, variances: Variances, fitted: np.ndarray, spread: float, along_z: float
    ) -> Heritability:
        """The log of the cumulative hazard at a sample's event is its linear predictor plus extreme-value noise."""
        (genetic, error), noise = variance_by_moments(spectrum), self.noise_variance(spectrum.weights)
        total = (genetic := max(genetic, 0) * spread) + noise + along_z
        error = min(error * spread * (noise + along_z) / total**2, 1)
        return Heritability(genetic / total, error, along_z / total, "log hazard")

    def tails(self, null: GroupNull) -> SurvivalTails:
        return SurvivalTails(null)

    def tallies(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {"n_events": values.reshape(-1, 3)[:, cox.EVENT] == 1}
