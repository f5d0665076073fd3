"""What the families with a link function share."""

from abc import abstractmethod

import numpy as np

from gwas_mcei.outcome.families.base import Family, Regression
from gwas_mcei.outcome.reml import Spectrum

# The prior precision of a covariate's effect per standard deviation: next to none, but enough for separation.
LEAST_PRECISION = 1e-4
# The sparse term's is higher, so that one decisive locus leaves the other chromosomes something to be tested on.
OFFSET_PRECISION = 1.0
LEAST_WEIGHT = 1e-7


class Generalised(Family):
    linear = False

    @abstractmethod
    def mode(
        self, values: np.ndarray, basis: np.ndarray, precision: np.ndarray, offset: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """Return the coefficients' posterior mode and the log posterior there, given their prior precisions."""

    def regress(
        self,
        values: np.ndarray,
        basis: np.ndarray,
        offset: np.ndarray,
        prior_variances: np.ndarray,
        start: np.ndarray | None = None,
    ) -> Regression:
        precision = (1 / prior_variances.clip(1e-12)).clip(LEAST_PRECISION)
        coefficients, objective = self.mode(values, basis, precision, offset, start)
        return Regression(offset + basis @ coefficients, coefficients, objective)

    def offset_slope(self, values: np.ndarray, basis: np.ndarray, prediction: np.ndarray) -> float:
        precision = np.append(np.full(basis.shape[1], 0.1), OFFSET_PRECISION)
        columns = np.column_stack([basis, prediction / prediction.std()])
        coefficients, _ = self.mode(values, columns, precision, np.zeros(len(basis)), None)
        return float(max(coefficients[-1], 0) / prediction.std())


def variance_by_moments(spectrum: Spectrum) -> tuple[float, float]:
    """Return the kinship's variance and its error, from the covariance between samples, as Haseman and Elston do.

    The mixed model's own variance is too small for this, as quasi-likelihood's always is for one event a sample.
    """
    weights, first = spectrum.weights, spectrum.trace.moment(1)
    between = max(spectrum.trace.moment(2) - weights @ weights * (first / weights.sum()) ** 2, 1e-12)
    return (spectrum.squares.moment(1) - first) / between, float(np.sqrt(2 / between))
