"""One trait's results, for the GWAS Catalog or for another tool."""

import logging
from pathlib import Path

from gwas_mcei.errors import InputError
from gwas_mcei.results.catalog import export_ssf
from gwas_mcei.results.export_source import ExportSource
from gwas_mcei.results.tool_tables import LAYOUTS, export_table

log = logging.getLogger(__name__)


def export(
    results: str | Path,
    out: str | Path,
    *,
    format: str = "ssf",
    genome_assembly: str | None = None,
    trait: str | None = None,
    autosomes: int | None = None,
) -> dict[str, int]:
    """Write a result file, or a scan folder's `trait`, as ssf (GWAS-SSF), ldsc, metal, plink, cojo or prscs.

    Return the number of rows `written`, and of those left out for each reason. GWAS-SSF gets a sidecar,
    `out`-meta.yaml. It needs `genome_assembly`, and takes the species' number of `autosomes` if sex chromosomes are
    numbered.
    """
    if format not in ("ssf", *LAYOUTS):
        raise InputError(f"--format must be one of ssf, {', '.join(LAYOUTS)}, not {format}")
    source = ExportSource.find(results, trait)
    if format == "ssf":
        counts = export_ssf(source, Path(out), genome_assembly or "", autosomes)
    else:
        counts = export_table(source, Path(out), LAYOUTS[format])
    if source.caveat:
        log.warning("In %s, %s; combine it only with results of the same model", out, source.caveat)
    if source.run.get("exposures"):
        log.info("%s has the variants' overall effects, and not their interactions", out)
    return counts
