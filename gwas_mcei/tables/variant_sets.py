"""Sets of variants and their masks, as rows of the genotypes."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import chromosome_order
from gwas_mcei.genotypes.text_array import as_polars
from gwas_mcei.tables.column import shown
from gwas_mcei.tables.genes import read_genes
from gwas_mcei.tables.set_files import read_annotations, read_groups, read_masks, read_set_list
from gwas_mcei.tables.set_members import VariantFinder

log = logging.getLogger(__name__)

EVERY_VARIANT, NO_CATEGORY, NO_CHROMOSOME = "all", "NULL", "0"
_OPTIONAL = {"chromosome": pl.String, "position": pl.Int64, "domain": pl.String, "weight": pl.Float64}


@dataclass(frozen=True)
class SetFiles:
    """The files that define the sets, under the names of their options."""

    anno_file: Path | None = None
    set_list: Path | None = None
    mask_def: Path | None = None
    group_file: Path | None = None
    genes: Path | None = None


@dataclass(frozen=True, eq=False)
class VariantSets:
    """Three tables, each in the order of the one before.

    sets: `set`, `chromosome` and `position`, in the order of the genome.
    masks: the `set_number` and name (`mask`) of each set's masks.
    members: `mask_number`, `row` in the genotypes, and `weight`, which is null where the frequency decides it.
    definitions: each mask's categories.
    """

    sets: pl.DataFrame
    masks: pl.DataFrame
    members: pl.DataFrame
    definitions: dict[str, list[str]]
    counts: dict[str, int]


def load_sets(
    files: SetFiles, variants: pd.DataFrame, kinds: np.ndarray, usable: np.ndarray, *, weights_column: int | None = None
) -> VariantSets:
    """Return the sets, with only the `usable` variants in their masks."""
    finder, masks = VariantFinder(variants, kinds), read_masks(files.mask_def) if files.mask_def else None
    if files.genes:
        listed = read_genes(files.genes).select("name", "chromosome", "start", "end")
        members, counts = finder.in_regions(listed, files.genes), dict[str, int]()
    else:
        path, listed = _listed(files, masks or {}, weights_column)
        members, counts = finder.by_name(listed, path)
    categories = listed["category"].unique(maintain_order=True).to_list() if "category" in listed else [NO_CATEGORY]
    if masks is None:
        masks = {name: [name] for name in categories if len(categories) > 1} | {EVERY_VARIANT: categories}
    else:
        _check_masks(masks, categories, files.mask_def)
    defaults = {name: pl.lit(None, kind) for name, kind in _OPTIONAL.items()} | {"category": pl.lit(NO_CATEGORY)}
    members = members.with_columns(**{name: value for name, value in defaults.items() if name not in members})
    sets, members = _placed(members, variants), members.drop_nulls("row")
    members = members.filter(usable[members["row"].to_numpy()]).join(sets.select("set", "set_number"), on="set")
    return VariantSets(sets.select("set", "chromosome", "position"), *_masked(members, masks), masks, counts)


def _listed(files: SetFiles, masks: dict[str, list[str]], weights_column: int | None) -> tuple[Path, pl.DataFrame]:
    """Return the file that lists the sets' IDs, and its lines. As in REGENIE, the default category is NULL."""
    categorised = pl.col("category").fill_null(NO_CATEGORY)
    if files.group_file:
        return files.group_file, read_groups(files.group_file).with_columns(categorised)
    if files.anno_file is None:
        assert files.set_list
        return files.set_list, read_set_list(files.set_list)
    annotations = read_annotations(files.anno_file, {name for own in masks.values() for name in own}, weights_column)
    if files.set_list is None:
        return files.anno_file, annotations
    listed = read_set_list(files.set_list).join(annotations, on=["set", "id"], how="left", maintain_order="left")
    if len(bare := listed.filter(pl.col("category").is_null())):
        example = f"such as {shown(bare['id'][0])} in {shown(bare['set'][0])}"
        if len(bare) == len(listed):
            raise InputError(
                f"{files.anno_file} annotates none of the variants of {files.set_list}, {example}; "
                "both must name variants and sets alike"
            )
        share = f"{len(bare):,} of the sets' variants"
        log.warning("%s lacks %s, %s, so their category is %s", files.anno_file, share, example, NO_CATEGORY)
    if weights_column is not None:  # Weights of two kinds cannot be summed.
        listed = listed.with_columns(pl.col("weight").fill_null(0))
    return files.set_list, listed.with_columns(categorised)


def _check_masks(masks: dict[str, list[str]], categories: list[str], path: Path | None) -> None:
    named = dict.fromkeys(category for own in masks.values() for category in own)
    unknown, known = [name for name in named if name not in categories], ", ".join(map(shown, categories[:8]))
    if len(unknown) == len(named):
        raise InputError(
            f"{path}: no variant has any of its categories, such as {shown(unknown[0])}; they have {known}"
        )
    if unknown:
        log.warning("%s: no variant has the category %s; they have %s", path, ", ".join(map(shown, unknown[:8])), known)


def _placed(members: pl.DataFrame, variants: pd.DataFrame) -> pl.DataFrame:
    """Number the sets. Each is on its first variant's chromosome, and at that variant unless it has a position."""
    sets = members.group_by("set").agg(pl.col("row").min(), pl.col("chromosome").first(), pl.col("position").min())
    first, is_found = variants.iloc[sets["row"].fill_null(0).to_numpy()], pl.col("row").is_not_null()
    label, position = as_polars(first["chromosome"]), pl.Series(first["position"].to_numpy())
    sets = sets.with_columns(
        chromosome=pl.coalesce(pl.when(is_found).then(label), "chromosome", pl.lit(NO_CHROMOSOME)),
        position=pl.coalesce("position", pl.when(is_found).then(position), 0),
    )
    return in_genome_order(sets, "position").with_row_index("set_number")


def in_genome_order(sets: pl.DataFrame, position: str) -> pl.DataFrame:
    """Sort by chromosome, position and set. The rows of one set keep their order."""
    labels = sorted(sets["chromosome"].unique(), key=lambda label: (chromosome_order(label), label))
    return sets.sort(pl.col("chromosome").cast(pl.Enum(labels)), position, "set", maintain_order=True)


def _masked(members: pl.DataFrame, masks: dict[str, list[str]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the sets' masks and their members. A set has every mask, and a domain those that hold some of it."""
    pairs = [(order, name, category) for order, (name, own) in enumerate(masks.items()) for category in own]
    table = pl.DataFrame(pairs, {"order": pl.UInt32, "mask": pl.String, "category": pl.String}, orient="row")
    keys, orders, no_domain = (
        ["set_number", "order", "domain"],
        table.select("order", "mask").unique(),
        pl.lit(None, pl.String),
    )
    whole = members.select("set_number").unique().join(orders.select("order", domain=no_domain), how="cross")
    members = members.join(table, on="category").select(*keys, "row", "weight")
    within = members.drop_nulls("domain")
    names = pl.concat([whole, within.select(keys).unique()]).join(orders, on="order").sort(keys)
    names, members = names.with_row_index("mask_number"), pl.concat([members.with_columns(domain=no_domain), within])
    members = members.join(names.select(*keys, "mask_number"), on=keys, nulls_equal=True)
    # A variant that is annotated twice, as for two transcripts, is in a mask once.
    members = members.group_by("mask_number", "row").agg(pl.col("weight").max()).sort("mask_number", "row")
    return names.select("set_number", mask=pl.concat_str("mask", "domain", separator=".", ignore_nulls=True)), members
