"""The results that an export reads, and the count of the rows that it leaves out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gwas_mcei.files.records import Record
from gwas_mcei.results.files import scan_results
from gwas_mcei.results.folder import check_every_row, describe_results, effect_caveat, find_results

TESTED = (pl.col("status") == "ok") & pl.all_horizontal(
    pl.col("beta", "standard_error", "effect_allele_frequency", "p_value").is_finite()
)


@dataclass(frozen=True)
class ExportSource:
    """A result file and, unless it stands alone, its scan's record and its trait."""

    path: Path
    run: Record
    trait: str | None

    @classmethod
    def find(cls, results: str | Path, trait: str | None) -> "ExportSource":
        path = find_results(Path(results), trait)
        run, trait = describe_results(path)
        check_every_row(path, run, "an export")
        return cls(path, run, trait)

    @property
    def caveat(self) -> str | None:
        """A file that has been parted from its run.json shows only one coding, by its columns."""
        is_genotypic = "dominance_beta" in scan_results(self.path).collect_schema()
        return effect_caveat({"options": {"coding": "genotypic"}} if is_genotypic else self.run)


def keep_counting(chunk: pl.DataFrame, rules: Mapping[str, pl.Expr], counts: Counter[str]) -> pl.DataFrame:
    """Return the rows that meet every rule. They are counted as `written`, and the rest under the first they fail."""
    for reason, rule in rules.items():
        before, chunk = len(chunk), chunk.filter(rule)
        if len(chunk) < before:
            counts[reason] += before - len(chunk)
    counts["written"] += len(chunk)
    return chunk


def left_out(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if reason != "written") or "none"
