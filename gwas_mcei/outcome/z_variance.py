"""How much of a trait's variance each component of z carries, beyond what the kinship already gives it."""

from dataclasses import dataclass

import numpy as np

from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.projection import Precision

# A component gets a variance of its own when its squared score is this many times what the shared one explains.
OUTLYING = 10.0
# The gain in log likelihood that the shared variance needs: one trait in twenty has it by chance.
LEAST_GAIN = 1.35


@dataclass(frozen=True, eq=False)
class ZTerm:
    """z's own variances in a model whose P would be `plain` without them.

    enough: what they need be for a variant that is beyond doubt, going by the model with no sparse term.
    """

    z: np.ndarray
    variances: np.ndarray
    enough: np.ndarray
    kinship_weights: np.ndarray
    plain: Precision

    @lazy
    def _projected(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the plain P z, and z' P z."""
        information = self.z.T @ (projected := self.plain.times(self.z))
        return projected, (information + information.T) / 2

    def without_own_part(
        self, variants: np.ndarray, response: np.ndarray, effects: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """Return the changes in x' P y, x' P x and y' P y if z has only the variance that each variant needs.

        A major locus and its neighbours are themselves a cause of z's variances, and would pay for them twice.
        """
        (projected, information), changes = self._projected, np.empty((3, len(variants)))
        along, identity = response @ projected, np.eye(len(self.variances))

        def absorbed(variances: np.ndarray) -> np.ndarray:
            return np.linalg.solve(identity + variances[:, None] * information, np.diag(variances))

        before, most = absorbed(self.variances), np.minimum(self.variances, self.enough)
        for place, (own, effect, scale) in enumerate(zip(variants @ projected, effects, scales, strict=True)):
            needed = fit_z_variances(information, (along - effect * own) / np.sqrt(scale), self.kinship_weights)
            released = before - absorbed(np.minimum(needed, most))
            changes[:, place] = own @ released @ along, own @ released @ own, along @ released @ along
        return changes


def fit_z_variances(information: np.ndarray, scores: np.ndarray, kinship_weights: np.ndarray) -> np.ndarray:
    """Return prior variances for z's coefficients, given Z' P Z and Z' P y under a model without them.

    The components that the kinship spans share one variance, spread as it is, and the recent ones another. Each is
    fitted by maximum likelihood. It can be too little for a small group's component, so any component that still
    stands out then gets its own.
    """
    variances = np.zeros(len(scores))
    for shape in (kinship_weights, 1.0 * (kinship_weights == 0)):
        if shape.any():
            damping = np.linalg.inv(np.eye(len(scores)) + information * variances)
            variances += _shared_variance(damping @ information, damping @ scores, shape)
    for _ in range(len(scores)):
        damping = np.linalg.inv(np.eye(len(scores)) + information * variances)
        score, expected = damping @ scores, np.diag(damping @ information).clip(1e-9)
        worst = int(np.argmax(score**2 / expected))
        if score[worst] ** 2 < OUTLYING * expected[worst]:
            break
        variances[worst] += (score[worst] ** 2 - expected[worst]) / expected[worst] ** 2
    return variances


def _shared_variance(information: np.ndarray, scores: np.ndarray, shape: np.ndarray) -> np.ndarray:
    root = np.sqrt(shape)
    strengths, axes = np.linalg.eigh(information * np.outer(root, root))
    strengths, along = strengths.clip(0), axes.T @ (root * scores)
    levels = np.geomspace(1e-2, 1e7, 181)[:, None] / max(strengths[-1], 1e-12)
    gains = np.sum(levels * along**2 / (1 + levels * strengths) - np.log1p(levels * strengths), axis=1) / 2
    return shape * (levels[gains.argmax()] if gains.max() > LEAST_GAIN else 0)
