"""A trait's mixed model as one weight for each of the panel's variants: sparse, polygenic and ancestry's together."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.engine.chunk import COPY, Chunk
from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Working
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.outcome.screen import Screen, screen_traits
from gwas_mcei.outcome.solvers.krylov import conjugate_gradients
from gwas_mcei.outcome.solvers.passes import Steps, in_cohort, serve, together
from gwas_mcei.outcome.sparse import CANDIDATE_SHARE, MOST_CANDIDATES, _gram, learn_prior

TOLERANCE = 1e-2


class Weights(NamedTuple):
    """Effects for each count, in the trait's unit. `ancestry` stands for the part that z has beyond the kinship."""

    genetic: np.ndarray
    ancestry: np.ndarray


def fit_weights(
    panel: Panel, confounder: Confounder, nulls: Sequence[NullModel], sparse: Sequence[bool]
) -> list[Weights | Exception]:
    """Return the posterior means under each model's variances with nothing left out. Some have a `sparse` term."""
    whole = len(panel.groups.names)
    columns = [min(whole, len(null.variances) - 1) for null in nulls]
    working = [
        null.design.linearised(null.fitted[:, column] + np.zeros(null.design.n), 0.0)
        for null, column in zip(nulls, columns, strict=True)
    ]
    effects, chosen = np.zeros((len(nulls), panel.n_variants), np.float32), np.flatnonzero(sparse)
    responses = [each.response for each in working]
    screens = screen_traits(panel, [working[number] for number in chosen]) if len(chosen) else []
    for number, (variants, own, fit) in zip(
        chosen, panel.runtime.local_map(partial(_sparse, panel), screens), strict=True
    ):
        effects[number, variants], responses[number] = own, responses[number] - fit

    def solve(null: NullModel, column: int, own: Working, response: np.ndarray) -> Steps[np.ndarray]:
        """Return columns v for which X v / variants are the polygenic and ancestry weights."""
        design, variances = null.design, null.variances[column]
        approximate, left_out = design.approximate(own.weights, variances), np.full(1, whole)
        residual, _ = yield from conjugate_gradients(
            design, variances, own.weights[:, None], approximate, response[:, None], left_out, TOLERANCE
        )
        # A component is an eigenvector of K. One from rare variants has the eigenvalue 0, and no weights.
        eigenvalues = design.kinship_weights * panel.n_samples
        along = variances.z * (residual[:, 0] @ design.z) / np.where(eigenvalues, eigenvalues, np.inf)
        return np.column_stack([design.padded(variances.genetic * residual), confounder.z[:, : len(along)] @ along])

    fits = [in_cohort(each[0].design, solve(*each)) for each in zip(nulls, columns, working, responses, strict=True)]
    solved = serve(together(fits, panel.runtime.local_map), partial(panel.kinship_times, stage="weights"))
    operand = np.hstack([np.zeros((panel.n_samples, 2)) if isinstance(each, Exception) else each for each in solved])
    spread = panel.times(operand, n_digits=3, stage="weights").T.reshape(len(nulls), 2, -1) / panel.n_variants
    spread[:, 0] += effects
    per_count = COPY / panel.variant_deviation
    return [
        fault if isinstance(fault, Exception) else Weights(*own * per_count * null.design.unit)
        for null, own, fault in zip(nulls, spread, solved, strict=True)
    ]


def _sparse(panel: Panel, screen: Screen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the strongest variants, their effects under a spike and slab, and what those predict."""
    working, design = screen.working, screen.working.design
    count = min(MOST_CANDIDATES, int(CANDIDATE_SHARE * panel.n_variants), design.n // 2)
    variants = np.argsort(-np.abs(screen.scores), kind="stable")[:count]
    chunk, scores = Chunk.of(panel.take(variants), panel.n_samples), screen.scores[variants].astype(np.float64)
    gram, total = _gram(working, chunk, panel.runtime), working.spread(screen.whitened)
    effects = learn_prior(gram, scores, total, working.freedom, panel.n_variants, working.weights.mean()).effects
    return variants, effects, chunk.transposed_times(effects[:, None], 2)[design.used, 0]


def panel_means(panel: Panel) -> np.ndarray:
    """Return each variant's mean count among the samples that have calls."""
    return np.concatenate(panel.runtime.map(_means, panel.chunks, None, stage="weights"))


def _means(chunk: Chunk, _: None) -> np.ndarray:
    return chunk.mean / COPY


def panel_scores(panel: Panel, weights: np.ndarray) -> np.ndarray:
    """Return (samples, columns) scores of the panel's own samples, for (variants, columns) weights."""
    standard = weights * (panel.variant_deviation / COPY)[:, None]
    parts = np.split(standard, np.cumsum(panel.chunk_sizes)[:-1])
    return np.sum(panel.runtime.starmap(_scores, panel.chunks, parts, stage="scores"), axis=0, dtype=np.float64)


def _scores(chunk: Chunk, weights: np.ndarray) -> np.ndarray:
    return chunk.transposed_times(weights, 2)
