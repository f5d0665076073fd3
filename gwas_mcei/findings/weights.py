"""A trait's mixed model as one weight for each of the panel's variants: sparse, polygenic and ancestry's together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.engine.chunk import COPY, Chunk
from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Working
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.screen import Screen, screen_traits
from gwas_mcei.outcome.solvers.krylov import conjugate_gradients
from gwas_mcei.outcome.solvers.passes import Steps, in_cohort, serve, together
from gwas_mcei.outcome.sparse import CANDIDATE_SHARE, MOST_CANDIDATES, _gram, learn_prior

TOLERANCE = 1e-2
# The blend leaves one half only as far as the gain in prediction is beyond this many standard errors.
DOUBT = 8.0


class Weights(NamedTuple):
    """Effects for each count, in the trait's unit. `adjusted` lacks what z predicts beyond the kinship, if anything."""

    best: np.ndarray
    adjusted: np.ndarray | None


class _Solved(NamedTuple):
    """Two columns v, for which X v / variants are the dense parts of `Weights`; the sparse part's share in the best."""

    columns: np.ndarray
    share: float
    has_ancestry: bool


def fit_weights(
    panel: Panel, confounder: Confounder, nulls: Sequence[NullModel], sparse: Sequence[bool]
) -> list[Weights | Exception]:
    """Return the posterior means under each model's variances with nothing left out. Some have a `sparse` term."""
    whole, chosen = len(panel.groups.names), np.flatnonzero(sparse)
    working = [
        null.design.linearised(null.fitted[:, _column(null, whole)] + np.zeros(null.design.n), 0.0) for null in nulls
    ]
    effects, fitted = np.zeros((len(nulls), panel.n_variants), np.float32), [np.zeros(1)] * len(nulls)
    screens = screen_traits(panel, [working[number] for number in chosen]) if len(chosen) else []
    for number, (variants, own, fit) in zip(
        chosen, panel.runtime.local_map(partial(_sparse, panel), screens), strict=True
    ):
        effects[number, variants], fitted[number] = own, fit
    steps = map(partial(_solve, whole, confounder), nulls, working, fitted)
    fits = [in_cohort(null.design, fit) for null, fit in zip(nulls, steps, strict=True)]
    solved = serve(together(fits, panel.runtime.local_map), partial(panel.kinship_times, stage="weights"))
    columns = [np.zeros((panel.n_samples, 2)) if isinstance(each, Exception) else each.columns for each in solved]
    dense = panel.times(np.hstack(columns), n_digits=3, stage="weights").T.reshape(len(nulls), 2, -1) / panel.n_variants

    def joined(
        null: NullModel, found: _Solved | Exception, dense: np.ndarray, sparse: np.ndarray
    ) -> Weights | Exception:
        if isinstance(found, Exception):
            return found
        best, adjusted = (dense + np.outer([found.share, 1], sparse)) * (
            null.design.unit * COPY / panel.variant_deviation
        )
        return Weights(best, adjusted if found.has_ancestry else None)

    return list(map(joined, nulls, solved, dense, effects))


def _column(null: NullModel, whole: int) -> int:
    return min(whole, len(null.variances) - 1)


def _solve(
    whole: int, confounder: Confounder, null: NullModel, working: Working, sparse_fit: np.ndarray
) -> Steps[_Solved]:
    """Blend the trait's model with the plain LMM. In a small cohort the corrections are noisy, and the blend beats both."""
    design, variances = null.design, null.variances[column := _column(null, whole)]

    def residuals(
        variances: Variances, weights: np.ndarray, *responses: np.ndarray
    ) -> Steps[tuple[np.ndarray, np.ndarray]]:
        """Return P times the first response, and each sample's error of prediction from the others for the last."""
        approximate, targets = design.approximate(weights, variances), np.column_stack(responses)
        solved, _ = yield from conjugate_gradients(
            design, variances, weights[:, None], approximate, targets, np.full(len(responses), whole), TOLERANCE
        )
        last, diagonal = solved[:, -1].astype(np.float64), approximate.diagonal()
        # The variances are those of the responses, so the residuals' squares stand for the trace of P.
        trace = last @ last * (design.n - design.n_covariates) / (last @ targets[:, -1])
        return solved[:, 0], last / diagonal.clip(1e-3 * np.median(diagonal)) * diagonal.sum() / trace

    plain = null.overall.variances if null.overall else variances
    (residual, errors), (plain_residual, plain_errors) = yield from together(
        [
            residuals(variances, working.weights, working.response - sparse_fit, null.responses[:, column]),
            residuals(replace(plain, z=0 * plain.z), working.weights / design.noise_weights, working.response),
        ]
    )
    share = blending_share(errors, plain_errors, working.weights)
    # A component is an eigenvector of K. One from rare variants has the eigenvalue 0, and no weights.
    eigenvalues = design.kinship_weights * len(design.used)
    along = variances.z * (residual @ design.z) / np.where(eigenvalues, eigenvalues, np.inf)
    own, other = design.padded(np.column_stack([variances.genetic * residual, plain.genetic * plain_residual])).T
    best = share * (own + confounder.z[:, : len(along)] @ along) + (1 - share) * other
    return _Solved(np.column_stack([best, own]), share, bool(along.any()))


def blending_share(errors: np.ndarray, other_errors: np.ndarray, weights: np.ndarray) -> float:
    """Return the first predictor's share in the blend of least error, drawn toward a half unless the data are clear."""
    gains, apart = weights * (other_errors**2 - errors**2), weights @ (other_errors - errors) ** 2
    evidence = gains.sum() ** 2 / max(gains @ gains, 1e-300)
    return float(1 + np.clip(gains.sum() / max(apart, 1e-300), -1, 1) * evidence / (evidence + DOUBT**2)) / 2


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
