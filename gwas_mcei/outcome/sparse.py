"""A sparse prior on the residuals' effects, fitted by variational Bayes on the strongest variants."""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.genotypes.chunk import Chunk
from gwas_mcei.genotypes.panel import Panel
from gwas_mcei.genotypes.products import spans
from gwas_mcei.outcome.design import Design

MOST_CANDIDATES, CANDIDATE_SHARE = 2000, 0.05
# The prior is a spike and these slabs, each given as the chi-square that an effect from it adds on average.
SLABS = np.array([0.0, 6, 24, 96, 384, 1536, 6144, 24576])
PRIOR_SWEEPS, REFIT_SWEEPS = 25, 6
GRAM_TILE = 1280


@dataclass(frozen=True)
class SparseFit:
    """The sparse term's prediction with each group left out, and last with none; and its degrees of freedom."""

    predictions: np.ndarray
    freedom: float
    n_effects: float


@dataclass(frozen=True)
class SparsePrior:
    """The mixture's weights, the slabs' variances and the noise variance."""

    weights: np.ndarray
    variances: np.ndarray
    noise: float


def candidate_scores(panel: Panel, designs: list[Design]) -> np.ndarray:
    """Return every panel variant's score against every trait, given the covariates and z."""
    columns = []
    for design in designs:
        root = np.sqrt(design.weights)[:, None]
        columns.append(design.padded(root * design.without_basis(root * design.response[:, None])))
    return panel.times(np.hstack(columns))


def fit_sparse(panel: Panel, design: Design, scores: np.ndarray) -> SparseFit | None:
    """Learn the prior on the whole genome, then refit the effects once for each group, without it."""
    count = min(MOST_CANDIDATES, int(CANDIDATE_SHARE * panel.n_variants), design.n // 2)
    if count < 10:
        return None
    ranked = np.argsort(-np.abs(scores), kind="stable")[:count]
    packed = panel.take(np.sort(ranked))[np.argsort(np.argsort(ranked))]
    chunk, scores = Chunk.of(packed, panel.n_samples), scores[ranked].astype(np.float64)
    gram = _gram(panel, design, chunk)
    total = design.dispersion(design.response) * design.freedom
    prior, effects, spreads = learn_prior(gram, scores, total, design.freedom, panel.n_variants)
    groups = panel.variant_group[ranked]
    refits = panel.runtime.local_map(
        lambda group: refit_without(gram, scores, prior, effects, groups == group), range(len(panel.groups.names))
    )
    predictions = chunk.transposed_times(np.column_stack([*refits, effects]), 2)[design.used].astype(np.float64)
    # Stein's degrees of freedom: the fit's smooth response to y, and the jump where a variant joins the candidates.
    diagonal, edge = np.diag(gram), slice(-max(count // 10, 5), None)
    jump = np.sum((np.sign(scores) * effects * diagonal)[edge]) / max(np.ptp(np.abs(scores[edge])), 1e-9)
    n_effects = float((1 - prior.weights[0]) * panel.n_variants)
    return SparseFit(predictions, float(diagonal @ spreads / prior.noise + max(jump, 0)), n_effects)


def learn_prior(
    gram: np.ndarray, scores: np.ndarray, total: float, freedom: int, n_variants: int
) -> tuple[SparsePrior, np.ndarray, np.ndarray]:
    """Return the prior by EM, with the effects' posterior means and variances. Other variants count as spike."""
    weights = np.concatenate([[1.0], 20 / n_variants * 0.25 ** np.arange(len(SLABS) - 1)])
    prior = SparsePrior(weights, SLABS * total / freedom**2, total / freedom)
    effects, spreads, remaining = np.zeros(len(scores)), np.zeros(len(scores)), scores.astype(np.float32)
    for _ in range(PRIOR_SWEEPS):
        members = _sweep(
            gram, np.arange(len(scores)), prior.weights, prior.variances, prior.noise, effects, spreads, remaining
        )
        members[0] += n_variants - len(scores)
        unexplained = total - effects @ (scores + remaining) + np.diag(gram) @ spreads
        prior = SparsePrior((members + 1e-3) / n_variants, prior.variances, max(unexplained, 1e-4 * total) / freedom)
    return prior, effects, spreads


def refit_without(
    gram: np.ndarray, scores: np.ndarray, prior: SparsePrior, start: np.ndarray, left_out: np.ndarray
) -> np.ndarray:
    """Return the effects of a model that lacks some candidates, starting from the effects with them."""
    effects, spreads = np.where(left_out, 0, start), np.zeros(len(scores))
    remaining = (scores - gram @ effects.astype(np.float32)).astype(np.float32)
    for _ in range(REFIT_SWEEPS):
        _sweep(
            gram, np.flatnonzero(~left_out), prior.weights, prior.variances, prior.noise, effects, spreads, remaining
        )
    return effects


def _gram(panel: Panel, design: Design, chunk: Chunk) -> np.ndarray:
    """Return the candidates' weighted Gram matrix, given the covariates and z."""
    root = design.padded(np.sqrt(design.weights)[:, None])[:, 0].astype(np.float32)
    basis, tiles = design.padded(design.whitened_basis).astype(np.float32), spans(panel.n_samples, GRAM_TILE)

    def part(samples: slice) -> tuple[np.ndarray, np.ndarray]:
        values = chunk.dense(samples)
        values *= root[samples]
        return values @ values.T, values @ basis[samples]

    gram, along = np.zeros((len(chunk), len(chunk)), np.float32), np.zeros((len(chunk), basis.shape[1]), np.float32)
    for turn in spans(len(tiles), panel.runtime.threads):
        for square, product in panel.runtime.local_map(part, tiles[turn]):
            gram += square
            along += product
    gram -= along @ along.T.copy()
    return gram


@kernel
def _sweep(
    gram: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    noise: float,
    effects: np.ndarray,
    spreads: np.ndarray,
    remaining: np.ndarray,
) -> np.ndarray:
    """Update each effect given the rest, in place; `remaining` is scores - gram @ effects. Return the memberships."""
    members, odds, log_weights = np.zeros(len(weights)), np.empty(len(weights)), np.log(weights)
    for variant in order:
        row = gram[variant]
        size = max(row[variant], 0.0)
        score, best = remaining[variant] + size * effects[variant], -np.inf
        for slab in range(len(weights)):
            widening = 1 + variances[slab] * size / noise
            odds[slab] = log_weights[slab] + (variances[slab] * (score / noise) ** 2 / widening - np.log(widening)) / 2
            best = max(best, odds[slab])
        total = mean = square = 0.0
        for slab in range(len(weights)):
            odds[slab] = np.exp(odds[slab] - best)
            total += odds[slab]
        for slab in range(len(weights)):
            chance, spread = odds[slab] / total, variances[slab] / (1 + variances[slab] * size / noise)
            members[slab] += chance
            mean += chance * spread * score / noise
            square += chance * (spread + (spread * score / noise) ** 2)
        change = np.float32(mean - effects[variant])
        effects[variant], spreads[variant] = mean, square - mean**2
        for other in range(len(row)):
            remaining[other] -= change * row[other]
    return members
