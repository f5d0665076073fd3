"""Where the genes lie, for naming and drawing those near a finding."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import AFTER_AUTOSOMES, canonical, chromosome_order
from gwas_mcei.tables.genes import read_genes

log = logging.getLogger(__name__)

NEARBY, FARTHEST = 50_000, 1_000_000
# Assemblies number chromosomes after a tag of their own, as in Gm01, Ca5 and SL4.0ch01.
_TAGGED = re.compile(r"(?!SCAF|CONTIG|CTG|UN|UTG|PTG)[A-Z]{1,6}_?(?:[\d.]+CHR?)?0*([1-9]\d?[A-Z]?)")
_PSEUDOAUTOSOMAL = ("XY", "PAR1", "PAR2")


@dataclass(frozen=True, eq=False)
class Genes:
    """Genes of one chromosome. Positions count from 1, with both ends included; a strand is +, - or empty."""

    name: np.ndarray
    start: np.ndarray
    end: np.ndarray
    strand: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Genes":
        return Genes(self.name[rows], self.start[rows], self.end[rows], self.strand[rows])

    def distances(self, position: int) -> np.ndarray:
        """Return the bases from each gene to a position, or 0 if it lies within."""
        return np.maximum(np.maximum(self.start - position, position - self.end), 0)


@dataclass(frozen=True, eq=False)
class GeneMap:
    """Genes by a scan's own labels of the chromosomes. A label that the file lacks is left out."""

    path: Path
    chromosomes: dict[str, Genes]

    @classmethod
    def read(cls, path: str | os.PathLike[str], labels: Iterable[str], autosomes: int | None) -> "GeneMap":
        """Read a GFF3, GTF or BED. If it marks some genes as protein-coding, only those are kept."""
        path, labels = Path(path).expanduser(), sorted(set(labels), key=chromosome_order)
        table = read_genes(path)
        if table["coding"].any():
            table = table.filter("coding")
        keys = table["chromosome"].replace({label: canonical(label) for label in table["chromosome"].unique()})
        table = table.group_by(keys, "name").agg(pl.min("start"), pl.max("end"), pl.first("strand", "symbol"))
        parts = table.sort("start", "name").partition_by("chromosome", as_dict=True)
        known = {str(key): part for (key,), part in parts.items()}
        matched = _match({label: _key(label, autosomes) for label in labels}, known)
        if labels and not matched:
            theirs = sorted(known, key=lambda key: -len(known[key]))
            raise InputError(
                f"{path} has genes on {', '.join(theirs[:3])}, but the scan's chromosomes are named like "
                f"{', '.join(labels[:3])}; give the annotation of the genotypes' assembly, or rename its chromosomes"
            )
        if absent := [label for label in labels if label not in matched and canonical(label) != "0"]:
            log.warning("%s has no genes on chromosome %s", path, ", ".join(absent[:5]) + "..." * (len(absent) > 5))
        columns = "symbol", "start", "end", "strand"
        genes = {label: Genes(*(known[key][name].to_numpy() for name in columns)) for label, key in matched.items()}
        return cls(path.absolute(), genes)

    def between(self, chromosome: str, first: int, last: int, *, centre: int) -> Genes:
        """Return the genes that overlap a stretch, nearest to `centre` first."""
        if (genes := self.chromosomes.get(chromosome)) is None or centre <= 0:
            return Genes(*np.empty((4, 0), int))
        genes = genes[(genes.start <= last) & (genes.end >= first)]
        return genes[np.argsort(genes.distances(centre), kind="stable")]

    def nearest(self, chromosome: str, position: int) -> tuple[str, int] | tuple[None, None]:
        """Return the nearest gene and its distance, unless it is too far to mean anything."""
        genes = self.between(chromosome, position - FARTHEST, position + FARTHEST, centre=position)
        return (genes.name[0], int(genes.distances(position)[0])) if len(genes.name) else (None, None)


def _key(label: str, autosomes: int | None) -> str:
    """Return the name that an annotation would give to a chromosome which PLINK may have numbered."""
    key = canonical(label)
    if autosomes and key.isdecimal() and 0 < int(key) - autosomes <= len(AFTER_AUTOSOMES):
        key = AFTER_AUTOSOMES[int(key) - autosomes - 1]
    return "X" if key in _PSEUDOAUTOSOMAL else key


def _match(wanted: dict[str, str], known: Collection[str]) -> dict[str, str]:
    """Return the annotation's chromosome for each label: by its name or, if no name agrees, by its number."""
    named = {label: name for label, key in wanted.items() for name in (key, canonical(label)) if name in known}
    if named:
        return named
    theirs, ours = _by_number(known), _by_number(set(wanted.values()))
    pairs = {key: theirs[number] for number, key in ours.items() if number in theirs}
    return {label: pairs[key] for label, key in wanted.items() if key in pairs}


def _by_number(keys: Collection[str]) -> dict[str, str]:
    """Return chromosomes by their names less any tag. A01 and C01 of rapeseed would both be 1, so neither is."""
    numbers = [found[1] if (found := _TAGGED.fullmatch(key)) else key for key in keys]
    uses = Counter(numbers)
    return {number: key for number, key in zip(numbers, keys, strict=True) if uses[number] == 1}
