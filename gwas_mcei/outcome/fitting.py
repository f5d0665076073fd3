"""Fitting the null models of a batch of traits."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.genotypes.chunk import Chunk
from gwas_mcei.genotypes.panel import Panel, evenly
from gwas_mcei.genotypes.runtime import Runtime
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.null import ExactProjection, NullModel, approximate_projection
from gwas_mcei.outcome.projection import Projection
from gwas_mcei.outcome.solver import TRAIT_FAULTS, conjugate_gradients, run_together
from gwas_mcei.outcome.sparse import SparseFit, candidate_scores, fit_sparse
from gwas_mcei.outcome.spectrum import Request, VarianceFit, best_fit, exact_fits, lanczos_fits
from gwas_mcei.outcome.z_variance import fit_z_variances

N_PROBES, N_CALIBRATION = 6, 16
# Quadratic forms converge twice as fast as solutions, so their columns can stop early.
TOLERANCE, FORM_TOLERANCE = 3e-3, 3e-2
# The sparse term must cut the error of leave-one-out prediction by this share.
SPARSE_MARGIN = 0.01
NONE = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class MixedModel:
    """What the traits' mixed models share. Without `z_variance`, z only speeds up the solver."""

    panel: Panel | None
    confounder: Confounder
    relatives: Relatives
    z_variance: bool
    sparse: bool
    leave_out: bool
    seed: int


def fit_fixed(design: Design) -> NullModel:
    """Return the model with no polygenic term, in which z is a covariate like any other."""
    null = NullModel(design, 0.0, np.full(design.dimension, np.inf), np.zeros(design.dimension), NONE, NONE, NONE, {})
    residuals = approximate_projection(null).times(design.response[:, None])
    summary: dict[str, Any] = {"heritability": None, "variance_components": {}, "solver": "least squares"}
    return replace(null, residuals=residuals, totals=design.response @ residuals, summary=summary)


def fit_exact(
    model: MixedModel, designs: list[Design], source: KinshipSource, runtime: Runtime
) -> list[NullModel | Exception]:
    """Fit traits from a dense kinship. A trait that cannot be fitted gives its fault."""
    kinship = DenseKinship.of(source, np.any([design.used for design in designs], axis=0), runtime)

    def solve(turn: tuple[Design, SparseFit | None]) -> NullModel | Exception:
        design, sparse = turn
        try:
            return replace(_solve(model, design, sparse, kinship.matrix(design.used)), kinship=source)
        except TRAIT_FAULTS as fault:
            return fault

    return runtime.dense_map(
        solve, list(zip(designs, _sparse_fits(model, designs), strict=True)), size=len(kinship.gram)
    )


def _solve(model: MixedModel, design: Design, sparse: SparseFit | None, kinship: np.ndarray) -> NullModel:
    fit, sparse = _choose(design, sparse, exact_fits(design, kinship, _whole_responses(design, sparse)))
    spread = float(np.trace(kinship) / design.n - kinship.mean(dtype=np.float64))
    null = _start(model, design, fit, sparse)
    if design.dimension:
        plain = design.prior_variances(np.zeros(design.dimension))
        null = _with_z_variances(null, fit, ExactProjection.of(design, kinship, fit.share, design.basis, plain))
    return replace(null, summary=_summary(null, fit, sparse, spread, "exact"))


def fit_iterative(model: MixedModel, panel: Panel, designs: list[Design]) -> list[NullModel | Exception]:
    """Fit traits by products with the genotypes, which they share."""
    # Each trait gets the same probes and variants, so that its result does not depend on its company.
    probes = np.random.default_rng(model.seed).choice([-1.0, 1.0], (panel.n_samples, N_PROBES))
    chosen = evenly(panel.n_variants, N_CALIBRATION)
    calibration = Chunk.of(panel.take(chosen), panel.n_samples).dense().T
    fits = [
        _iterate(model, design, sparse, probes, calibration, panel.variant_group[chosen], len(panel.groups.names))
        for design, sparse in zip(designs, _sparse_fits(model, designs), strict=True)
    ]
    return run_together(panel, designs, fits)


def _iterate(
    model: MixedModel,
    design: Design,
    sparse: SparseFit | None,
    probes: np.ndarray,
    variants: np.ndarray,
    variant_group: np.ndarray,
    n_groups: int,
) -> Generator[Request, np.ndarray, NullModel]:
    probes, variants = probes[design.used], variants[design.used]
    fit, sparse = _choose(
        design,
        sparse,
        (
            yield from lanczos_fits(
                design, _whole_responses(design, sparse), probes, n_groups, _handicaps(design, sparse)
            )
        ),
    )
    null = _start(model, design, fit, sparse)
    if model.z_variance:
        null = _with_z_variances(null, fit, approximate_projection(null))
    approximate, responses = approximate_projection(null), null.responses
    left_out = np.concatenate([np.arange(responses.shape[1]), variant_group, np.full(N_PROBES, n_groups)])
    if not model.leave_out:
        left_out[:] = n_groups
    tolerance = np.where(np.arange(len(left_out)) < responses.shape[1], TOLERANCE, FORM_TOLERANCE)
    # Probes as noisy as each sample keep the trace's error small where weights vary widely.
    root = np.sqrt(design.weights)[:, None]
    targets = np.column_stack([responses, variants, probes / root])
    solved = yield from conjugate_gradients(
        design, fit.share, null.z_variances, approximate, targets, left_out, tolerance
    )
    residuals, solved_variants, solved_probes = np.split(solved, [responses.shape[1], -N_PROBES], axis=1)
    return replace(
        null,
        responses=NONE,
        residuals=residuals.astype(np.float32),
        totals=np.sum(residuals * responses, axis=0),
        trace=_trace(approximate, model.relatives.among(design.used), probes * root, probes / root, solved_probes),
        ratio=float(np.sum(variants * solved_variants) / max(np.sum(variants * approximate.times(variants)), 1e-9))
        or 1.0,
        summary=_summary(null, fit, sparse, 1.0, "iterative"),
    )


def _trace(
    approximate: Projection, relatives: Relatives, left: np.ndarray, right: np.ndarray, solved: np.ndarray
) -> float:
    """Return tr(P Phi): exactly for the approximate P, and by probes, with E[right left'] = I, for the difference."""
    known = approximate.weights.sum() - relatives.trace(approximate.weighted_basis @ approximate.factor)
    return float(known + relatives.form(left, solved - approximate.times(right)).mean())


def _sparse_fits(model: MixedModel, designs: list[Design]) -> list[SparseFit | None]:
    if not model.sparse or model.panel is None:
        return [None] * len(designs)
    scores = candidate_scores(model.panel, designs)
    return [fit_sparse(model.panel, design, column) for design, column in zip(designs, scores.T, strict=True)]


def _whole_responses(design: Design, sparse: SparseFit | None) -> np.ndarray:
    """Return the response and, if there is a sparse term, what it leaves."""
    return np.column_stack(
        [design.response] + ([] if sparse is None else [design.response - sparse.predictions[:, -1]])
    )


def _handicaps(design: Design, sparse: SparseFit | None) -> np.ndarray:
    """Return what generalised cross-validation charges each of `_whole_responses` for its sparse term."""
    if sparse is None:
        return np.ones(1)
    return np.array([1, 1 / ((1 - SPARSE_MARGIN) * max(1 - sparse.freedom / design.n, 1e-6) ** 2)])


def _choose(design: Design, sparse: SparseFit | None, fits: list[VarianceFit]) -> tuple[VarianceFit, SparseFit | None]:
    """Keep the sparse term only if it predicts better."""
    best = best_fit(fits, _handicaps(design, sparse))
    return fits[best], sparse if best else None


def _start(model: MixedModel, design: Design, fit: VarianceFit, sparse: SparseFit | None) -> NullModel:
    """Return the model with no variance yet for z."""
    n_columns = len(model.panel.groups.names) + 1 if model.leave_out and model.panel else 1
    responses = np.repeat(design.response[:, None], n_columns, axis=1)
    weights = model.confounder.kinship_weights[: design.dimension]
    null = NullModel(design, fit.share, np.zeros(design.dimension), weights, responses, NONE, NONE, {})
    if sparse is None:
        return null
    return replace(null, responses=responses - sparse.predictions, kept_effect=1 - sparse.freedom / design.n)


def _with_z_variances(null: NullModel, fit: VarianceFit, plain: Projection | ExactProjection) -> NullModel:
    z = null.design.basis[:, null.design.n_covariates :]
    projected = plain.times(z)
    scores = projected.T @ null.responses[:, -1] / np.sqrt(fit.scale)
    return replace(
        null, z_variances=fit_z_variances((z.T @ projected + projected.T @ z) / 2, scores, null.kinship_weights)
    )


def _summary(null: NullModel, fit: VarianceFit, sparse: SparseFit | None, spread: float, solver: str) -> dict[str, Any]:
    """Return the fit as it appears in run.json. `spread` is the variance among the samples that K stands for."""
    design = null.design
    predicted = np.zeros((design.n, 1)) if sparse is None else sparse.predictions[:, -1:]
    components = {
        "confounder": fit.scale * null.z_variances @ design.basis[:, design.n_covariates :].var(axis=0),
        "sparse": np.mean(design.without_basis(np.sqrt(design.weights)[:, None] * predicted) ** 2),
        "polygenic": fit.scale * fit.share * spread,
        "noise": fit.scale * (1 - fit.share),
    }
    genetic = components["sparse"] + components["polygenic"]
    return {
        "heritability": float(genetic / (genetic + components["noise"])),
        "variance_components": {name: float(value) * design.unit * design.unit for name, value in components.items()},
        "sparse_effects": None if sparse is None else sparse.n_effects,
        "noise_weighted": bool(not design.binary and np.ptp(design.weights) > 0),
        "solver": solver,
    }
