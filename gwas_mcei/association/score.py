"""The score test of a block of variants: U = x' P y, I = x' P x, beta = U / I."""

from dataclasses import dataclass, replace

import numpy as np

from gwas_mcei.association.base import SolvedTrait
from gwas_mcei.association.moments import COPIES, N_FIXED, RESIDUAL, SQUARED_RESIDUAL, USED, WEIGHT, Moments
from gwas_mcei.association.statistics import STATUSES, untested_rows
from gwas_mcei.genotypes.packing import take_samples, to_dense
from gwas_mcei.lazy import lazy
from gwas_mcei.outcome.evidence import beyond_chance
from gwas_mcei.outcome.families.base import Family
from gwas_mcei.outcome.scores import GroupNull, Scores, Tails, Variants
from gwas_mcei.outcome.tails import normal_deviate

COLLINEAR, ROUGH_SHARE = 1e-4, 0.75
# With more calls than this share, those samples' variance cannot be much above the whole trait's.
PARTLY_CALLED, LEAST_CALLED_FACTOR = 0.95, 0.05


@dataclass(frozen=True)
class Thresholds:
    """What a variant needs, among a trait's samples, to be tested."""

    mac: float
    maf: float
    geno: float
    info: float


@dataclass(frozen=True, eq=False)
class TraitTest:
    """One trait's test for one group of variants. It travels to wherever the blocks are.

    samples: the number of each of the trait's samples in the file. n_carriers: those with the chromosome.
    weight, squared_residual: those columns' sums over all of the trait's samples.
    scatter: the variance of the squared residuals about what the weights predict, over their squared mean.
    """

    family: Family
    null: GroupNull
    tails: Tails
    tallies: list[str]
    row_type: np.dtype
    unit: float
    samples: np.ndarray
    n_in_file: int
    n_carriers: int
    most_copies: int
    weight: float
    squared_residual: float
    scatter: float


def prepare_test(trait: SolvedTrait, row_type: np.dtype, n_in_file: int) -> tuple[TraitTest, np.ndarray, np.ndarray]:
    """Return the test, and the fixed columns and the solver's own that a variant is to be summed against."""
    null, samples, copies = trait.null, trait.samples, trait.copies
    tallies = trait.family.tallies(null.values)
    (weights, own), squares = null.precision.operand(), null.residual**2
    fixed = np.column_stack([np.ones(len(samples)), weights, squares, null.residual, copies, *tallies.values()])
    test = TraitTest(
        trait.family,
        null,
        trait.family.tails(null),
        list(tallies),
        row_type,
        trait.unit,
        samples,
        n_in_file,
        int(np.count_nonzero(copies)),
        max(int(copies.max()), 1),
        weights.sum(),
        squares.sum(),
        float(np.var(squares / squares.mean() - weights / weights.mean())),
    )
    return test, fixed, own


@dataclass(frozen=True, eq=False)
class Estimates:
    """The `rows` of a block that could be tested, with their scores and results in the model's own unit."""

    moments: Moments
    rows: np.ndarray
    scores: Scores
    effect: np.ndarray
    error: np.ndarray
    log_p: np.ndarray

    @lazy
    def deviate(self) -> np.ndarray:
        return normal_deviate(self.log_p)

    @lazy
    def normal_error(self) -> np.ndarray:
        """Return the errors that give the p-values by the normal distribution."""
        return np.where(self.deviate > 1e-3, np.abs(self.effect) / self.deviate, self.error)


def filtered_rows(
    test: TraitTest, units: np.ndarray, moments: Moments, thresholds: Thresholds, diploid: np.ndarray
) -> np.ndarray:
    """Return a block's rows with their counts, and the status ok where they are to be tested."""
    called, mean, sums, _, squares = moments
    n = np.rint(called[:, USED])
    alleles = np.where(diploid, 2 * n, np.rint(called[:, COPIES]))
    frequency = np.where(diploid, mean, (mean + sums[:, COPIES] / alleles)) / 2
    minor, most = np.minimum(frequency, 1 - frequency), np.where(diploid, 2, test.most_copies)
    # Hard calls vary as the sum of 1 / copies, where each sample has one copy or the most.
    info = squares[:, USED] / (((most + 1) * n - alleles) / most * mean * (2 - mean))
    with_info = "info" in (test.row_type.names or ())
    reasons = {
        "no_calls": n == 0,
        "monomorphic": squares[:, USED] < 1e-6,
        "low_call_rate": test.n_carriers - n > thresholds.geno * test.n_carriers + 1e-9,
        "low_mac": minor * alleles < thresholds.mac - 1e-3,
        "low_maf": minor < thresholds.maf - 1e-7,
        "low_info": (info < thresholds.info) & with_info,
    }
    table, status = untested_rows(units, test.row_type), np.zeros(len(n), np.uint8)
    for name, applies in reversed(reasons.items()):
        np.putmask(status, applies, STATUSES.index(name))
    table["status"], table["effect_allele_frequency"], table["n"] = status, frequency, n
    for column, name in enumerate(test.tallies, N_FIXED):
        table[name] = np.rint(called[:, column])
    if with_info:
        table["info"] = info
    return table


def estimate(
    test: TraitTest,
    table: np.ndarray,
    block: np.ndarray,
    moments: Moments,
    shared: dict,
    factors: np.ndarray | None = None,
) -> Estimates:
    """Test the rows whose status is ok, and fill them in. A missing call takes the mean of the trait's samples.

    All traits get one `shared`. factors: (2, variants) on the information, and on the score's variance beyond that.
    """
    (called, mean, sums, own, squares), status = moments, table["status"]
    rows = np.flatnonzero(status == 0)
    variants = replace(centred(test, block, rows, mean), shared=shared, key=status.tobytes())
    information = test.null.precision.information(
        squares[rows, WEIGHT],
        refined(test, own.take(rows, axis=0), squares[rows, WEIGHT], variants),
        sums[rows, RESIDUAL],
        variants,
    )
    distinct = information > COLLINEAR * squares[rows, WEIGHT]
    status[rows[~distinct]] = STATUSES.index("collinear")
    rows, information = rows[distinct], information[distinct]
    n, score, wider = np.rint(called[rows, USED]), sums[rows, RESIDUAL], 1.0
    if factors is not None:
        information, wider = information * factors[0, rows], factors[1, rows]
    copies = n * mean[rows]
    twos = (squares[rows, USED] + copies * (mean[rows] - 1)).clip(0) / 2
    ones = (copies - 2 * twos).clip(0)
    scores = Scores(
        score,
        information,
        wider * _called_factor(test, called[rows, :N_FIXED], score**2 / (information * test.null.total)),
        wider * squares[rows, SQUARED_RESIDUAL] / squares[rows, WEIGHT] * (test.weight / test.squared_residual),
        np.column_stack([(n - ones - twos).clip(0), ones, twos]),
        mean[rows],
        centred(test, block, rows, mean),
    )
    results = np.array(test.tails.test(scores))
    if not (ok := np.isfinite(results).all(axis=0)).all():
        status[rows[~ok]], rows, results = STATUSES.index("failed"), rows[ok], results[:, ok]
        kept = {name: value[ok] for name, value in vars(scores).items() if name != "variants"}
        scores = Scores(**kept, variants=centred(test, block, rows, mean))
    table["beta"][rows], table["standard_error"][rows] = test.unit * results[:2]
    table["neg_log_10_p_value"][rows] = results[2] / -np.log(10) + 0.0
    return Estimates(moments, rows, scores, *results)


def refined(test: TraitTest, own: np.ndarray, squares: np.ndarray, variants: Variants) -> np.ndarray:
    """Sum again where the solver's columns explain so much of a variant that their rounding would show."""
    if test.null.precision.is_approximate:
        for rows, values, _ in variants.tiles(np.flatnonzero(np.einsum("vq,vq->v", own, own) > ROUGH_SHARE * squares)):
            own[rows] = values @ test.null.precision.operand()[1]
    return own


def _called_factor(test: TraitTest, called: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """Return the variance of the residuals among the samples with calls, less the variant's own, over the model's."""
    n, whole = np.rint(called[:, USED]), len(test.samples)
    if not (is_partly := n < PARTLY_CALLED * whole).any():
        return np.ones(len(n))
    observed = (called[:, SQUARED_RESIDUAL] - called[:, RESIDUAL] ** 2 / n) / test.squared_residual
    factor = (observed - explained) / (called[:, WEIGHT] / test.weight * (1 - explained).clip(1e-12))
    chance = max(test.scatter, 2) * (1 / n - 1 / whole)
    return np.where(is_partly, beyond_chance(factor, chance).clip(LEAST_CALLED_FACTOR), 1)


def centred(test: TraitTest, block: np.ndarray, rows: np.ndarray, mean: np.ndarray) -> Variants:
    """Return some rows of a block less their means, over a trait's samples."""

    def decode(some: np.ndarray) -> np.ndarray:
        own = to_dense(take_samples(block[rows[some]], test.samples), len(test.samples))
        return own - mean[rows[some], None].astype(np.float32)

    return Variants(len(rows), len(test.samples), decode)
