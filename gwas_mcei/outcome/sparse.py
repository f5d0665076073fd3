"""A sparse prior on the residuals' effects, fitted by variational Bayes on the strongest variants."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.engine.digits import Digits
from gwas_mcei.engine.panel import Panel
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.outcome.design import Working
from gwas_mcei.outcome.screen import Screen
from gwas_mcei.spans import spans

MOST_CANDIDATES, CANDIDATE_SHARE, LEAST_CANDIDATES = 2000, 0.05, 10
# The prior is a spike and these slabs, each given as the chi-square that an effect from it adds on average.
SLABS = np.array([0.0, 6, 24, 96, 384, 1536, 6144, 24576])
CERTAIN_WEIGHTS = np.where(SLABS > 50, 3e-6, np.where(SLABS, 1e-30, 1))
SWEEPS, CERTAIN_SWEEPS = 25, 8
GRAM_TILE = 1280
# A candidate is left out with any group that holds one with this squared correlation, wherever its own label puts it.
PROXY = 0.6
MOST_FREEDOM = 0.5


@dataclass(frozen=True, eq=False)
class SparseFit:
    """Each sample's prediction from the other samples: with each group's effects left out, and last with none.

    along_z: (columns, dimension) coefficients of z in the effects that each column leaves out.
    """

    offsets: np.ndarray
    along_z: np.ndarray
    n_effects: float


@dataclass(frozen=True)
class SparsePrior:
    """The mixture's weights, the slabs' variances and the noise variance."""

    weights: np.ndarray
    variances: np.ndarray
    noise: float


@dataclass(frozen=True, eq=False)
class Posterior:
    """The candidates' effects as means and variances, and the number of effects that the genome is thought to have."""

    prior: SparsePrior
    effects: np.ndarray
    spreads: np.ndarray
    n_effects: float


class Candidates(NamedTuple):
    """A trait's strongest variants: their numbers in the panel, calls, scores and Gram matrix, and their effects."""

    variants: np.ndarray
    chunk: Chunk
    scores: np.ndarray
    gram: np.ndarray
    learned: Posterior


def count_candidates(panel: Panel, screen: Screen) -> int:
    return min(MOST_CANDIDATES, int(CANDIDATE_SHARE * panel.n_variants), screen.working.design.n // 2)


def fit_candidates(panel: Panel, screen: Screen) -> Candidates:
    working = screen.working
    ranked = np.argsort(-np.abs(screen.scores), kind="stable")[: count_candidates(panel, screen)]
    chunk, scores = Chunk.of(panel.take(ranked), panel.n_samples), screen.scores[ranked].astype(np.float64)
    gram, total = _gram(working, chunk, panel.runtime), working.spread(screen.whitened)
    learned = learn_prior(gram, scores, total, working.freedom, panel.n_variants, working.weights.mean())
    return Candidates(ranked, chunk, scores, gram, learned)


def fit_sparse_terms(panel: Panel, screen: Screen) -> list[SparseFit]:
    """Return a term of the loci that are beyond doubt, if there are any, and then one of all the candidates."""
    working, whitened = screen.working, screen.whitened
    design, weights, root = working.design, working.weights, working.root
    if (count := count_candidates(panel, screen)) < LEAST_CANDIDATES:
        return []
    ranked, chunk, scores, gram, learned = fit_candidates(panel, screen)
    certain = certain_effects(gram, scores, learned)
    kept = ~left_out_with(gram, panel.variant_group[ranked], len(panel.groups.names))
    weighted = root * design.basis
    to_z = np.linalg.lstsq(weighted.T @ weighted, weighted.T, rcond=1e-12)[0][design.n_covariates :]
    diagonal, edge, fits = np.diag(gram), slice(-max(count // 10, 5), None), []
    for posterior in [certain, learned] if certain.n_effects > 0.5 else [learned]:
        predictions = chunk.transposed_times(kept * posterior.effects[:, None], 2)[design.used]
        # The effects are fitted on the residuals t - Wz. What they imply through Wz is not fitted, but it is known.
        along_z = (to_z @ (root * predictions)).T
        # Stein's degrees of freedom: the fit's smooth response to y, and the jump where a variant joins the candidates.
        jump = np.sum((np.sign(scores) * posterior.effects * diagonal)[edge]) / max(np.ptp(np.abs(scores[edge])), 1e-9)
        freedom = (diagonal * posterior.spreads / posterior.prior.noise + max(jump, 0) / count) @ kept
        share = (freedom / working.freedom).clip(0, MOST_FREEDOM)
        # Taking out each sample's pull on its own prediction undoes what the other groups absorb by chance.
        residual = (whitened - working.without_basis(root[:, 0] * predictions[:, -1])) / root[:, 0]
        pull = np.outer(weights / weights.mean() * residual, share / (1 - share))
        fits.append(SparseFit(predictions - pull, along_z[-1] - along_z, posterior.n_effects))
    return fits


def left_out_with(gram: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return which candidates are left out with each group, and in a last column with none."""
    sizes = np.diag(gram).clip(1e-30) * np.float32(np.sqrt(PROXY))
    first, second = np.nonzero(gram * gram > np.outer(sizes, sizes))
    left_out = groups[:, None] == np.arange(n_groups + 1)
    left_out[first, groups[second]] = True
    return left_out


def learn_prior(
    gram: np.ndarray, scores: np.ndarray, total: float, freedom: int, n_variants: int, weight: float = 1.0
) -> Posterior:
    """Learn the prior by EM. Other variants count as spike."""
    weights = np.concatenate([[1.0], 20 / n_variants * 0.25 ** np.arange(len(SLABS) - 1)])
    prior = SparsePrior(weights, SLABS * total / freedom**2 / weight, total / freedom)
    effects, spreads, remaining = np.zeros(len(scores)), np.zeros(len(scores)), scores.astype(np.float32)
    for _ in range(SWEEPS):
        members = _sweep(gram, prior.weights, prior.variances, prior.noise, effects, spreads, remaining)
        members[0] += n_variants - len(scores)
        unexplained = total - effects @ (scores + remaining) + np.diag(gram) @ spreads
        prior = SparsePrior((members + 1e-3) / n_variants, prior.variances, max(unexplained, 1e-4 * total) / freedom)
    return Posterior(prior, effects, spreads, float((1 - prior.weights[0]) * n_variants))


def certain_effects(gram: np.ndarray, scores: np.ndarray, learned: Posterior) -> Posterior:
    """Fit again under a prior that lets in only large effects, at about genome-wide significance."""
    prior = replace(learned.prior, weights=CERTAIN_WEIGHTS)
    effects, spreads = np.zeros((2, len(scores)))
    remaining = scores.astype(np.float32)
    for _ in range(CERTAIN_SWEEPS):
        members = _sweep(gram, prior.weights, prior.variances, prior.noise, effects, spreads, remaining)
    return Posterior(prior, effects, spreads, float(members[1:].sum()))


def _gram(working: Working, chunk: Chunk, runtime: Runtime) -> np.ndarray:
    """Return the candidates' weighted Gram matrix, given the covariates and z."""
    design, root = working.design, working.design.padded(working.root)
    if np.ptp(working.weights) == 0:
        gram = chunk.gram(design.used, runtime.local_map)
        gram *= np.float32(working.weights[0])
    else:
        gram, single = np.zeros((len(chunk), len(chunk)), np.float32), root[:, 0].astype(np.float32)

        def part(samples: slice) -> np.ndarray:
            values = chunk.dense(samples)
            values *= single[samples]
            return values @ values.T

        tiles = spans(chunk.n_samples, GRAM_TILE)
        for turn in spans(len(tiles), runtime.threads):
            for square in runtime.local_map(part, tiles[turn]):
                gram += square
    along = chunk.times(Digits.of(root * design.padded(working.whitened_basis), 2), np.float32)
    gram -= along @ along.T.copy()
    return gram


@kernel
def _sweep(
    gram: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    noise: float,
    effects: np.ndarray,
    spreads: np.ndarray,
    remaining: np.ndarray,
) -> np.ndarray:
    """Update each effect given the rest, in place; `remaining` is scores - gram @ effects. Return the memberships."""
    members, odds, shrunk = np.zeros(len(weights)), np.empty(len(weights)), np.empty(len(weights))
    for variant in range(len(gram)):
        row = gram[variant]
        size = max(row[variant], 0.0)
        score = remaining[variant] + size * effects[variant]
        for slab in range(len(weights)):
            shrunk[slab] = 1 / (1 + variances[slab] * size / noise)
        # The widest slab has the largest exponent, so none overflows.
        total, mean, square, widest = 0.0, 0.0, 0.0, variances[-1] * shrunk[-1]
        for slab in range(len(weights)):
            exponent = (variances[slab] * shrunk[slab] - widest) * (score / noise) ** 2 / 2
            odds[slab] = weights[slab] * np.sqrt(shrunk[slab]) * np.exp(exponent)
            total += odds[slab]
        for slab in range(len(weights)):
            chance, spread = odds[slab] / total, variances[slab] * shrunk[slab]
            members[slab] += chance
            mean += chance * spread * score / noise
            square += chance * (spread + (spread * score / noise) ** 2)
        change = np.float32(mean - effects[variant])
        effects[variant], spreads[variant] = mean, square - mean**2
        # Tiny changes would be slow subnormal numbers.
        for other in range(len(row) if abs(change) > 1e-20 else 0):
            remaining[other] -= change * row[other]
    return members
