"""The score test of a block of variants: U = x' P y, I = x' P x, beta = U / I."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr

from gwas_mcei.association import binary
from gwas_mcei.association.decoder_variance import CellDecoder
from gwas_mcei.association.moments import Moments
from gwas_mcei.association.tails import ResidualLaw, normal_deviate, t_log_p
from gwas_mcei.genotypes.packing import to_dense
from gwas_mcei.genotypes.products import spans
from gwas_mcei.outcome.null import ExactProjection, GroupNull, NullModel
from gwas_mcei.results.files import STATUSES, Statistics

# The columns of a trait's operand. Squared counts are summed against the first two; the basis comes last.
USED, WEIGHT, COPIES, CASES, RESIDUAL, BASIS = range(6)
COLLINEAR = 1e-5
DENSE_TILE = 1 << 22


@dataclass(frozen=True)
class Thresholds:
    """What a variant needs, among a trait's samples, to be tested."""

    mac: float
    maf: float
    geno: float
    info: float


@dataclass(frozen=True, eq=False)
class Risks:
    """What a binary trait's saddlepoint and Firth steps need, over the trait's samples."""

    risk: np.ndarray
    bins: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, log_odds: np.ndarray, basis: np.ndarray) -> "Risks":
        return cls(expit(log_odds.clip(-25, 25)), binary.risk_bins(log_odds), basis.T.astype(np.float32))


@dataclass(frozen=True, eq=False)
class TraitTest:
    """One trait's test for one group of variants. It is small, and travels to wherever the blocks are."""

    samples: np.ndarray
    n_in_file: int
    n_carriers: int
    unit: float
    ratio: float
    total: float
    freedom: int
    scale: float
    factor: np.ndarray
    exact: ExactProjection | None
    risks: Risks | None
    law: ResidualLaw | None
    decoder: CellDecoder | None
    cell_sums: np.ndarray | None


def prepare_test(
    null: NullModel,
    group: GroupNull,
    samples: np.ndarray,
    copies: np.ndarray,
    *,
    decoder: CellDecoder | None,
    robust: bool,
) -> tuple[TraitTest, np.ndarray]:
    """Return the test and its operand. `samples` places the trait's samples among the file's, as `copies` has them."""
    n_in_file, copies = len(copies), copies[samples]
    design, weights = null.design, group.approximate.weights
    cases = design.cases if design.binary else np.zeros(design.n)
    columns = [np.ones(design.n), weights, copies == 2, cases, group.residual, group.approximate.weighted_basis]
    # One copy coded 0 or 2 varies twice as much as two copies do.
    spread = np.where(copies, 2 / np.maximum(copies, 1), 0)
    test = TraitTest(
        samples,
        n_in_file,
        int(np.count_nonzero(copies)),
        design.unit / null.kept_effect,
        null.ratio,
        group.total,
        group.freedom,
        group.scale,
        group.approximate.factor,
        group.exact,
        Risks.of(design.log_odds, group.basis) if design.binary else None,
        ResidualLaw.of(group.residual / np.sqrt(weights)) if robust and not design.binary else None,
        decoder,
        decoder.cell_sums(group.residual, weights, spread) if decoder else None,
    )
    operand = np.zeros((n_in_file, BASIS + group.basis.shape[1]))
    operand[samples] = np.column_stack(columns)
    return test, operand


def score_block(
    test: TraitTest,
    block: np.ndarray,
    moments: Moments,
    totals: np.ndarray,
    thresholds: Thresholds,
    *,
    diploid: np.ndarray,
    with_info: bool,
) -> Statistics:
    """Test a block. `totals` are the operand's column sums. A missing call takes the mean of the trait's samples."""
    counts, missing = moments.counts, moments.missing
    n = np.rint(totals[USED] - missing[:, USED])
    mean = counts[:, USED] / n
    sums = counts + mean[:, None] * (missing - totals)
    squares = moments.squares - 2 * mean[:, None] * counts[:, :2] + mean[:, None] ** 2 * (totals - missing)[:, :2]
    alleles = np.where(diploid, 2 * n, n + np.rint(totals[COPIES] - missing[:, COPIES]))
    frequency = np.where(diploid, 2 * counts[:, USED], counts[:, USED] + counts[:, COPIES]) / (2 * alleles)
    minor = np.minimum(frequency, 1 - frequency)
    info = squares[:, USED] / ((3 * n - alleles) * mean * (2 - mean) / 2)
    information = test.ratio * (squares[:, WEIGHT] - np.sum((sums[:, BASIS:] @ test.factor) ** 2, axis=1))
    reasons = {
        "no_calls": n == 0,
        "monomorphic": squares[:, USED] < 1e-6,
        "low_call_rate": test.n_carriers - n > thresholds.geno * test.n_carriers + 1e-9,
        "low_mac": minor * alleles < thresholds.mac - 1e-6,
        "low_maf": minor < thresholds.maf - 1e-9,
        "low_info": (info < thresholds.info) & with_info,
        "collinear": information < COLLINEAR * squares[:, WEIGHT],
    }
    status = np.select(list(reasons.values()), [STATUSES.index(name) for name in reasons]).astype(np.uint8)
    rows = np.flatnonzero(status == 0)
    results = np.full((3, len(block)), np.nan)
    twos = (moments.squares[rows, USED] - counts[rows, USED]).clip(0) / 2
    ones = (counts[rows, USED] - 2 * twos).clip(0)
    classes = np.column_stack([(n[rows] - ones - twos).clip(0), ones, twos])
    results[:, rows] = _test(test, block, rows, mean[rows], sums[rows], information[rows], classes)
    failed = (status == 0) & ~np.isfinite(results).all(axis=0)
    status[failed], results[:, failed] = STATUSES.index("failed"), np.nan
    extra = {"info": info.astype(np.float32)} if with_info else {}
    if test.risks is not None:
        cases = np.rint(totals[CASES] - missing[:, CASES])
        extra |= {"n_cases": cases.astype(np.int32), "n_controls": (n - cases).astype(np.int32)}
    return Statistics(
        results[0], results[1], frequency, results[2] / -np.log(10) + 0.0, n.astype(np.int32), status, extra
    )


def _test(
    test: TraitTest,
    block: np.ndarray,
    rows: np.ndarray,
    mean: np.ndarray,
    sums: np.ndarray,
    information: np.ndarray,
    classes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the effect, its standard error and the log p-value of the given rows."""
    if test.exact is not None:
        for some in spans(len(rows), DENSE_TILE // test.n_in_file + 1):
            information[some] = test.exact.quadratic(_centred(test, block[rows[some]], mean[some]))
    score = sums[:, RESIDUAL]
    effect, variance = test.unit * score / information, test.scale * information
    if test.risks is not None:
        return _binary_test(
            test,
            test.risks,
            block,
            rows,
            mean,
            sums,
            effect,
            score / np.sqrt(variance),
            test.unit * np.sqrt(variance) / information,
        )
    if test.decoder is not None and test.cell_sums is not None:
        variance = variance * test.decoder.factor(sums[:, BASIS:], mean, test.cell_sums)
    z = score / np.sqrt(variance)
    tempered = z if test.law is None else test.law.tempered(z, classes, mean)
    # With the variant in the model the residual variance falls, which makes the statistic Student's t.
    explained = score**2 / (information * test.total)
    left, tempered_left = (
        (1 - share).clip(1e-12) * test.freedom / (test.freedom - 1)
        for share in (explained, explained * np.where(z == tempered, 1, tempered / z) ** 2)
    )
    error = test.unit * np.sqrt(variance * left) / information
    return effect, error, t_log_p(tempered / np.sqrt(tempered_left), test.freedom - 1)


def _binary_test(
    test: TraitTest,
    risks: Risks,
    block: np.ndarray,
    rows: np.ndarray,
    mean: np.ndarray,
    sums: np.ndarray,
    effect: np.ndarray,
    z: np.ndarray,
    error: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    log_p, strong = np.log(2) + log_ndtr(-np.abs(z)), np.flatnonzero(np.abs(z) > binary.LEAST_Z)
    for some in (strong[span] for span in spans(len(strong), DENSE_TILE // (16 * test.n_in_file) + 1)):
        adjusted = _centred(test, block[rows[some]], mean[some])
        adjusted -= (sums[some, BASIS:] @ test.factor @ test.factor.T).astype(np.float32) @ risks.basis
        log_p[some], effect[some] = binary.refine_variants(adjusted, risks.risk, risks.bins, z[some], effect[some])
    error[strong] = np.abs(effect[strong]) / normal_deviate(log_p[strong]).clip(0.5)
    return effect, error, log_p


def _centred(test: TraitTest, block: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return (variants, the trait's samples) float32 genotypes less their mean, and 0 where missing."""
    values = to_dense(block, test.n_in_file).take(test.samples, axis=1)
    values -= mean[:, None].astype(np.float32)
    values[np.isnan(values)] = 0
    return values
