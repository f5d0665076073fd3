"""Significance thresholds: a p-value, or a rule that gives each trait its own."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record
from gwas_mcei.results.leads import SIGNIFICANT

ALPHA = 0.05
# A 95% interval reaches this many standard errors to each side.
MARGIN_95 = 1.959964
BONFERRONI, EFFECTIVE, FDR = RULES = ("bonferroni", "effective", "fdr")

Threshold: TypeAlias = float | str


def read_threshold(given: Threshold) -> Threshold:
    """Return a rule's name or a p-value, and refuse anything else."""
    if (rule := str(given).strip().lower()) in RULES:
        return rule
    try:
        if 0 < float(given) < 1:
            return float(given)
    except ValueError:
        pass
    raise InputError(f"--threshold must be a p-value between 0 and 1, or one of {', '.join(RULES)}, not {given}")


def scan_threshold(run: Record) -> Threshold:
    """Return the threshold that a scan was given."""
    return read_threshold(run["options"].get("threshold") or SIGNIFICANT)


def tested_count(record: Record) -> int:
    return record["status_counts"].get("ok", 0)


def effective_tests(run: Record, trait: str) -> int | None:
    """Return the number of independent tests that a trait's are worth, if its scan worked that out."""
    share = run.get("independent_share")
    return None if share is None else round(share * tested_count(run["traits"][trait]))


def joined_share(runs: Sequence[Record]) -> float | None:
    """Return the share of tests that are independent, over scans of different variants."""
    shares = [run.get("independent_share") for run in runs]
    sizes = [max(1, *map(tested_count, run["traits"].values())) for run in runs]
    return None if None in shares else round(float(np.dot(np.array(shares), sizes) / sum(sizes)), 3)


def effective_line(run: Record, trait: str) -> float | None:
    """Return the p-value that a trait with no true effect would reach in one scan of twenty, to two digits."""
    count = effective_tests(run, trait)
    return None if count is None else float(f"{ALPHA / max(count, 1):.2g}")


def fixed_line(threshold: Threshold, run: Record, trait: str) -> float | None:
    """Return a trait's p-value under a threshold, or None if that depends on its results."""
    if threshold == BONFERRONI:
        return ALPHA / max(tested_count(run["traits"][trait]), 1)
    if threshold == EFFECTIVE:
        if (line := effective_line(run, trait)) is None:
            raise InputError("this scan is older than --threshold effective; scan again, or give bonferroni")
        return line
    return None if threshold == FDR else float(threshold)


def fdr_line(neg_log_10_p: np.ndarray, count: int) -> float:
    """Return the p-value up to which Benjamini and Hochberg's procedure rejects, given the strongest of some tests."""
    count = max(count, 1)
    ascending = np.sort(10.0 ** -neg_log_10_p[neg_log_10_p >= -np.log10(ALPHA)].astype(float))
    passing = np.flatnonzero(ascending <= ALPHA * np.arange(1, len(ascending) + 1) / count)
    return float(ALPHA * (passing.max(initial=0) + 1) / count)
