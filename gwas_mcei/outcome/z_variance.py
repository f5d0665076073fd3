"""How much of a trait's variance each component of z carries, beyond what the kinship already gives it."""

import numpy as np

# A component gets a variance of its own when its squared score is this many times what the shared one explains.
OUTLYING = 7.0
LEAST_GAIN = 0.5


def fit_z_variances(information: np.ndarray, scores: np.ndarray, kinship_weights: np.ndarray) -> np.ndarray:
    """Return prior variances for z's coefficients, given Z' P Z and Z' P y under a model without them.

    One variance, spread over the components as the kinship is, is fitted by maximum likelihood. It can be too
    little for a small group's component, so any component that still stands out then gets its own.
    """
    if not len(scores):
        return np.empty(0)
    root = np.sqrt(kinship_weights)
    strengths, axes = np.linalg.eigh(information * np.outer(root, root))
    strengths, along = strengths.clip(0), axes.T @ (root * scores)
    levels = np.geomspace(1e-2, 1e7, 181)[:, None] / max(strengths[-1], 1e-12)
    gains = np.sum(levels * along**2 / (1 + levels * strengths) - np.log1p(levels * strengths), axis=1) / 2
    variances = kinship_weights * (levels[gains.argmax()] if gains.max() > LEAST_GAIN else 0)
    for _ in range(len(scores)):
        damping = np.linalg.inv(np.eye(len(scores)) + information * variances)
        score, expected = damping @ scores, np.diag(damping @ information).clip(1e-9)
        worst = int(np.argmax(score**2 / expected))
        if score[worst] ** 2 < OUTLYING * expected[worst]:
            break
        variances[worst] += (score[worst] ** 2 - expected[worst]) / expected[worst] ** 2
    return variances
