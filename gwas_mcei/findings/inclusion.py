"""Where a region's effects lie. LD is worked out only among the variants that some effect may need."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from gwas_mcei.findings.region import Region
from gwas_mcei.findings.single_effects import Scored, fit_effects, log_bayes_factors

MOST_EFFECTS = 128
# A variant joins the fit if its chi-square beside the effects passes this, or if it has this chance of holding one.
JOINING_CHI_SQUARE, JOINING_CHANCE = 12.0, 2e-3
MOST_JOINING, MOST_ROUNDS, MOST_FITTED = 512, 12, 3072


@dataclass(frozen=True, eq=False)
class Inclusion:
    """For each effect and variant: the chance that the effect lies there, and its chi-square if it does."""

    chances: np.ndarray
    chi_squares: np.ndarray

    @property
    def pip(self) -> np.ndarray:
        return 1 - np.prod(1 - self.chances, axis=0)


def locate_effects(region: Region, chi_squares: np.ndarray, most: int = MOST_EFFECTS) -> Inclusion:
    """Fit the strongest variants, score all beside that fit, and let in those that it lacks, until it lacks none."""
    null, is_linear = region.trait.null, region.trait.family.linear
    scored = Scored(np.empty(0), np.empty((0, 0)), len(region.rows), null.total, null.freedom * is_linear, null.excess)
    places, roots = np.empty(0, int), np.empty(0)
    claims = chi_squares / min(JOINING_CHI_SQUARE, chi_squares.max())
    for _ in range(MOST_ROUNDS):
        claims[places] = 0
        joining = np.flatnonzero(claims >= 1)
        joining = joining[np.argsort(-claims[joining], kind="stable")[: min(MOST_JOINING, MOST_FITTED - len(places))]]
        if not len(joining):
            break
        places = np.append(places, joining)
        gram, scores = region.gram(places, joining)
        roots = np.append(roots, own := np.sqrt(np.diag(gram[-len(joining) :])))
        gram /= np.outer(roots, own)
        correlation = np.hstack([np.vstack([scored.correlation, gram[: -len(joining)].T]), gram])
        scored = replace(scored, scores=np.append(scored.scores, scores / own), correlation=correlation)
        effects = fit_effects(scored, most)
        needed = np.flatnonzero(np.any(np.abs(effects.means) > 1e-5, axis=0))
        projected = region.projected(region.combined(places[needed], (effects.means / roots)[:, needed]))
        residual = null.residual - projected.sum(axis=1)
        if is_linear and null.sharing:  # Relatives share a major locus, so it is part of the null's excess.
            excess = null.sharing.excess(residual / np.sqrt(effects.noise / scored.excess))
            effects, scored = (
                replace(effects, noise=effects.noise * excess / scored.excess),
                replace(scored, excess=excess),
            )
        products = region.scores(np.column_stack([residual, projected]))
        squares = (products[0] + products[1:]) ** 2 / np.float32(effects.noise)
        chances = np.empty_like(squares)
        for effect, ratio in enumerate(effects.ratios):
            chances[effect] = softmax(log_bayes_factors(squares[effect].astype(np.float64), ratio))
        claims = np.maximum(
            products[0] ** 2 / (effects.noise * JOINING_CHI_SQUARE), chances.max(axis=0, initial=0) / JOINING_CHANCE
        )
    return Inclusion(chances, squares)
