"""Fitting the null models of a batch of traits: an LMM, and the corrections that each trait gives evidence for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Design, Working
from gwas_mcei.outcome.exposure import SAMPLES_PER_COMPONENT, lesser_side
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.outcome.noise import noise_weights
from gwas_mcei.outcome.null import NullModel, Overall
from gwas_mcei.outcome.projection import Precision
from gwas_mcei.outcome.reml import Heritability, Spectrum, Variances
from gwas_mcei.outcome.screen import Screen, screen_traits
from gwas_mcei.outcome.solvers.base import Columns, Solver
from gwas_mcei.outcome.solvers.iterative import IterativeSolution, Leads
from gwas_mcei.outcome.solvers.modes import find_modes
from gwas_mcei.outcome.solvers.passes import Steps, together
from gwas_mcei.outcome.sparse import SparseFit, fit_sparse_terms
from gwas_mcei.outcome.z_variance import fit_z_variances

# The sparse term must cut the error of leave-one-out prediction by this share.
SPARSE_MARGIN = 0.01
# A group gets variances of its own if its sparse effects add this much to the residual variance, or are most of them.
MAJOR_SHARE, MOST_MAJOR_GROUPS = 0.15, 3
# The variances are fitted again until the mode moves the weights by less than this share.
SETTLED_WEIGHTS, MOST_ROUNDS = 0.08, 10
# The prior variance of z's coefficients in the fit that starts a generalised model.
START_Z_VARIANCE = 0.25
# A variance along z that would absorb less than this share of a variant that lay wholly along it.
NEGLIGIBLE_Z = 1e-3
LEAST_INFORMATION = 0.01
SEPARATED = "the covariates and ancestry separate its cases or events from the other samples"


@dataclass(frozen=True, eq=False)
class MixedModel:
    """What a batch's mixed models share.

    n_groups: the groups to leave out in turn, which may be none. whole: the number of no group.
    relatives: the cohort's, if the LMM is to be corrected at all. If not, z only speeds up the solver.
    panel: what to screen the traits on, if the solver or the `sparse` term needs that.
    any_variant: whether variants that lie in no group may be tested, which takes a column without that term.
    """

    solver: Solver
    n_groups: int
    whole: int
    relatives: Relatives | None
    panel: Panel | None
    sparse: bool
    any_variant: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """A null model, and what was found on the way. The heritability is that of the model with no sparse term."""

    null: NullModel
    solver: str
    heritability: Heritability | None = None
    variance_components: dict[str, float] = field(default_factory=dict)
    n_sparse_effects: float | None = None


class _Part(NamedTuple):
    """Columns whose variances are fitted on the first of them, and its spectrum if that is known."""

    columns: list[int]
    spectrum: Spectrum | None


def fit_fixed(design: Design) -> Fit | Exception:
    """Return the model with no polygenic term, in which z is a covariate like any other."""
    variances = Variances(0.0, 1.0, np.full(design.dimension, np.inf))
    working = _start(design, np.zeros(design.n), np.inf)
    if design.family.linear and design.exposure.size:
        working = _reweighted(working, design.approximate(working.weights, variances), 1.0, corrected=False)
    design, responses = working.design, working.response[:, None]
    residuals = design.approximate(working.weights, variances).times(responses)
    solution = IterativeSolution(residuals, np.ones(1), np.ones(1), Leads.none(design.n))
    if _is_separated(design, working.weights):
        return UnfitTraitError(SEPARATED)
    null = NullModel(design, [variances], responses, _kept(design, working.fitted[:, None]), solution)
    return Fit(null, "least squares")


def fit_mixed(model: MixedModel, designs: list[Design]) -> list[Fit | Exception]:
    """Fit traits side by side. One that cannot be fitted gives its fault."""
    starts, panel = [_start(design, np.zeros(design.n), START_Z_VARIANCE) for design in designs], model.panel
    screens: Sequence[Screen | None] = screen_traits(panel, starts) if panel else [None] * len(starts)
    terms: list[list[SparseFit]] = [[]] * len(starts)
    if panel and model.sparse:
        terms = panel.runtime.local_map(partial(fit_sparse_terms, panel), screens)
    return model.solver.run(designs, list(map(partial(_fit, model), starts, screens, terms)))


def _start(design: Design, offset: np.ndarray, z_variance: float) -> Working:
    fit = design.family.regress(design.values, design.basis, offset, design.prior_variances(z_variance))
    return design.linearised(fit.fitted, offset)


def _fit(model: MixedModel, working: Working, screen: Screen | None, terms: list[SparseFit]) -> Steps[Fit]:
    working, spectra = yield from _first_spectra(model, working, terms)
    design, solver, whole, best = working.design, model.solver, model.whole, _best(spectra)
    groups, sparse = [model.n_groups, *range(model.n_groups)], terms[best - 1] if best else None
    offsets, least_z = np.zeros((design.n, len(groups) + 1)), np.zeros((len(groups) + 1, design.dimension))
    parts = [_Part(groups, spectra[0])]
    if sparse is not None:
        slope = design.family.offset_slope(design.values, design.basis, sparse.offsets[:, -1])
        # A group's own effects stay in its response, and with them an ancestry that the variances may not have seen.
        offsets[:, :-1], least_z[:-1] = slope * sparse.offsets, (slope * sparse.along_z) ** 2
        major = _major_groups(working, sparse)
        parts = [_Part([each for each in groups if each not in major], spectra[best] if design.family.linear else None)]
        parts += [_Part([group], None) for group in major] + [_Part([len(groups)], spectra[0])] * model.any_variant
    left_out = np.pad(np.arange(model.n_groups), (0, 2), constant_values=whole)
    settled = yield from together(
        [_settle(model, design, offsets[:, own], left_out[own], least_z[own], known) for own, known in parts]
    )
    if sparse is None and _is_separated(design, design.weights(settled[0].fitted[:, 0])):
        raise UnfitTraitError(SEPARATED)
    order = np.argsort(np.concatenate([part.columns for part in parts]))
    variances = [replace(part.variances, z=part.variances.z + added) for part in settled for added in part.added_z]
    plain = variances[0] if sparse is None else _variances(model, working, spectra[0], whole)
    null = NullModel(
        design,
        [variances[place] for place in order],
        np.hstack([part.responses for part in settled])[:, order].astype(np.float32),
        _kept(design, np.hstack([part.fitted for part in settled])[:, order].astype(np.float32)),
        (yield from solver.finish(design, settled, order, screen)),
    )
    if model.relatives is not None:
        excess = null.solve(model.n_groups, solver.kinship, relatives=model.relatives.among(design.used)).excess
        null = replace(null, overall=Overall(plain, excess))
    found = _summary(model, working, spectra[0], plain, variances[0], offsets[:, model.n_groups])
    return Fit(null, solver.name, *found, sparse.n_effects if sparse else None)


def _first_spectra(
    model: MixedModel, working: Working, terms: list[SparseFit]
) -> Steps[tuple[Working, list[Spectrum]]]:
    """Return the trait with any noise weights that it needs, and its spectra with no sparse term and with each."""
    responses = np.column_stack([working.response, *(working.response - term.offsets[:, -1] for term in terms)])
    spectra = yield from model.solver.spectra(working, responses, model.whole, precise=True)
    for weighted in (_for_records, _for_trends) if working.design.family.linear else ():
        best = _best(spectra)
        design = weighted(model, replace(working, response=responses[:, best]), spectra[best])
        if design is not working.design:
            working = replace(working, design=design, weights=design.noise_weights)
            spectra = yield from model.solver.spectra(working, responses, model.whole, precise=True)
    return working, spectra


def _settle(
    model: MixedModel,
    design: Design,
    offsets: np.ndarray,
    left_out: np.ndarray,
    least_z: np.ndarray,
    spectrum: Spectrum | None,
) -> Steps[Columns]:
    """Fit variances to the first column, in turn with the modes if the family has them: penalised quasi-likelihood."""
    working, modes = _start(design, offsets[:, 0], START_Z_VARIANCE), None
    for _ in range(MOST_ROUNDS):
        if spectrum is None:
            (spectrum,) = yield from model.solver.spectra(
                working, working.response[:, None], left_out[0], precise=False
            )
        variances = _variances(model, working, latest := spectrum, left_out[0])
        added_z = np.maximum(least_z - variances.z, 0)
        added_z[added_z.sum(axis=1) * working.weights.sum() < NEGLIGIBLE_Z * variances.noise] = 0
        if design.family.linear:
            width = model.solver.width(working, variances, spectrum)
            return Columns(variances, added_z, left_out, design.values[:, None] - offsets, offsets, None, width)
        fitted, residuals, _ = modes = yield from find_modes(design, variances, offsets, left_out, modes)
        earlier, working, spectrum = working.weights, design.linearised(fitted[:, 0], offsets[:, 0]), None
        if np.abs(working.weights - earlier).sum() < SETTLED_WEIGHTS * earlier.sum():
            break
    # z's variance can come and go with the evidence. The modes have converged for the last variances all the same.
    responses = [design.linearised(*column).response for column in zip(fitted.T, offsets.T, strict=True)]
    width = model.solver.width(working, variances, latest)
    return Columns(variances, added_z, left_out, np.column_stack(responses), fitted, residuals, width)


def _variances(model: MixedModel, working: Working, spectrum: Spectrum, left_out: int) -> Variances:
    """Give z variance of its own if the trait asks for it; otherwise z is part of the kinship, as in an LMM."""
    design = working.design
    if model.relatives and design.dimension:
        variances = spectrum.variances(design.dimension)
        projected = model.solver.precision(working, variances, left_out).times(design.z)
        information = (design.z.T @ projected + projected.T @ design.z) / 2
        along_z = fit_z_variances(information, projected.T @ working.response, design.kinship_weights)
        if along_z.any():
            return replace(variances, z=along_z)
    return _with_z(working, spectrum).variances(design.dimension)


def _with_z(working: Working, spectrum: Spectrum) -> Spectrum:
    nodes, axes = working.along_z()
    return spectrum.extended(nodes, axes.T @ (working.root[:, 0] * working.response))


def _best(spectra: list[Spectrum]) -> int:
    """Return the place of the best predicted response. Each has more taken out than the last, and pays a margin."""
    errors = [spectrum.prediction_error() for spectrum in spectra]
    return int(np.argmin(errors / (1 - SPARSE_MARGIN) ** np.arange(len(errors))))


def _for_records(model: MixedModel, working: Working, spectrum: Spectrum) -> Design:
    """Take the genetic variance out of what a sample's records share, which the weights were first made from."""
    design, weights = working.design, working.weights
    if (noise := design.record_noise) is None or not np.ptp(weights):
        return design
    lasting = np.average(spectrum.variances(0).noise / weights - noise.variances, weights=weights**2)
    return replace(design, noise_weights=noise._replace(lasting=max(float(lasting), 0.0)).weights)


def _for_trends(model: MixedModel, working: Working, spectrum: Spectrum) -> Design:
    """Judge the noise on the mixed model's residuals, since the genetic variance itself differs by ancestry."""
    design = working.design
    if not (model.relatives or design.exposure.size):
        return design
    variances = replace(spectrum.variances(0), z=np.full(design.dimension, np.inf))
    precision = model.solver.precision(working, variances, model.whole)
    return _reweighted(working, precision, variances.noise, corrected=bool(model.relatives)).design


def _reweighted(working: Working, precision: Precision, noise: float, *, corrected: bool) -> Working:
    """Let the noise depend on any exposure and, in a `corrected` model that shows it, on the whole basis."""
    design = working.design
    residuals, diagonal = precision.times(working.response[:, None])[:, 0], precision.diagonal()
    # A sample that the covariates fit exactly says nothing, so it gets a typical size.
    telling, standard = diagonal > 1e-3 * np.median(diagonal), residuals / np.sqrt(diagonal.clip(1e-12))
    standard[~telling] = np.abs(standard[telling]).mean()
    exposure = design.exposure[:, lesser_side(design.exposure, 1.0 * telling) >= SAMPLES_PER_COMPONENT]
    basis, share = design.basis[:, : None if corrected else 0], noise * float(np.mean(diagonal / working.weights))
    if (weights := noise_weights(standard, basis, share, exposure / exposure.std(axis=0))) is None:
        return working
    weights = working.weights * weights / np.mean(working.weights * weights)
    return replace(working, design=replace(design, noise_weights=weights), weights=weights)


def _major_groups(working: Working, sparse: SparseFit) -> list[int]:
    squares = np.sum(working.without_basis(working.root * (working.response[:, None] - sparse.offsets)) ** 2, axis=0)
    largest = np.argsort(-squares[:-1], kind="stable")[:MOST_MAJOR_GROUPS]
    whole = np.sum(working.without_basis(working.root * working.response[:, None]) ** 2)
    return largest[squares[largest] - squares[-1] > min(MAJOR_SHARE * squares[-1], (whole - squares[-1]) / 2)].tolist()


def _is_separated(design: Design, weights: np.ndarray) -> bool:
    plain = design.family.regress(design.values, design.basis[:, :1], np.zeros(design.n), np.full(1, np.inf))
    return weights.sum() < LEAST_INFORMATION * design.weights(plain.fitted).sum()


def _kept(design: Design, fitted: np.ndarray) -> np.ndarray:
    return np.zeros_like(fitted[:1]) if design.family.linear else fitted


def _summary(
    model: MixedModel,
    working: Working,
    spectrum: Spectrum,
    plain: Variances,
    final: Variances,
    offset: np.ndarray,
) -> tuple[Heritability, dict[str, float]]:
    """Return the heritability, and the variance components in the trait's own unit."""
    design, spread, z_spread = working.design, model.solver.spread(working.design), working.design.z.var(axis=0)
    # The other families go by moments, which z's few large eigenvalues would rule.
    spectrum = _with_z(working, spectrum) if design.family.linear and not plain.z.any() else spectrum
    found = design.family.heritability(spectrum, plain, working.fitted, spread, float(plain.z @ z_spread))
    components = {
        "confounder": final.z @ z_spread,
        "sparse": np.var(offset - design.covariates @ (offset @ design.covariates) / design.n),
        "polygenic": final.genetic * spread,
        "noise": final.noise * design.family.noise_variance(design.noise_weights),
    }
    return found, {name: float(value) * design.unit * design.unit for name, value in components.items()}
