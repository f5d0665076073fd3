"""Each trait's lead variants: found among its hits, and saved beside the report."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from gwas_mcei.files.publishing import Output
from gwas_mcei.files.records import load_record, save_record
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.files import format_p, read_table, write_table
from gwas_mcei.results.folder import LD_RECORD, trait_stem
from gwas_mcei.results.leads import Clumping, Columns, clump_hits
from gwas_mcei.results.tally import Hits
from gwas_mcei.results.trait_leads import MAIN, TraitRows


class LeadFinder:
    """Clumps and saves each trait's leads. A digest of what it clumped by LD tells when saved leads still hold."""

    def __init__(self, output: Output, clumping: Clumping, genotypes: Callable[[], Genotypes | None]) -> None:
        self.output, self.clumping, self.genotypes = output, clumping, genotypes
        saved = output.folder / LD_RECORD
        self.digests = load_record(saved).get("digests", {}) if saved.is_file() else {}

    def find(self, trait: TraitRows, found: Hits, p: float) -> tuple[Columns, bool]:
        """Return the leads below `p`, and whether LD decided them."""
        hits, rows, stem = found.table.drop("status"), found.rows, lead_stem(trait)
        if not (strong := hits["neg_log_10_p_value"].to_numpy() > -np.log10(p)).all():
            hits, rows = hits.filter(strong), None if rows is None else rows[strong]
        saved, path = (folder / "leads" / f"{stem}.tsv" for folder in (self.output.folder, self.output.draft))
        if stem in self.digests and saved.is_file() and self.digests[stem] == self._digest(hits, saved):
            table = read_table(saved, text=[name for name, kind in hits.schema.items() if kind == pl.String])
            return {name: table[name].to_numpy() for name in table}, True
        leads, by_ld = clump_hits(hits, self.clumping, self.genotypes() if len(hits) else None, rows)
        p_values = np.array([format_p(value, digits=6) for value in leads["neg_log_10_p_value"]], object)
        write_table({**leads, "p_value": p_values}, path)
        if by_ld:
            self.digests[stem] = self._digest(hits, path)
        return leads, by_ld or not len(hits)

    def save_digests(self) -> None:
        if self.digests:
            save_record({"digests": self.digests}, self.output.draft / LD_RECORD)

    def _digest(self, hits: pl.DataFrame, path: Path) -> str:
        settings = f"{self.clumping.r2:g} {self.clumping.kb:g}"
        return hashlib.sha256((settings + hits.write_csv()).encode() + path.read_bytes()).hexdigest()


def lead_stem(trait: TraitRows) -> str:
    """Return the path of a trait's leads under leads/, less its suffix."""
    return ("" if trait.test == MAIN else f"{trait.test}/") + trait_stem(trait.record["file"])
