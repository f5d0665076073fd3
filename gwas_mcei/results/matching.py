"""Pairs the variants of two result files, and turns their effects to one allele."""

from collections.abc import Sequence

import polars as pl

from gwas_mcei.genotypes.chromosomes import canonical

# PLINK's numbers, which some tools print in place of the names that they read.
_CHROMOSOME_NUMBERS = {"X": "23", "Y": "24", "XY": "25", "MT": "26"}


def match_variants(reference: pl.DataFrame, other: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Return the reference's rows that `other` also has, and counts of how they were matched.

    The rows gain `other_beta`, for the reference's effect allele, and `other_neg_log_10_p`. A key that occurs twice in
    a file matches nothing. If a file names one allele or none, position or ID alone decides; with none,
    `other_beta` is null.
    """
    left, right = _keys(reference), _keys(other)
    has_alleles = not any(side["other_allele"].is_null().all() for side in (reference, other))
    site = ["chromosome", "position", *(["low", "high"] if has_alleles else [])]
    placed = pl.col("position") > 0
    by_position = _join_unique(left.filter(placed), right.filter(placed), site)
    named = ~pl.col("snp").is_in([".", "", "NA", "#NA"])
    by_id = _join_unique(left.filter(named), right.filter(named), ["snp"])
    by_id = by_id.join(by_position, on="row", how="anti").join(by_position, on="row_right", how="anti")
    same_ids = len(by_id)
    if has_alleles:
        by_id = by_id.filter(
            left["low", "high"][by_id["row"]].to_struct() == right["low", "high"][by_id["row_right"]].to_struct()
        )
    pairs = pl.concat([by_position, by_id]).sort("row")
    ours, theirs = reference[pairs["row"]], other[pairs["row_right"]]
    flipped = (ours["effect_allele"].str.to_uppercase() != theirs["effect_allele"].str.to_uppercase()).cast(pl.Int8)
    matched = ours.with_columns(
        frequency=ours["frequency"].fill_null((flipped.fill_null(0) - theirs["frequency"]).abs()),
        other_beta=theirs["beta"] * (1 - 2 * flipped),
        other_neg_log_10_p=theirs["neg_log_10_p"],
    )
    return matched, {
        "matched": len(pairs),
        "by_position": len(by_position),
        "by_id": len(by_id),
        "flipped": int(flipped.sum()),
        "reference_only": len(reference) - len(pairs),
        "other_only": len(other) - len(pairs),
        "allele_mismatch": same_ids - len(by_id),
    }


def _keys(table: pl.DataFrame) -> pl.DataFrame:
    alleles = [pl.col(name).str.to_uppercase() for name in ("effect_allele", "other_allele")]
    # FaST-LMM prints chromosomes as floats.
    keys = {label: canonical(label.removesuffix(".0")) for label in table["chromosome"].unique()}
    return table.select(
        pl.col("chromosome").replace(keys).replace(_CHROMOSOME_NUMBERS),
        "position",
        "snp",
        low=pl.min_horizontal(alleles),
        high=pl.max_horizontal(alleles),
    ).with_row_index("row")


def _join_unique(left: pl.DataFrame, right: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    left, right = (side.select("row", *key).unique(key, keep="none") for side in (left, right))
    return left.join(right, on=key).select("row", "row_right")
