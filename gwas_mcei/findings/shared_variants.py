"""Finding a model's variants in other genotypes, whose alleles may be swapped or on the other strand."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.genotypes.chromosomes import chromosome_codes
from gwas_mcei.genotypes.text_array import as_polars

# If this share of the variants lie on the other strand, an A/T or C/G variant's strand cannot be trusted.
MIXED_STRANDS = 0.01
# PLINK writes the first for an allele that a file's samples lack, and VCF the second.
_UNKNOWN, _NO_ID = ["0", "."], ["", ".", "NA"]
MOST_ALIKE = 20
_COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


class Shared(NamedTuple):
    """For each of the model's variants that was found: its number, its row (ascending), and whether alleles swap."""

    variants: np.ndarray
    rows: np.ndarray
    swapped: np.ndarray
    counts: dict[str, int]


def find_shared(wanted: pd.DataFrame, variants: pd.DataFrame, usable: np.ndarray) -> Shared:
    """Match by place and then by ID, and always by alleles, among a mask of the variants.

    A variant that has neither is known only by the `row` that it had in the model's own genotypes.
    """
    ours = _keys(wanted).with_columns(row=wanted["row"].to_numpy(np.int64))
    theirs = _keys(variants).with_columns(row=pl.col("number").cast(pl.Int64)).filter(usable)
    is_placed, is_named, place = pl.col("position") > 0, ~pl.col("id").is_in(_NO_ID), ["chromosome", "position"]
    turns = [([*place, "id", "row"], pl.lit(True)), ([*place, "id"], is_named), (place, is_placed), (["id"], is_named)]
    found, near = [], []
    for key, known in turns:
        pairs = ours.filter(telling := known & (pl.len().over(key) <= MOST_ALIKE)).join(theirs.filter(telling), on=key)
        near.append(pairs["number"])
        pairs = pairs.with_columns(way=_way()).drop_nulls("way").sort("way", "number", "number_right")
        pairs = pairs.unique("number", keep="first", maintain_order=True).unique("number_right", keep="first")
        found.append(pairs.select("number", "number_right", "way", ambiguous=_opposite("effect") == pl.col("other")))
        ours = ours.join(pairs, on="number", how="anti")
        theirs = theirs.join(pairs, left_on="number", right_on="number_right", how="anti")
    matched = pl.concat(found).sort("number_right")
    n_matched, n_flipped = len(matched), int((matched["way"] > 1).sum())
    if n_flipped > MIXED_STRANDS * n_matched:
        matched = matched.filter(~pl.col("ambiguous").fill_null(False))
    swapped = matched["way"].to_numpy() % 2 == 1
    counts = {
        "swapped": int(swapped.sum()),
        "other_strand": n_flipped,
        "ambiguous": n_matched - len(matched),
        "other_alleles": pl.concat(near).n_unique() - n_matched,
    }
    numbers, rows = matched["number", "number_right"].to_numpy().astype(np.int64).T
    return Shared(numbers, rows, swapped, counts)


def _keys(variants: pd.DataFrame) -> pl.DataFrame:
    codes, chromosomes = chromosome_codes(variants)
    columns = {
        "chromosome": pl.Series(chromosomes, dtype=pl.String).gather(codes),
        "position": variants["position"].to_numpy(np.int64),
        "id": as_polars(variants["id"]),
    }
    alleles = {name: as_polars(variants[f"{name}_allele"]).str.to_uppercase() for name in ("effect", "other")}
    return pl.DataFrame(columns | alleles).with_row_index("number")


def _opposite(column: str) -> pl.Expr:
    return pl.col(column).replace_strict(_COMPLEMENT, default=None, return_dtype=pl.String)


def _way() -> pl.Expr:
    """Return 0 for the same alleles and 1 for swapped ones, 2 and 3 for those on the other strand, or null."""
    effect, other = pl.col("effect_right"), pl.col("other_right")

    def are(first: pl.Expr, second: pl.Expr) -> pl.Expr:
        one, two = effect == first, other == second
        return (one & (two | other.is_in(_UNKNOWN))) | (two & effect.is_in(_UNKNOWN))

    ours, opposite = (pl.col("effect"), pl.col("other")), (_opposite("effect"), _opposite("other"))
    ways = [are(*ours), are(*ours[::-1]), are(*opposite), are(*opposite[::-1])]
    return pl.coalesce(pl.when(way).then(number) for number, way in enumerate(ways))
