"""Genes or other named regions, from GFF3, GTF or BED."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.tables.fields import field, read_lines_in_batches, refuse_lines, split_fields, whole_number

_GFF_LINE = r"^([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[012.]\t"
_NAME_KEYS, _ID_KEYS = ("Name", "gene_name", "gene"), ("gene_id", "ID")
_TYPE_KEYS = ("gene_biotype", "gene_type", "biotype")
_BED_SHAPE = "a BED line is: chromosome start end [name]; GFF and GTF have nine columns with tabs between them"


def read_genes(path: Path) -> pl.DataFrame:
    """Return each region's `name`, `chromosome`, `start` and `end`, counted from 1 with both ends included.

    `strand` is +, - or empty, and `coding` says whether the file marks the gene as protein-coding. Lines of a BED
    file that share a name and a chromosome are parts of one gene. Different genes that share a name have their ID or
    chromosome added to it, and keep it as their `symbol`.
    """
    batches = read_lines_in_batches(path)
    first = next(batches)
    if first["text"].str.contains(_GFF_LINE).any():
        regions = _gff_genes(chain([first], batches), path)
    else:
        regions = _bed_regions(split_fields(chain([first], batches)), path)
    start, end = pl.col("start"), pl.col("end")
    refuse_lines(regions, end < start - 1, path, "the region ends before it starts")
    regions = regions.with_columns(symbol="name")
    for column in ("id", "chromosome"):
        name, shared = pl.col("name"), pl.col(column).n_unique().over("name") > 1
        regions = regions.with_columns(name=pl.when(shared).then(pl.format("{}({})", name, column)).otherwise(name))
    return regions.select("name", "chromosome", "start", "end", "strand", "coding", "symbol")


def _bed_regions(batches: Iterable[pl.DataFrame], path: Path) -> pl.DataFrame:
    table = pl.concat(batches).filter(~field(0).is_in(["track", "browser"]))
    table = table.select(
        "line",
        chromosome=field(0),
        start=whole_number(field(1)) + 1,
        end=whole_number(field(2)),
        name=field(3),
        strand=_strand(field(5)),
        coding=pl.lit(False),
    )
    unplaced = pl.col("start").is_null() | pl.col("end").is_null()
    # Titles and a header have no number where a region has two.
    if len(regions := table.filter((pl.col("start").is_not_null() | pl.col("end").is_not_null()).cum_max())):
        table = regions
    refuse_lines(table, unplaced, path, _BED_SHAPE)
    if table.is_empty():
        raise InputError(f"{path} has no regions")
    place = pl.format("{}:{}-{}", "chromosome", "start", "end")
    return table.with_columns(name=pl.when(pl.col("name") != ".").then("name").otherwise(place), id=pl.lit(""))


def _gff_genes(batches: Iterable[pl.DataFrame], path: Path) -> pl.DataFrame:
    """Take the features that are genes or, in a GTF that has none, the span of each gene_id's features."""
    genes, spans, sequences, kind = [], [], dict[str, str](), field(2)
    for batch in batches:
        ended = batch["text"].str.starts_with(">").cum_max()  # Sequences may follow the features.
        table = batch.filter(~ended).select("line", fields=pl.col("text").str.strip_chars_end("\n").str.split("\t"))
        start, end = whole_number(field(3)), whole_number(field(4))
        broken = field(8).is_null() | start.is_null() | end.is_null()
        refuse_lines(table, broken, path, "a feature needs nine columns with tabs between, the 4th and 5th positions")
        # RefSeq names a chromosome by its accession, and gives the usual name on the sequence's own line.
        whole = table.filter((kind == "region") & field(0).str.starts_with("NC_"))
        mitochondrial = pl.when(_attribute("genome") == "mitochondrion").then(pl.lit("MT"))
        sequences |= dict(
            whole.select(field(0), name=pl.coalesce(_attribute("chromosome"), mitochondrial)).drop_nulls().rows()
        )
        columns = {"chromosome": field(0), "start": start, "end": end}
        columns |= {"name": _attribute(*_NAME_KEYS, *_ID_KEYS), "id": _attribute(*_ID_KEYS, *_NAME_KEYS)}
        columns |= {"strand": _strand(field(6)), "coding": _attribute(*_TYPE_KEYS).eq_missing("protein_coding")}
        genes.append(table.filter(kind.str.contains(r"(^|_|pseudo)gene$")).select("line", **columns))
        if not any(map(len, genes)):
            spans.append(_spans(table.filter(_attribute("gene_id").is_not_null()).select("line", **columns)))
        if ended.any():
            break
    table = pl.concat(genes) if any(map(len, genes)) else _spans(pl.concat(spans))
    if table.is_empty():
        raise InputError(f"{path} has no feature of the type gene, and none with a gene_id")
    refuse_lines(table, pl.col("name").is_null(), path, "the gene has no Name, ID, gene_name or gene_id")
    names = pl.Series([" ".join(unquote(name).split()) for name in table["name"]])
    return table.with_columns(pl.col("chromosome").replace(sequences), name=names)


def _spans(features: pl.DataFrame) -> pl.DataFrame:
    spanned = pl.col("line", "name", "strand", "coding").first(), pl.col("start").min(), pl.col("end").max()
    return features.group_by("chromosome", "id", maintain_order=True).agg(*spanned)


def _strand(text: pl.Expr) -> pl.Expr:
    return pl.when(text.is_in(["+", "-"])).then(text).otherwise(pl.lit(""))


def _attribute(*keys: str) -> pl.Expr:
    """Return the first of some attributes that a feature has, as GFF3's key=value or GTF's key "value"."""
    return pl.coalesce(field(8).str.extract(rf'(?:^"?|;)\s*{key}[= ]"*([^";]+)') for key in keys)
