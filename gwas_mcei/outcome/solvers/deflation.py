"""A preconditioner for kinships that long stretches of LD rule, as in crosses: each group's leading directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gwas_mcei.engine.panel import Panel
from gwas_mcei.outcome.design import Design, orthonormal
from gwas_mcei.outcome.reml import Variances

RANK = 32
# The directions are worth their memory only if they hold this share of a group's variance.
LEAST_SHARE = 0.3
# Directions weaker than this share of a group's first are lost in the products' rounding.
LEAST_NODE = 1e-3
LEAST_REST = 0.02


@dataclass(frozen=True, eq=False)
class Deflation:
    """K as F F' + rest I. F has RANK columns for each group, and a row for each of the cohort's samples."""

    factor: np.ndarray
    rest: float

    @classmethod
    def of(cls, panel: Panel, seed: int) -> "Deflation | None":
        n, sizes = panel.n_samples, panel.group_sizes[:-1]
        probes, factor = np.random.default_rng(seed).normal(size=(n, RANK)), np.zeros((n, len(sizes), RANK), np.float32)
        for place, group in enumerate(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]):
            own = _nystrom(panel.subset(np.flatnonzero(panel.chunk_group == group)), probes)
            if not place and np.sum(own**2) < LEAST_SHARE * n:
                return None
            factor[:, group, : own.shape[1]] = own * np.sqrt(sizes[group] / panel.n_variants)
        held = np.einsum("ngr,ngr->", factor, factor, dtype=np.float64) / n
        return cls(factor.reshape(n, -1), max(1 - float(held), LEAST_REST))

    def preconditioner(
        self, design: Design, variances: Variances, weights: np.ndarray
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return what multiplies columns by the P of that kinship, each without its left-out group."""
        along_z = variances.z + (1 - self.rest) * variances.genetic * design.kinship_weights
        base = design.approximate(weights, replace(variances, genetic=self.rest * variances.genetic, z=along_z))

        def scores(values: np.ndarray) -> np.ndarray:
            return (self.factor.T @ design.padded(values.astype(np.float32))).astype(np.float64)

        whitened = self.factor * design.padded(np.sqrt(base.weights, dtype=np.float32)[:, None])
        explained, prior = scores(base.explained), np.eye(self.factor.shape[1]) / variances.genetic
        covariance = np.linalg.inv(whitened.T @ whitened - explained @ explained.T + prior)

        def times(values: np.ndarray, left_out: np.ndarray) -> np.ndarray:
            effects = covariance @ scores(base.times(values))
            for group in np.unique(left_out[RANK * left_out < len(effects)]):
                # Leaving a group out is holding its effects at 0.
                own, columns = slice(RANK * group, RANK * (group + 1)), left_out == group
                effects[:, columns] -= covariance[:, own] @ np.linalg.solve(covariance[own, own], effects[own, columns])
            return base.times(values - (self.factor @ effects.astype(np.float32))[design.used])

        return times


def _nystrom(panel: Panel, probes: np.ndarray) -> np.ndarray:
    """Return F with F F' near the panel's kinship along its leading directions, and nowhere above it."""

    def times(values: np.ndarray) -> np.ndarray:
        whole = np.full(values.shape[1], len(panel.groups.names))
        return panel.kinship_times(values, whole, np.zeros(len(whole)), stage="null models").astype(np.float64)

    product = times(directions := orthonormal(times(probes)))
    nodes, axes = np.linalg.eigh(directions.T @ product)
    kept = nodes > LEAST_NODE * nodes[-1]
    return product @ axes[:, kept] / np.sqrt(nodes[kept])
