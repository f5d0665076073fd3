"""A trait's mixed model as one weight for each of the panel's variants: sparse, polygenic and ancestry's together.

The model's corrections are noisy in a small cohort, so it is blended with a plain mixed model that has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.engine.chunk import COPY, Chunk
from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.screen import Screen, screen_traits
from gwas_mcei.outcome.solvers.base import Solver
from gwas_mcei.outcome.solvers.krylov import conjugate_gradients
from gwas_mcei.outcome.solvers.passes import Steps, together
from gwas_mcei.outcome.sparse import certain_effects, fit_candidates, learn_prior

TOLERANCE = 1e-2
# The blend leaves one half only as far as the gain in prediction is beyond this many standard errors.
DOUBT = 8.0
MOST_PLAIN_CANDIDATES = 500


class Weights(NamedTuple):
    """Effects for each count, in the trait's unit. `adjusted` lacks what z predicts beyond the kinship, if anything."""

    best: np.ndarray
    adjusted: np.ndarray | None


class _Sparse(NamedTuple):
    """Some variants, their standardised effects, and what those predict for a trait's samples."""

    variants: np.ndarray
    effects: np.ndarray
    fitted: np.ndarray

    @classmethod
    def of(cls, variants: np.ndarray, chunk: Chunk, effects: np.ndarray, design: Design) -> "_Sparse":
        return cls(variants, effects, chunk.transposed_times(effects[:, None], 2)[design.used, 0])


_NO_SPARSE = _Sparse(np.empty(0, int), np.empty(0), np.zeros(1))


class _Solved(NamedTuple):
    """For the best weights and the adjusted: columns v whose X v / variants are their dense parts, and their sparse."""

    columns: np.ndarray
    sparse: np.ndarray
    has_ancestry: bool


@dataclass(frozen=True, eq=False)
class Weigher:
    """The `solver` has the panel's whole kinship, and the null models left `n_groups` out in turn.

    Noise weights that come from `repeated` records are no correction.
    """

    panel: Panel
    solver: Solver
    n_groups: int
    confounder: Confounder
    may_be_sparse: bool
    repeated: bool

    @property
    def whole(self) -> int:
        return len(self.panel.groups.names)

    def weights(self, nulls: Sequence[NullModel], sparse: Sequence[bool]) -> list[Weights | Exception]:
        """Return the posterior means with nothing left out, for models of which some have a `sparse` term."""
        panel, chosen, terms = self.panel, np.flatnonzero(sparse), [_NO_SPARSE] * len(nulls)
        working = [
            each.design.linearised(each.fitted[:, self._column(each)] + np.zeros(each.design.n), 0) for each in nulls
        ]
        screens = screen_traits(panel, [working[number] for number in chosen]) if len(chosen) else []
        for number, term in zip(chosen, panel.runtime.local_map(partial(_sparse, panel), screens), strict=True):
            terms[number] = term
        solved = self.solver.run([null.design for null in nulls], list(map(self._solve, nulls, working, terms)))
        columns = [np.zeros((panel.n_samples, 2)) if isinstance(each, Exception) else each.columns for each in solved]
        dense = panel.times(np.hstack(columns), n_digits=3, stage="weights").T.reshape(len(nulls), 2, -1)

        def joined(null: NullModel, found: _Solved | Exception, dense: np.ndarray) -> Weights | Exception:
            if isinstance(found, Exception):
                return found
            per_count = null.design.unit * COPY / panel.variant_deviation
            best, adjusted = (dense / panel.n_variants + found.sparse) * per_count
            return Weights(best, adjusted if found.has_ancestry else None)

        return list(map(joined, nulls, solved, dense))

    def _column(self, null: NullModel) -> int:
        return min(self.n_groups, len(null.variances) - 1)

    def _solve(self, null: NullModel, working: Working, term: _Sparse) -> Steps[_Solved]:
        design, variances = null.design, null.variances[column := self._column(null)]
        fits: list[Steps] = [
            self._residuals(working, variances, working.response - term.fitted, null.responses[:, column])
        ]
        fits += [self._plain(working, null.overall.variances)] if null.overall else []
        (residual, errors), *plain = yield from together(fits)
        # A component is an eigenvector of K. One from rare variants has the eigenvalue 0, and no weights.
        eigenvalues = design.kinship_weights * len(design.used)
        along = variances.z * (residual @ design.z) / np.where(eigenvalues, eigenvalues, np.inf)
        own = design.padded(variances.genetic * residual[:, None])
        columns, sparse = np.hstack([own, own]).astype(np.float64), np.zeros((2, self.panel.n_variants), np.float32)
        if along.any():  # An LMM's z only speeds up its solver, and is not the model's.
            columns[:, 0] += self.confounder.z[:, : len(along)] @ along
        sparse[:, term.variants] = term.effects
        for other, other_term, other_errors in plain:
            share = blending_share(errors, other_errors, working.weights)
            columns[:, 0] = share * columns[:, 0] + (1 - share) * design.padded(other[:, None])[:, 0]
            sparse[0] *= share
            sparse[0, other_term.variants] += (1 - share) * other_term.effects
        return _Solved(columns, sparse, bool(along.any()))

    def _plain(self, working: Working, overall: Variances) -> Steps[tuple[np.ndarray, _Sparse, np.ndarray]]:
        """Return the dense and sparse parts of the plain model, and its errors."""
        design, term, variances = working.design, _NO_SPARSE, replace(overall, z=0 * overall.z)
        if not self.repeated:
            design = replace(design, noise_weights=np.ones(design.n))
            working = replace(working, design=design, weights=design.weights(working.fitted))
        if self.solver.kinship is not None:  # In a cohort this small, z is much of what tells the kinship's variance.
            bare = replace(working, design=replace(design, basis=design.covariates, kinship_weights=np.empty(0)))
            (spectrum,) = yield from self.solver.spectra(bare, working.response[:, None], self.whole, precise=True)
            variances = spectrum.variances(design.dimension)
            term = self._beside_kinship(working, variances) if self.may_be_sparse else term
        residual, errors = yield from self._residuals(
            working, variances, working.response - term.fitted, working.response
        )
        return variances.genetic * residual, term, errors

    def _beside_kinship(self, working: Working, variances: Variances) -> _Sparse:
        """Return the mean of two views of the effects that stand out from the kinship: the certain ones, and all."""
        panel, design = self.panel, working.design
        precision = self.solver.precision(working, variances, self.whole)
        residual = precision.times(working.response[:, None])
        scores = panel.times(design.padded(residual), stage="weights")[:, 0].astype(np.float64)
        variants = np.argsort(-np.abs(scores), kind="stable")[: min(MOST_PLAIN_CANDIDATES, design.n // 2)]
        values = (chunk := Chunk.of(panel.take(variants), panel.n_samples)).dense()[:, design.used]
        gram, total = (values @ precision.times(values.T)).astype(np.float32), float(working.response @ residual[:, 0])
        freedom, weight = design.n - design.n_covariates, float(np.diag(gram).mean()) / design.n
        learned = learn_prior(gram, scores[variants], total, freedom, panel.n_variants, weight)
        effects = (learned.effects + certain_effects(gram, scores[variants], learned).effects) / 2
        return _Sparse.of(variants, chunk, effects, design)

    def _residuals(
        self, working: Working, variances: Variances, response: np.ndarray, judged: np.ndarray
    ) -> Steps[tuple[np.ndarray, np.ndarray]]:
        """Return P times a response, and each sample's error when another is predicted from the other samples."""
        design, weights = working.design, working.weights
        approximate = design.approximate(weights, variances)
        targets = np.column_stack([response, judged][: 2 - np.allclose(response, judged, atol=1e-5)])
        solved, _ = yield from conjugate_gradients(
            design, variances, weights[:, None], approximate, targets, np.full(targets.shape[1], self.whole), TOLERANCE
        )
        last, diagonal = solved[:, -1].astype(np.float64), approximate.diagonal()
        # The variances were fitted to what is judged, so its residuals' squares stand for the trace of P.
        trace = last @ last * (design.n - design.n_covariates) / (last @ judged)
        return solved[:, 0], last / diagonal.clip(1e-3 * np.median(diagonal)) * diagonal.sum() / trace


def blending_share(errors: np.ndarray, other_errors: np.ndarray, weights: np.ndarray) -> float:
    """Return the first predictor's share in the blend of least error, drawn toward a half unless the data are clear."""
    gains, apart = weights * (other_errors**2 - errors**2), weights @ (other_errors - errors) ** 2
    evidence = gains.sum() ** 2 / max(gains @ gains, 1e-300)
    return float(1 + np.clip(gains.sum() / max(apart, 1e-300), -1, 1) * evidence / (evidence + DOUBT**2)) / 2


def _sparse(panel: Panel, screen: Screen) -> _Sparse:
    """Return the strongest variants' effects under a spike and slab, as in a scan's sparse term."""
    found = fit_candidates(panel, screen)
    return _Sparse.of(found.variants, found.chunk, found.learned.effects, screen.working.design)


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
