"""Sets the results of several scans of one trait, by any tools, against the first."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import Product, publishing
from gwas_mcei.files.records import Record, load_record, save_record
from gwas_mcei.pages.rendering import number, write_page
from gwas_mcei.plots import associations as plots
from gwas_mcei.plots.figures import figure_style, save_figure
from gwas_mcei.plots.genome import genome_axis
from gwas_mcei.results.files import to_pandas, write_table
from gwas_mcei.results.folder import (
    check_every_row,
    check_rows,
    choose_trait,
    describe_results,
    effect_caveat,
    find_results,
)
from gwas_mcei.results.inflation import lambda_gc
from gwas_mcei.results.leads import SIGNIFICANT, check_threshold
from gwas_mcei.results.matching import match_variants
from gwas_mcei.results.peers import Associations, read_associations
from gwas_mcei.results.scan import Scan

log = logging.getLogger(__name__)

RECORD, PAGE = "comparison.json", "comparison.html"
COMPARISON = Product(RECORD, lambda out: load_record(out / RECORD).get("files", []), results="pairs.tsv")
_MAF_EDGES = (0, 0.01, 0.05, 0.2, 0.5)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Four tables, each also written as a TSV of its name; `str` gives a summary.

    files: a row for each result. pairs: a row for each result after the first, with counts, correlations and slopes.
    inflation: lambda GC of each pair's shared variants, by frequency. loci: which of a pair found each locus.
    """

    files: pd.DataFrame
    pairs: pd.DataFrame
    inflation: pd.DataFrame
    loci: pd.DataFrame

    def __str__(self) -> str:
        lines = [
            f"{file.name} ({file.format}): {file.tested:,} variants tested, lambda GC {file.lambda_gc:.3f}"
            for file in self.files.itertuples()
        ]
        for pair in self.pairs.itertuples():
            lines += [
                f"\n{pair.other} against {pair.reference}",
                f"  variants  {pair.matched:,} in both ({pair.flipped:,} flipped), {pair.reference_only:,} only in "
                f"{pair.reference}, {pair.other_only:,} only in {pair.other}",
                f"  effects   r {number(pair.beta_r, '.4f')}, slope {number(pair.beta_slope, '.3f')}",
                f"  -log10 p  r {number(pair.log_p_r, '.4f')}, slope {number(pair.log_p_slope, '.3f')}",
                f"  loci      {pair.loci_both} found by both, {pair.loci_reference_only} only by {pair.reference}, "
                f"{pair.loci_other_only} only by {pair.other}",
            ]
        return "\n".join(lines)


def compare(
    results: Sequence[str | Path | pd.DataFrame | Scan],
    out: str | Path | None = None,
    *,
    names: Sequence[str] | None = None,
    trait: str | None = None,
    threshold: float = SIGNIFICANT,
    window_kb: float = 1000,
    figure_format: str = "png",
) -> Comparison:
    """Compare result files, scan folders, scans or DataFrames with the first; write tables and a page to any `out`.

    `trait` picks a trait in scans. A locus joins variants with p below `threshold` within `window_kb`.
    """
    check_threshold(threshold)
    if isinstance(results, str | Path | pd.DataFrame | Scan) or len(results) < 2:
        raise InputError("compare needs at least two results")
    if names is not None and not len(names) == len(set(names)) == len(results):
        raise InputError(f"--names needs {len(results)} different names, one for each result")
    if not window_kb >= 0:
        raise InputError("--window-kb must not be negative")
    scans, paths, runs = zip(*(_read(item, trait) for item in results), strict=True)
    names = names or _default_names(paths, scans, runs)
    caveats = [f"In {name}, {text}." for name, text in zip(names, map(effect_caveat, runs), strict=True) if text]
    for caveat in caveats:
        log.warning("%s", caveat)
    line = -np.log10(threshold)
    files = pd.DataFrame(
        {
            "name": name,
            "file": str(path),
            "format": scan.format,
            "tested": len(scan.table),
            "untested": scan.untested,
            "lambda_gc": lambda_gc(scan.table["neg_log_10_p"].to_numpy()),
            "significant": (scan.table["neg_log_10_p"] > line).sum(),
        }
        for name, path, scan in zip(names, paths, scans, strict=True)
    )
    pairs, inflation, loci, shared = [], [], [], []
    for index in range(1, len(scans)):
        matched, counts = match_variants(scans[0].table, scans[index].table)
        if matched.is_empty():
            first, second = (_example(scans[place]) for place in (0, index))
            raise InputError(
                f"{paths[0]} and {paths[index]} have no variant in common, by position and alleles or by ID "
                f"(their first are {first} and {second}); check that they use one genome build"
            )
        pair = {"reference": names[0], "other": names[index]}
        found = _loci(matched, line, 1000 * window_kb)
        matched_hits = (matched["neg_log_10_p"] > line).sum() + (matched["other_neg_log_10_p"] > line).sum()
        counts["unmatched_significant"] = files["significant"][[0, index]].sum() - matched_hits
        for finder, column in (("both", "both"), ("reference", "reference_only"), ("other", "other_only")):
            counts[f"loci_{column}"] = int((found["found_by"] == finder).sum())
        pairs.append(pair | counts | _agreement(matched, "beta", "beta") | _agreement(matched, "neg_log_10_p", "log_p"))
        inflation += [pair | row for row in _inflation(matched)]
        loci.append(found.select(*(pl.lit(name).alias(role) for role, name in pair.items()), pl.all()))
        shared.append(matched)
    comparison = Comparison(files, pd.DataFrame(pairs), pd.DataFrame(inflation), to_pandas(pl.concat(loci)))
    if out is not None:
        with figure_style(figure_format), publishing(out, COMPARISON, inputs=paths) as draft:
            settings = {"threshold": threshold, "window_kb": window_kb, "warnings": caveats}
            _write(comparison, shared, draft, settings, figure_format)
        log.info("Wrote %s", Path(out, PAGE))
    return comparison


def _read(item: str | Path | pd.DataFrame | Scan, trait: str | None) -> tuple[Associations, Path, Record]:
    """Return a result, where it comes from, and the record of its scan if it has one."""
    if isinstance(item, pd.DataFrame):
        return read_associations(item), Path("DataFrame"), {}
    if isinstance(item, Scan):
        trait = choose_trait(item.run, trait, item)
        path = Path(item.folder or "", item.run["traits"][trait]["file"])
        check_every_row(path, item.run, "a comparison")
        return read_associations(item.results[trait]), path, item.run
    path = find_results(Path(item), trait)
    run, trait = describe_results(path)
    check_every_row(path, run, "a comparison")
    scan = read_associations(path)
    check_rows(path, len(scan.table) + scan.untested, run, trait)
    return scan, path, run


def _default_names(paths: Sequence[Path], scans: Sequence[Associations], runs: Sequence[Record]) -> list[str]:
    """Name results by method or tool; failing that by file, by folder, or by number."""
    options = [run.get("options", {}) for run in runs]
    codings = [" " + own["coding"] if effect_caveat({"options": own}) else "" for own in options]
    methods = [own.get("method", "") + coding for own, coding in zip(options, codings, strict=True)]
    tools = [method or scan.format for method, scan in zip(methods, scans, strict=True)]
    for names in (tools, [path.name for path in paths], [path.absolute().parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{tool} {place}" for place, tool in enumerate(tools, 1)]


def _example(scan: Associations) -> str:
    return "{snp} at {chromosome}:{position} {effect_allele}/{other_allele}".format(**scan.table.row(0, named=True))


def _agreement(matched: pl.DataFrame, column: str, name: str) -> dict[str, float]:
    """Return the correlation, and the least-squares slope of the other's statistic on the reference's."""
    values = matched.select(column, f"other_{column}").to_numpy()
    x, y = values[np.isfinite(values).all(1)].T
    if len(x) < 2 or not (x.std() and y.std()):
        return {f"{name}_r": np.nan, f"{name}_slope": np.nan}
    r = np.corrcoef(x, y)[0, 1]
    return {f"{name}_r": r, f"{name}_slope": r * y.std() / x.std()}


def _inflation(matched: pl.DataFrame) -> list[dict[str, object]]:
    frequency = matched["frequency"].to_numpy()
    maf = np.minimum(frequency, 1 - frequency).round(7)
    bins = {"all": np.ones(len(maf), bool)}
    bins |= {f"{low:.0%} to {high:.0%}": (maf > low) & (maf <= high) for low, high in pairwise(_MAF_EDGES)}
    return [
        {
            "maf": name,
            "variants": inside.sum(),
            "reference_lambda_gc": lambda_gc(matched["neg_log_10_p"].to_numpy()[inside]),
            "other_lambda_gc": lambda_gc(matched["other_neg_log_10_p"].to_numpy()[inside]),
        }
        for name, inside in bins.items()
        if inside.any()
    ]


def _loci(matched: pl.DataFrame, line: float, window: float) -> pl.DataFrame:
    """Chain the variants that either scan finds significant, and give each scan's best in each chain."""
    best = pl.max_horizontal("neg_log_10_p", "other_neg_log_10_p")
    hits = matched.with_columns(best=best).filter(pl.col("best") > line).sort("chromosome", "position")
    apart = (pl.col("chromosome") != pl.col("chromosome").shift()) | (pl.col("position").diff() > window)
    ours, theirs = pl.col("reference_neg_log_10_p") > line, pl.col("other_neg_log_10_p") > line
    return (
        hits.group_by(apart.fill_null(True).cum_sum().alias("locus"), maintain_order=True)
        .agg(
            pl.col("chromosome").first(),
            start=pl.col("position").min(),
            end=pl.col("position").max(),
            snp=pl.col("snp").get(pl.col("best").arg_max()),
            reference_neg_log_10_p=pl.col("neg_log_10_p").max(),
            other_neg_log_10_p=pl.col("other_neg_log_10_p").max(),
            reference_snp=pl.col("snp").get(pl.col("neg_log_10_p").arg_max()),
            other_snp=pl.col("snp").get(pl.col("other_neg_log_10_p").arg_max()),
            best=pl.col("best").max(),
        )
        .sort("best", descending=True, maintain_order=True)
        .drop("locus", "best")
        .with_columns(
            found_by=pl.when(~theirs)
            .then(pl.lit("reference"))
            .when(~ours)
            .then(pl.lit("other"))
            .otherwise(pl.lit("both"))
        )
    )


def _write(
    comparison: Comparison, shared: list[pl.DataFrame], draft: Path, settings: Record, figure_format: str
) -> None:
    for name, table in vars(comparison).items():
        write_table(table, draft / f"{name}.tsv")
    figures = []
    for place, (pair, matched) in enumerate(zip(comparison.pairs.itertuples(), shared, strict=True), 2):
        names = (pair.reference, pair.other)
        logs, effects = (
            (matched[name].to_numpy(), matched[f"other_{name}"].to_numpy()) for name in ("neg_log_10_p", "beta")
        )
        scans = dict(zip(names, logs, strict=True))
        axis = genome_axis(matched["chromosome"], matched["position"].to_numpy())
        drawn = {
            "manhattan": plots.mirrored_manhattan(axis, scans, threshold=settings["threshold"]),
            "qq": plots.qq(scans, title="QQ", size=(3.2, 3.2)),
            "p": plots.scatter(*logs, names=names, title=f"{plots.LOG_P}: slope {pair.log_p_slope:.3f}"),
        }
        if not np.isnan(pair.beta_r):
            drawn["beta"] = plots.scatter(*effects, names=names, title=f"Effects: slope {pair.beta_slope:.3f}")
        paths = {kind: draft / "figures" / f"1-vs-{place}-{kind}.{figure_format}" for kind in drawn}
        figures.append({kind: save_figure(figure, paths[kind]) for kind, figure in drawn.items()})
    write_page("comparison.html", draft / PAGE, figures=figures, **settings, **vars(comparison))
    written = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    save_record({"command": "compare", **settings, "files": [*written, RECORD]}, draft / RECORD)
