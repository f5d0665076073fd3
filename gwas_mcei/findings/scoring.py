"""Polygenic scores: one pass that sums weighted counts, in which a missing call takes the training samples' mean."""

from typing import NamedTuple

import numpy as np

from gwas_mcei.engine import products
from gwas_mcei.engine.decoding import count_calls
from gwas_mcei.engine.digits import Digits
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.genotypes.packing import is_packed
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES, Genotypes, Reader
from gwas_mcei.spans import spans

BLOCK_VARIANTS, N_DIGITS = 4096, 4
_COUNT, _IS_MISSING = np.array([[[2, 0, 1, 0]], [[0, 1, 0, 0]]], np.uint8)


class Scored(NamedTuple):
    """(samples, traits) scores, and for each variant its mean count here, which is NaN if it has no calls."""

    scores: np.ndarray
    means: np.ndarray


def score_samples(
    genotypes: Genotypes, rows: np.ndarray, means: np.ndarray, weights: np.ndarray, runtime: Runtime
) -> Scored:
    """Sum (count - mean) x weight over ascending rows, for (variants, traits) weights."""
    size = min(BLOCK_VARIANTS, DENSE_BLOCK_BYTES // (genotypes.n_samples * (8 if genotypes.has_dosages else 1)) + 1)
    blocks = [(rows[span], means[span], weights[span]) for span in spans(len(rows), size)]
    (scores,), seen = runtime.sum(_block_scores, blocks, (genotypes.reader, genotypes.n_samples), stage="scores")
    return Scored(scores, np.concatenate(seen))


def _block_scores(block: tuple[np.ndarray, ...], shared: tuple[Reader, int]) -> tuple[list[np.ndarray], np.ndarray]:
    (rows, means, weights), (reader, n_samples) = block, shared
    calls, weights = reader.read(rows), weights.astype(np.float64)
    if not is_packed(calls):
        centred = calls - means[:, None].astype(np.float32)
        centred[missing := np.isnan(centred)] = 0
        called = n_samples - missing.sum(axis=1)
        seen = means + centred.sum(axis=1) / np.where(called, called, np.nan)
        return [centred.T @ weights.astype(np.float32)], seen

    def summed(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        operand = Digits.of(columns, N_DIGITS)
        product = products.transposed_times(
            calls, np.repeat(values, len(rows), axis=0), operand.digits, slice(0, calls.shape[1])
        )
        return operand.join(product[:n_samples])

    two, absent, one, _ = count_calls(calls, n_samples).T
    scores = summed(_COUNT, weights) - means @ weights
    if absent.any():
        scores += summed(_IS_MISSING, means[:, None] * weights)
    return [scores], (2 * two + one) / np.where(absent < n_samples, n_samples - absent, np.nan)
