"""Repeated records as traits with one value a sample: its mean, and its slopes on an exposure that varies.

Each is a weighted sum of the sample's records. The same sums of the records' covariates become its covariates, which
fits those on the records whatever their coefficients are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.design import LEAST_SPARE_SAMPLES, Design, Recipe, RecordNoise, prepare_design
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.outcome.families.quantitative import rank_normal
from gwas_mcei.outcome.faults import UnfitTraitError
from gwas_mcei.tables.covariates import Covariates, covariate_basis
from gwas_mcei.tables.traits import Trait

# An interaction is tested between samples, or within them, if that holds this share of the information about it.
LEAST_SHARE = 0.1
DIGITS = 9


def prepare_designs(trait: Trait, covariates: Covariates, recipe: Recipe) -> tuple[Design, dict[int, Design]]:
    """Set up a trait, and any slopes by the number of their exposure's column."""
    if trait.records is None:
        return prepare_design(trait, covariates, recipe), {}

    def prepared(summary: _Summary) -> Design:
        own = replace(trait, values=summary.values, records=None)
        design = prepare_design(own, summary.covariates, recipe._replace(inverse_normal=False), summary.noise)
        # A trial that every sample is in has a constant mean, and is not therefore left out.
        return replace(design, dropped_covariates=dropped)

    used = trait.present & covariates.complete
    if used.sum() <= LEAST_SPARE_SAMPLES:
        raise UnfitTraitError(f"only {used.sum()} records have it and every covariate")
    # An exposure that the trials imply is still tested.
    exposure_names = [covariates.names[column] for column in covariates.exposure]
    dropped = [name for name in covariate_basis(covariates, used)[1] if name not in exposure_names]
    values, is_linear = trait.values[used], FAMILIES[trait.kind].linear
    records = _Records.of(trait.records.owners[used], trait.records.n_samples, covariates, used)
    if not is_linear:
        return prepared(_Summary(records.shared(values), records.covariate_means, None)), {}
    values = rank_normal(values) if recipe.inverse_normal else values - values.mean()
    variance = records.noise_variance(values)
    mean = _Summary.of(records.means(values), records.covariate_means, variance / records.counts.clip(1))
    slopes = records.slopes(values, variance)
    exposure = mean.covariates.values[mean.present][:, covariates.exposure]
    centre = np.average(exposure, axis=0, weights=mean.precisions)
    between = mean.precisions @ ((exposure - centre) ** 2).sum(axis=1)
    within = sum(each.precisions.sum() for each in slopes.values())
    if between < LEAST_SHARE * (between + within):
        design = prepared(replace(mean, covariates=replace(mean.covariates, exposure=[])))
        design = replace(design, exposure=np.tile(centre, (design.n, 1)))
    else:
        design = prepared(mean)
    if variance and mean.noise:
        design = replace(design, repeatability=mean.noise.lasting / (mean.noise.lasting + variance))
    wanted = slopes if within > LEAST_SHARE * (between + within) else {}
    return design, {column: prepared(each) for column, each in wanted.items()}


@dataclass(frozen=True, eq=False)
class _Summary:
    """A value for each sample, or NaN; its covariates; and the noise of those that have one."""

    values: np.ndarray
    covariates: Covariates
    noise: RecordNoise | None

    @classmethod
    def of(cls, values: np.ndarray, covariates: Covariates, variances: np.ndarray) -> "_Summary":
        """What the covariates leave, beyond the records' `variances`, is the samples' own variance."""
        present = ~np.isnan(values)
        basis, own = covariate_basis(covariates, present)[0], values[present]
        total = np.sum((own - basis @ (own @ basis)) ** 2) / max(len(own) - basis.shape[1], 1)
        lasting = max(total - variances[present].mean(), 1e-3 * total, 1e-300)
        return cls(values, covariates, RecordNoise(variances[present], lasting))

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def precisions(self) -> np.ndarray:
        assert self.noise
        return 1 / (self.noise.lasting + self.noise.variances)


@dataclass(frozen=True, eq=False)
class _Records:
    """A trait's complete records. `summing` adds up each sample's."""

    owners: np.ndarray
    summing: sparse.csr_array
    counts: np.ndarray
    covariates: Covariates

    @classmethod
    def of(cls, owners: np.ndarray, n_samples: int, covariates: Covariates, used: np.ndarray) -> "_Records":
        summing = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (n_samples, len(owners)))
        # Units are taken out of all but the exposure, so that rounding can be told from variation.
        values = covariates.values[used]
        others = np.setdiff1d(np.arange(values.shape[1] - covariates.n_variants), covariates.exposure)
        values[:, others] = (values[:, others] - values[0, others]) / np.ptp(values[:, others], axis=0).clip(1e-300)
        return cls(owners, summing, np.bincount(owners, minlength=n_samples), replace(covariates, values=values))

    def means(self, values: np.ndarray) -> np.ndarray:
        return ((self.summing @ values).T / np.where(self.counts, self.counts, np.nan)).T

    @lazy
    def covariate_means(self) -> Covariates:
        return replace(self.covariates, values=_rounded(self.means(self.covariates.values)))

    def shared(self, values: np.ndarray) -> np.ndarray:
        """Return the value that all of a sample's records have."""
        own = np.full((len(self.counts), *values.shape[1:]), np.nan)
        own[self.owners] = values
        if (own[self.owners] != values).any():
            raise UnfitTraitError(
                "it differs among a sample's records, as only a quantitative trait may; give --trait-type quantitative "
                "to test a binary one as a share of the records"
            )
        return own

    def _deviations(self, values: np.ndarray) -> np.ndarray:
        deviations = values - self.means(values)[self.owners]
        return deviations * (np.abs(deviations) > 1e-12 * np.abs(values).max(axis=0))

    @lazy
    def _varying(self) -> np.ndarray:
        """Return the deviations of the covariates that are not variants."""
        return self._deviations(self.covariates.values[:, : len(self.covariates.names) - self.covariates.n_variants])

    def noise_variance(self, values: np.ndarray) -> float:
        """Return the variance among a sample's records that the covariates leave, or 0 if nothing tells it."""
        columns, rest = self._varying, self._deviations(values)
        columns = columns[:, columns.any(axis=0)]
        effects, _, rank, _ = np.linalg.lstsq(columns / np.abs(columns).max(axis=0), rest, rcond=1e-7)
        freedom = len(values) - np.count_nonzero(self.counts) - rank
        rest = rest - columns / np.abs(columns).max(axis=0) @ effects
        return float(rest @ rest / freedom) if freedom > 0 else 0.0

    def slopes(self, values: np.ndarray, variance: float) -> dict[int, _Summary]:
        """Regress each sample's records on the exposure, for the columns that enough samples' records can tell."""
        varying, means, found = self._varying, self.covariate_means, {}
        exposure, size = varying[:, self.covariates.exposure], len(self.covariates.exposure)
        if not exposure.any():
            return {}
        grams = (self.summing @ (exposure[:, :, None] * exposure[:, None]).reshape(-1, size**2)).reshape(-1, size, size)
        inverses = np.linalg.pinv(grams, 1e-9, hermitian=True)
        others = np.delete(varying, self.covariates.exposure, axis=1)
        others = others[:, others.any(axis=0)]
        for column in range(size):
            told = np.abs(np.einsum("sk,sk->s", inverses[:, column], grams[:, column]) - 1) < 1e-6
            weights = np.einsum("rk,rk->r", inverses[self.owners, column], exposure)
            own = _rounded(self.summing @ (weights[:, None] * others), np.abs(weights).max())
            columns = Covariates(("",) * own.shape[1] + means.names, np.hstack([own, means.values]), means.n_variants)
            if told.any() and told.sum() > 2 * (covariate_basis(columns, told)[0].shape[1] + LEAST_SPARE_SAMPLES):
                slope = np.where(told, self.summing @ (weights * values), np.nan)
                found[column] = _Summary.of(slope, columns, variance * inverses[:, column, column])
        return found


def _rounded(values: np.ndarray, size: float | None = None) -> np.ndarray:
    """Make equal the sums that differ only by the order of their terms."""
    sizes = np.nan_to_num(np.abs(values)).max(axis=0, initial=1e-200) if size is None else size
    unit = 2.0 ** np.ceil(np.log2(sizes) - 3.33 * DIGITS)
    return np.rint(values / unit) * unit
