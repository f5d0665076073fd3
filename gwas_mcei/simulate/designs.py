"""Planted traits as other kinds of study would record them, for the calibration study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special


@dataclass(frozen=True, eq=False)
class Cohort:
    """traits: (samples, traits) with the planted effects. other: as many more, with causes of their own.

    ancestry: each sample's share of the first population.
    """

    ids: pd.DataFrame
    traits: pd.DataFrame
    other: np.ndarray
    ancestry: np.ndarray
    rng: np.random.Generator


@dataclass(frozen=True, eq=False)
class Recorded:
    """A table with the traits and any covariates, the scan's options, and the start of the result columns to judge."""

    table: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""
    is_survival: bool = False

    def scan_options(self, names: Sequence[str]) -> dict[str, Any]:
        chosen = (
            {"time": names, "event": [f"{name}_event" for name in names]} if self.is_survival else {"pheno_name": names}
        )
        return {
            "pheno": self.table,
            **chosen,
            **({"covar": self.table} if "covar_name" in self.options else {}),
            **self.options,
        }

    def judged(self, result: pd.DataFrame) -> pd.DataFrame:
        columns = ("beta", "standard_error", "neg_log_10_p_value", "status")
        return pd.DataFrame({name: result[self.prefix + name] for name in columns})


Design: TypeAlias = Callable[[Cohort], Recorded]


def survival(event_share: float) -> Design:
    """The trait is the log hazard. Follow-up is random, and shorter in one population."""

    def record(cohort: Cohort) -> Recorded:
        traits, rng = cohort.traits, cohort.rng
        onset = rng.exponential(size=traits.shape) / np.exp(traits)
        followed = rng.uniform(0.2, 1, traits.shape) * (1 - cohort.ancestry[:, None] / 2)
        followed *= np.quantile(onset / followed, event_share, axis=0) * (1 + 1e-9)
        events = (onset <= followed).astype(int).add_suffix("_event")
        return Recorded(pd.concat([cohort.ids, np.minimum(onset, followed), events], axis=1), is_survival=True)

    return record


def interaction(share: float, *, follows_ancestry: bool = False, prevalence: float | None = None) -> Design:
    """The trait acts only in the exposed, on top of another. So they have wider noise and another ancestry effect."""

    def record(cohort: Cohort) -> Recorded:
        odds = special.logit(share) + follows_ancestry * 4 * (cohort.ancestry - cohort.ancestry.mean())
        exposed = 1 * (cohort.rng.random(len(odds)) < special.expit(odds))
        traits = (cohort.traits + 0.5) * exposed[:, None] + cohort.other
        if prevalence:
            traits = 1 * (traits > traits.quantile(1 - prevalence))
        table = pd.concat([cohort.ids.assign(exposed=exposed), traits], axis=1)
        return Recorded(table, {"covar_name": "exposed", "interaction": "exposed"}, "interaction_")

    return record


def dominance(cohort: Cohort) -> Recorded:
    """Every effect is additive, so the heterozygote's deviation is null everywhere."""
    return Recorded(pd.concat([cohort.ids, cohort.traits], axis=1), {"coding": "genotypic"}, "dominance_")


def records(*, with_interaction: bool = False) -> Design:
    """Samples are in 1 to 10 trials, and those of one population in more. Half of the trials are hot."""

    def record(cohort: Cohort) -> Recorded:
        rng, n = cohort.rng, len(cohort.ids)
        grown = rng.random((n, 10)) < (rng.random(n) * (0.4 + 0.6 * cohort.ancestry))[:, None]
        grown[np.arange(n), rng.integers(10, size=n)] = True
        owner, trial = np.nonzero(grown)
        traits, hot = cohort.traits.iloc[owner].reset_index(drop=True), trial % 2
        traits = traits * hot[:, None] + cohort.other[owner] if with_interaction else traits
        traits = traits + rng.normal(0, 3, (10, traits.shape[1]))[trial] + rng.normal(0, 1.5, traits.shape)
        table = pd.concat([cohort.ids.iloc[owner].reset_index(drop=True).assign(trial=trial, hot=hot), traits], axis=1)
        options = {"covar_name": "trial", "categorical": "trial", "repeated": True}
        return (
            Recorded(table, options | {"interaction": "hot"}, "interaction_")
            if with_interaction
            else Recorded(table, options)
        )

    return record
