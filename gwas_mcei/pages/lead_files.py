"""Each trait's lead variants: found among its hits, and saved beside the report."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from gwas_mcei.files.publishing import Output
from gwas_mcei.files.records import load_record, save_record
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.files import COLUMNS, format_p, read_table, to_pandas, write_table
from gwas_mcei.results.folder import LD_RECORD
from gwas_mcei.results.leads import Clumping, Columns, clump, genotype_rows
from gwas_mcei.results.tally import Hits


class LeadFinder:
    """Clumps and saves each trait's leads. A digest of what it clumped by LD tells when saved leads still hold."""

    def __init__(self, output: Output, clumping: Clumping, genotypes: Callable[[], Genotypes | None]) -> None:
        self.output, self.clumping, self.genotypes = output, clumping, genotypes
        saved = output.folder / LD_RECORD
        self.digests = load_record(saved).get("digests", {}) if saved.is_file() else {}

    def find(self, stem: str, found: Hits, p: float) -> tuple[Columns, bool]:
        """Return the leads below `p`, and whether LD decided them."""
        hits, rows = found.table.drop("status"), found.rows
        if not (strong := hits["neg_log_10_p_value"].to_numpy() > -np.log10(p)).all():
            hits, rows = hits.filter(strong), None if rows is None else rows[strong]
        saved, path = (folder / "leads" / f"{stem}.tsv" for folder in (self.output.folder, self.output.draft))
        if stem in self.digests and saved.is_file() and self.digests[stem] == self._digest(hits, saved):
            table = read_table(saved, text=[name for name, kind in COLUMNS.items() if kind == pl.String])
            return {name: table[name].to_numpy() for name in table}, True
        genotypes = self.genotypes() if len(hits) else None
        if genotypes is not None and rows is None:
            rows = genotype_rows(to_pandas(hits), genotypes)
        by_ld = genotypes is not None and rows is not None
        columns = {column.name: column.to_numpy() for column in hits}
        leads = clump(columns, self.clumping, genotypes if by_ld else None, rows)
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
