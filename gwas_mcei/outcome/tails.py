"""Tail probabilities in logs: Student's t, the normal, and sums of residuals that are far from normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, chdtrc, gammaln, log_ndtr, ndtri_exp, stdtr

from gwas_mcei.outcome.saddlepoint import two_sided_log_p

RESIDUAL_BINS = 96
LEAST_LOG_CHANGE = 0.1
# Jarque and Bera's statistic for p = 0.001.
ABNORMAL = 13.8


def t_log_p(t: np.ndarray, freedom: int) -> np.ndarray:
    """Return the two-sided log p-value, without underflow."""
    # Hill's (1970) normal deviate is right to twelve figures here, and much quicker than the incomplete beta function.
    half = freedom - 0.5
    y, b = half * np.log1p(t**2 / freedom), 48 * half**2
    z = (((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b) + y + 3) / b + 1) * np.sqrt(y)
    log_p, beyond = np.log(2) + log_ndtr(-z), (freedom < 100) | ~(t**2 < freedom / 8)
    if beyond.any():
        log_p[beyond] = _beta_log_p(t[beyond], freedom)
    return log_p


def _beta_log_p(t: np.ndarray, freedom: int) -> np.ndarray:
    log_p = np.log(np.maximum(2 * stdtr(freedom, -np.abs(t)), 1e-300))
    far, half = log_p < -650, freedom / 2
    # The leading term of the incomplete beta function's continued fraction.
    x = freedom / (freedom + t[far] ** 2)
    leading = half * np.log(x) + np.log1p(-x) / 2 - np.log(half) - betaln(half, 0.5)
    log_p[far] = leading - np.log1p(-x * (half + 0.5) / (half + 1))
    return log_p


def chi_square_log_p(chi_square: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return the log of the upper tail, without underflow."""
    log_p, far = np.log(chdtrc(freedom, chi_square.clip(0, 1200))), chi_square > 1200
    half, shape = chi_square[far] / 2, freedom[far] / 2
    log_p[far] = (shape - 1) * np.log(half) - half - gammaln(shape) - np.log1p((1 - shape) / half)
    return log_p


def normal_deviate(log_p: np.ndarray) -> np.ndarray:
    """Return the size of the normal deviate with this two-sided log p-value."""
    return np.abs(ndtri_exp(log_p - np.log(2)))


@dataclass(frozen=True, eq=False)
class ResidualLaw:
    """The distribution of a trait's standardised residuals, as a histogram with fine bins near 0."""

    values: np.ndarray
    chances: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray) -> "ResidualLaw | None":
        """Return the law, unless its skew and its heavy tails are both within chance of a normal one's."""
        standard = (residuals - residuals.mean()) / residuals.std()
        squares = standard**2
        skew, heaviness = squares @ standard / len(standard), max(squares @ squares / len(standard) - 3, 0)
        if not len(standard) * (skew**2 / 6 + heaviness**2 / 24) > ABNORMAL:
            return None
        place = np.arcsinh(standard)
        bins = ((place - place.min()) * (RESIDUAL_BINS / np.ptp(place))).astype(int)
        counts = np.bincount(bins)
        return cls(np.bincount(bins, standard)[counts > 0] / counts[counts > 0], counts[counts > 0] / len(bins))

    def tempered(self, z: np.ndarray, counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return normal deviates no more extreme than z is among sums of residuals drawn at random.

        A variant with few carriers sums few residuals, so one outlier can pass for an association.
        `counts` is (variants, 3): the samples with 0, 1 and 2 copies.
        """
        centred = np.arange(3) - mean[:, None]
        second, third, fourth = (np.sum(counts * centred**power, axis=1) for power in (2, 3, 4))
        skew = third / second**1.5 * (self.chances @ self.values**3) * z**3 / 6
        heaviness = fourth / second**2 * max(self.chances @ self.values**4 - 3, 0) * z**4 / 24
        values, chances = np.tile(self.values, (3, 1)), np.tile(self.chances, (3, 1))
        result = z.copy()
        # Edgeworth's terms tell cheaply where the tail differs from the normal one.
        for row in np.flatnonzero(np.logaddexp(skew, -skew) - np.log(2) + heaviness > LEAST_LOG_CHANGE):
            log_p = np.array(two_sided_log_p(z[row], counts[row], centred[row], values, chances, 0.0))
            result[row] = np.sign(z[row]) * np.fmin(abs(z[row]), normal_deviate(log_p))
        return result
