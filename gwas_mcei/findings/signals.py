"""A region's signals: the effects that stand when fitted together, each with its credible set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gwas_mcei.findings.inclusion import Inclusion, locate_effects
from gwas_mcei.findings.joint import Estimates, Joint
from gwas_mcei.findings.region import Region
from gwas_mcei.outcome.tails import normal_deviate
from gwas_mcei.spans import evenly

MEASURES = (
    "pip",
    "beta",
    "standard_error",
    "variance_explained",
    "neg_log_10_p_value",
    "effect_allele_frequency",
    "r2",
    "purity",
)
# `lead` and `row` are rows of the genotypes: the signal's lead variant, and this one.
SIGNAL_ROW = np.dtype([(name, "i8") for name in ("unit", "lead", "row")] + [(name, "f8") for name in MEASURES])
MOST_FOR_PURITY = 100
MAJOR_CHI_SQUARE, LEAST_DOMINANCE = 100, 5


@dataclass(frozen=True)
class Rules:
    """A region needs a variant with p up to `threshold`, and a signal in it a joint p up to `secondary`."""

    threshold: float
    secondary: float
    coverage: float
    window: int


def find_signals(
    region: Region, chi_squares: np.ndarray, widen: Callable[[np.ndarray], np.ndarray], rules: Rules
) -> np.ndarray:
    """Return a row for each variant of each credible set, given the variants' chi-squares one at a time.

    `widen` gives the factors by which a scan widens the errors of some rows of the genotypes.
    """
    least_z = float(normal_deviate(np.log(rules.secondary)))
    inclusion = locate_effects(region, chi_squares)
    effects, joint, estimates, is_refuted = _standing(region, inclusion, widen, least_z)
    if is_refuted and len(effects):
        inclusion = locate_effects(region, chi_squares, len(effects))
        effects, joint, estimates, _ = _standing(region, inclusion, widen, least_z)
    parts, pip = [np.empty(0, SIGNAL_ROW)], inclusion.pip
    for place, effect in enumerate(effects):
        members = credible_set(inclusion.chances[effect], rules.coverage)
        parts.append(rows := _describe(region, members, joint, estimates, place))
        rows["pip"] = pip[members]
    return np.concatenate(parts)


def credible_set(chances: np.ndarray, coverage: float) -> np.ndarray:
    """Return the fewest variants that hold the coverage, likeliest first, and any that tie with the last."""
    order = np.argsort(-chances, kind="stable")
    last = min(int(np.searchsorted(np.cumsum(chances[order], dtype=np.float64), coverage)), len(order) - 1)
    return order[chances[order] >= chances[order[last]] * (1 - 1e-4)]


def _standing(
    region: Region, inclusion: Inclusion, widen: Callable[[np.ndarray], np.ndarray], least_z: float
) -> tuple[np.ndarray, Joint, Estimates, bool]:
    """Drop the weakest lead until all are significant. Also say whether one fell that the scores had no doubt of.

    A major locus's dominance is a further column, since its neighbours would otherwise pass for signals of it.
    """
    leads, strengths = inclusion.chances.argmax(axis=1), inclusion.chi_squares.max(axis=1)
    effects = np.unique(leads, return_index=True)[1]
    effects = effects[strengths[effects] > least_z**2 / 2]
    if not len(effects):
        return effects, Joint(region.trait, *np.empty((2, 0, 0))), Estimates(np.empty(0), np.empty(0), 1.0), False
    values = region.counts(leads[effects])
    widening = widen(region.rows[leads[effects]]) if region.trait.family.linear else np.ones(len(effects))
    dominance = _dominance(values[(strengths[effects] > MAJOR_CHI_SQUARE) & (len(effects) > 1)])
    joint, is_refuted = Joint.of(region.trait, np.vstack([values, dominance])), False
    while len(effects):
        estimates = joint.estimates()
        estimates.z[: len(effects)] /= widening
        if np.abs(estimates.z).min() >= least_z:
            break
        joint = joint.among(np.arange(len(joint.values)) != (weakest := np.abs(estimates.z).argmin()))
        if weakest < len(effects):
            is_refuted |= strengths[effects[weakest]] > 1.5 * least_z**2
            effects, widening = np.delete(effects, weakest), np.delete(widening, weakest)
    return effects, joint, estimates, is_refuted


def _dominance(values: np.ndarray) -> np.ndarray:
    """Return what the squares of centred counts add to them, for the variants that have three genotypes."""
    squares = values**2 - np.mean(values**2, axis=1, keepdims=True)
    squares -= values * (np.sum(squares * values, axis=1) / np.sum(values**2, axis=1))[:, None]
    return squares[np.sum(squares**2, axis=1) > LEAST_DOMINANCE]


def _describe(region: Region, members: np.ndarray, joint: Joint, estimates: Estimates, place: int) -> np.ndarray:
    """Return a set's rows. Each variant's figures are what it would have in the place of the lead, which is first."""
    trait, others = region.trait, np.arange(len(joint.values)) != place
    columns = np.vstack([joint.projected, trait.null.residual], dtype=np.float32).T
    products = np.vstack([values @ columns for _, values in region.tiles(members)], dtype=np.float64)
    shared, own, inverse = products[:, :-1][:, others], region.information[members], joint.inverse(others)
    scores = products[:, -1] - shared @ inverse @ joint.scores[others]
    information = np.maximum(own - np.sum(shared @ inverse * shared, axis=1), 1e-4 * own)
    effects, z = scores / information, scores / np.sqrt(information)
    effects, z = effects * estimates.effects[place] / effects[0], z * estimates.z[place] / z[0]
    rows, r2 = np.zeros(len(members), SIGNAL_ROW), products[:, place] ** 2 / own
    rows["lead"], rows["row"], rows["r2"] = region.rows[members[0]], region.rows[members], (r2 / r2[0]).clip(0, 1)
    rows["beta"], rows["standard_error"] = trait.unit * effects, trait.unit * effects / z
    rows["neg_log_10_p_value"] = joint.log_p(z) / -np.log(10)
    rows["variance_explained"] = min(effects[0] ** 2 * joint.own_spreads[place] / estimates.variance, 1)
    rows["purity"] = np.sqrt(rows["r2"].min())
    if len(members) > 2:
        gram, _ = region.gram(some := members[evenly(len(members), MOST_FOR_PURITY)], some)
        rows["purity"] = np.minimum(rows["purity"], np.min(np.abs(gram) / np.sqrt(np.outer(*[np.diag(gram)] * 2))))
    return rows
