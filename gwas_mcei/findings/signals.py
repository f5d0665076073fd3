"""A region's signals: the effects that stand when fitted together, each with its credible set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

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


@dataclass(frozen=True)
class Rules:
    """A region needs a variant with p up to `threshold`, and a signal in it a joint p up to `secondary`."""

    threshold: float
    secondary: float
    coverage: float
    window: int


class Marginal(NamedTuple):
    """What a scan says of some variants. widening: the factor by which its tails exceed the model's error."""

    log_p: np.ndarray
    widening: np.ndarray
    frequency: np.ndarray


def find_signals(
    region: Region, chi_squares: np.ndarray, marginal: Callable[[np.ndarray], Marginal], rules: Rules
) -> np.ndarray:
    """Return a row for each variant of each credible set, given the variants' chi-squares one at a time."""
    least_z = float(normal_deviate(np.log(rules.secondary)))
    inclusion = locate_effects(region, chi_squares)
    effects, joint, estimates, is_refuted = _standing(region, inclusion, marginal, least_z)
    if is_refuted and len(effects):
        inclusion = locate_effects(region, chi_squares, len(effects))
        effects, joint, estimates, _ = _standing(region, inclusion, marginal, least_z)
    parts, pip = [np.empty(0, SIGNAL_ROW)], inclusion.pip
    for place, effect in enumerate(effects):
        members = credible_set(inclusion.chances[effect], rules.coverage)
        parts.append(rows := _describe(region, members, joint, estimates, place))
        rows["pip"], rows["effect_allele_frequency"] = pip[members], marginal(members).frequency
    return np.concatenate(parts)


def credible_set(chances: np.ndarray, coverage: float) -> np.ndarray:
    """Return the fewest variants that hold the coverage, likeliest first, and any that tie with the last."""
    order = np.argsort(-chances, kind="stable")
    last = min(int(np.searchsorted(np.cumsum(chances[order], dtype=np.float64), coverage)), len(order) - 1)
    return order[chances[order] >= chances[order[last]] * (1 - 1e-4)]


def _standing(
    region: Region, inclusion: Inclusion, marginal: Callable[[np.ndarray], Marginal], least_z: float
) -> tuple[np.ndarray, Joint, Estimates, bool]:
    """Drop the weakest lead until all are significant. Also say whether one fell that the scores had no doubt of."""
    leads, strengths = inclusion.chances.argmax(axis=1), inclusion.chi_squares.max(axis=1)
    effects = np.unique(leads, return_index=True)[1]
    effects = effects[strengths[effects] > least_z**2 / 2]
    if not len(effects):
        return effects, Joint(region.trait, *np.empty((2, 0, 0))), Estimates(np.empty(0), np.empty(0), 1.0), False
    joint, is_refuted = Joint.of(region.trait, region.counts(leads[effects])), False
    widening = marginal(leads[effects]).widening if region.trait.family.linear else np.ones(len(effects))
    while len(effects):
        estimates = joint.estimates()
        estimates = estimates._replace(z=estimates.z / widening)
        if np.abs(estimates.z).min() >= least_z:
            break
        kept = np.arange(len(effects)) != (weakest := np.abs(estimates.z).argmin())
        is_refuted |= strengths[effects[weakest]] > 2 * least_z**2
        effects, widening, joint = effects[kept], widening[kept], joint.among(kept)
    return effects, joint, estimates, is_refuted


def _describe(region: Region, members: np.ndarray, joint: Joint, estimates: Estimates, place: int) -> np.ndarray:
    """Return a set's rows. Each variant's figures are what it would have in the place of the lead, which is first."""
    trait, others = region.trait, joint.among(np.arange(len(joint.values)) != place)
    inverse, rows = others.inverse, np.zeros(len(members), SIGNAL_ROW)
    fitted, (scores, information, r2) = inverse @ (others.values @ trait.null.residual), np.empty((3, len(members)))
    for span, values in region.tiles(members):
        own, shared = (
            np.einsum("vs,sv->v", values, region.projected(values), dtype=np.float64),
            values @ others.projected.T,
        )
        scores[span] = values @ trait.null.residual - shared @ fitted
        information[span] = np.maximum(own - np.sum(shared @ inverse * shared, axis=1), 1e-6 * own)
        r2[span] = (values @ joint.projected[place]) ** 2 / (own * (joint.values[place] @ joint.projected[place]))
    effects, z = scores / information, scores / np.sqrt(information)
    effects, z = effects * estimates.effects[place] / effects[0], z * estimates.z[place] / z[0]
    some = members[evenly(len(members), MOST_FOR_PURITY)]
    gram, sizes, _ = region.gram(some, some)
    rows["lead"], rows["row"], rows["r2"] = region.rows[members[0]], region.rows[members], r2.clip(0, 1)
    rows["beta"], rows["standard_error"] = trait.unit * effects, trait.unit * effects / z
    rows["neg_log_10_p_value"] = joint.log_p(z) / -np.log(10)
    rows["variance_explained"] = min(joint.spread(effects[0] * joint.values[place]) / estimates.variance, 1)
    rows["purity"] = min(np.min(np.abs(gram) / np.sqrt(np.outer(sizes, sizes))), np.sqrt(rows["r2"].min()))
    return rows
