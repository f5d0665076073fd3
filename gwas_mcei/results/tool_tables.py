"""Results in the layouts that other tools read."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri_exp

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import Product, publishing
from gwas_mcei.results.export_source import TESTED, ExportSource, keep_counting, left_out
from gwas_mcei.results.files import printable, read_chunks, write_text
from gwas_mcei.results.folder import check_rows

log = logging.getLogger(__name__)

# LDSC and METAL drop a row whose p they read as 0, so none is written below 10 to the minus this.
MOST_DECADES = 300


@dataclass(frozen=True)
class Layout:
    """`columns` gives our column for each of the tool's. One that a scan lacks is left out."""

    tool: str
    columns: Mapping[str, str]
    reads_gzip: bool = False
    needs_additive: bool = False
    sorts_alleles: bool = False


def _named(theirs: str, ours: str) -> dict[str, str]:
    return dict(zip(theirs.split(), ours.split(), strict=True))


_VARIANT, _EFFECT = "snp effect_allele other_allele", "effect_allele_frequency beta standard_error p_value"
LAYOUTS = {
    # Its munging script refuses a signed column whose median is 0.1 from 0. An effect's may be in large units, and so
    # may that of z if the effect allele is always the minor one.
    "ldsc": Layout(
        "LDSC",
        _named("SNP A1 A2 FRQ N Z P INFO", f"{_VARIANT} effect_allele_frequency n z p_value info"),
        needs_additive=True,
        sorts_alleles=True,
    ),
    "metal": Layout(
        "METAL",
        _named(
            "MARKER ALLELE1 ALLELE2 FREQ EFFECT STDERR PVALUE N CHROMOSOME POSITION",
            f"{_VARIANT} {_EFFECT} effective_n chromosome base_pair_location",
        ),
        reads_gzip=True,
    ),
    "plink": Layout(
        "PLINK",
        _named(
            "CHR BP SNP A1 A2 FRQ BETA SE P NMISS", f"chromosome base_pair_location {_VARIANT} {_EFFECT} effective_n"
        ),
        reads_gzip=True,
    ),
    "cojo": Layout("GCTA-COJO", _named("SNP A1 A2 freq b se p N", f"{_VARIANT} {_EFFECT} n"), needs_additive=True),
    "prscs": Layout("PRS-CS", _named("SNP A1 A2 BETA SE", f"{_VARIANT} beta standard_error"), needs_additive=True),
}


def export_table(source: ExportSource, out: Path, layout: Layout) -> dict[str, int]:
    """Write the tested rows, and return the number `written` and of those left out."""
    if out.suffix == ".gz" and not layout.reads_gzip:
        raise InputError(f"{out}: {layout.tool} needs plain text; leave off the .gz")
    if source.caveat and layout.needs_additive:
        raise InputError(f"{source.path}: {source.caveat}. {layout.tool} needs additive tests: scan without --coding")
    counts: Counter[str] = Counter(written=0)
    with publishing(out.parent, Product(out.name, lambda _: []), inputs=[source.path]) as draft:
        write_text(draft / out.name, _rows(source, layout, counts))
        check_rows(source.path, counts.total(), source.run, source.trait)
        if not counts["written"]:
            raise InputError(f"{source.path}: no variant was tested")
    log.info("Wrote %s rows to %s; left out: %s", f"{counts['written']:,}", out, left_out(counts))
    return dict(counts)


def _rows(source: ExportSource, layout: Layout, counts: Counter[str]) -> Iterator[pl.DataFrame]:
    unnamed, size, logs = 0, 0, pl.col("neg_log_10_p_value")
    for chunk in read_chunks(source.path):
        chunk = keep_counting(chunk, {"not tested": TESTED}, counts)
        chunk = _alphabetical(chunk) if layout.sorts_alleles else chunk
        magnitude = -ndtri_exp(-chunk["neg_log_10_p_value"].to_numpy() * np.log(10) - np.log(2))
        has_no_name = chunk["snp"].is_in([".", ""]).fill_null(True)
        chunk = chunk.with_columns(
            logs.clip(0, MOST_DECADES),
            snp=pl.when(has_no_name).then(_place_name()).otherwise(pl.col("snp").str.replace_all(r"\s", "_")),
            z=pl.col("beta").sign() * np.abs(magnitude),
            effective_n=_effective_size(chunk),
        )
        unnamed, size = unnamed + int(has_no_name.sum()), chunk["effective_n"].to_numpy().max(initial=size)
        chunk = printable(chunk)
        yield chunk.select(**{theirs: ours for theirs, ours in layout.columns.items() if ours in chunk})
    if unnamed:
        log.info("%s variants have no ID, and are named chromosome:position:allele:allele", f"{unnamed:,}")
    if not {"n", "effective_n"} & {*layout.columns.values()}:
        log.info("Give %s the sample size %d", layout.tool, size)


def _alphabetical(chunk: pl.DataFrame) -> pl.DataFrame:
    """Make the effect allele the one that comes first in the alphabet."""
    effect, other, frequency = pl.col("effect_allele"), pl.col("other_allele"), pl.col("effect_allele_frequency")
    turned = {"effect_allele": other, "other_allele": effect, "beta": -pl.col("beta")}
    turned["effect_allele_frequency"] = 1 - frequency
    return chunk.with_columns(**{name: pl.when(effect > other).then(to).otherwise(name) for name, to in turned.items()})


def _place_name() -> pl.Expr:
    """The alleles are in alphabetical order, so that studies which count different ones agree on the name."""
    alleles = "effect_allele", "other_allele"
    ordered = pl.min_horizontal(alleles), pl.max_horizontal(alleles)
    return pl.concat_str("chromosome", "base_pair_location", *ordered, separator=":")


def _effective_size(chunk: pl.DataFrame) -> pl.Expr:
    """Return the size of a study with as many cases as controls that would have the same power."""
    if "n_cases" not in chunk:
        return pl.col("n")
    balanced = 4 / (1 / pl.col("n_cases") + 1 / pl.col("n_controls"))
    return pl.coalesce(balanced.round().cast(pl.Int32), "n")
