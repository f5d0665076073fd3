"""A first look at each trait: every panel variant's score, given the covariates and z."""

from dataclasses import dataclass, replace

import numpy as np

from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.noise import noise_weights


@dataclass(frozen=True, eq=False)
class Screen:
    """The scores, and the whitened residuals of `working` that they come from.

    lead_groups, lead_calls, lead_shares: each group's best variant, and about how much of the trait it explains.
    """

    working: Working
    whitened: np.ndarray
    scores: np.ndarray
    lead_groups: np.ndarray
    lead_calls: np.ndarray
    lead_shares: np.ndarray

    def leads(self, chosen: np.ndarray) -> np.ndarray:
        """Return some of the lead variants as (samples, variants) standardised counts."""
        return standardised(self.lead_calls[chosen], self.working.design)


def standardised(calls: np.ndarray, design: Design) -> np.ndarray:
    """Return packed panel variants as columns over a trait's samples."""
    if not len(calls):
        return np.empty((design.n, 0))
    return Chunk.of(calls, len(design.used)).dense().T[design.used].astype(np.float64)


def screen_traits(panel: Panel, traits: list[Working]) -> list[Screen]:
    """Score all the traits in one pass."""
    traits = [_evened(working) for working in traits]
    whitened = [working.without_basis(working.root[:, 0] * working.response) for working in traits]
    columns = [each.design.padded(each.root * own[:, None]) for each, own in zip(traits, whitened, strict=True)]
    groups, starts = np.unique(panel.variant_group, return_index=True)
    screens = []
    for working, own, scores in zip(traits, whitened, panel.times(np.hstack(columns)).T, strict=True):
        leads = starts + [np.abs(part).argmax() for part in np.split(scores, starts[1:])]
        shares = scores[leads] ** 2 / (working.spread(own) * working.weights.sum())
        screens.append(Screen(working, own, scores, groups, panel.take(leads), shares))
    return screens


def _evened(working: Working) -> Working:
    """Weigh down the noisier samples. This is before any mixed model, and bears only on efficiency."""
    if not working.design.family.linear:
        return working
    weights = noise_weights(working.without_basis(working.root[:, 0] * working.response), working.design.basis)
    return working if weights is None else replace(working, weights=working.weights * weights)
