"""Results as strict GWAS-SSF, the GWAS Catalog's format, with its YAML sidecar."""

import datetime
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import yaml

from gwas_mcei.errors import InputError
from gwas_mcei.files.publishing import Product, publishing
from gwas_mcei.genotypes.chromosomes import HUMAN_AUTOSOMES, canonical
from gwas_mcei.results.export_source import TESTED, ExportSource, keep_counting, left_out
from gwas_mcei.results.files import COLUMNS, printable, read_chunks, scan_results, write_text
from gwas_mcei.results.folder import Record, check_rows
from gwas_mcei.results.thresholds import MARGIN_95
from gwas_mcei.version import __version__

log = logging.getLogger(__name__)

_MANDATORY = list(COLUMNS)[:8]
_CODES = {"X": 23, "XY": 23, "PAR1": 23, "PAR2": 23, "Y": 24, "MT": 25}
_SOFTWARE = "gwas-mcei"
# A row is counted under the first of these that it fails.
_RULES = {
    "not tested": TESTED,
    "on a chromosome that has no code": pl.col("chromosome").is_not_null(),
    "without a position": pl.col("base_pair_location") > 0,
    "with alleles other than A, C, G and T": pl.all_horizontal(pl.col(_MANDATORY[2:4]).str.contains("^[ACGT]+$")),
}


def export_ssf(results: ExportSource, out: Path, genome_assembly: str, autosomes: int | None) -> dict[str, int]:
    """Write `out` and `out`-meta.yaml. Return the number of rows `written`, and of those left out for each reason."""
    source, run, trait = results.path, results.run, results.trait
    sidecar = out.with_name(out.name + "-meta.yaml")
    if not out.name.endswith((".tsv", ".tsv.gz")):
        raise InputError(f"{out}: a GWAS-SSF file's name must end in .tsv or .tsv.gz")
    if not genome_assembly.strip():
        raise InputError("--genome-assembly must name the build of the positions, such as GRCh38")
    labels, rows = set[str](), 0
    for chunk in read_chunks(source, ["chromosome"]):
        labels.update(chunk["chromosome"].unique())
        rows += len(chunk)
    check_rows(source, rows, run, trait)
    codes = _chromosome_codes(
        labels, autosomes or run.get("autosomes") or run.get("options", {}).get("autosomes"), source
    )
    counts: Counter[str] = Counter(written=0)
    signature = f"analysis_software: {_SOFTWARE}".encode()
    product = Product(sidecar.name, lambda _: [out.name, sidecar.name] if signature in sidecar.read_bytes() else [])
    with publishing(out.parent, product, inputs=[source]) as draft:
        write_text(draft / out.name, _rows(source, codes, counts), missing="#NA")
        if not counts["written"]:
            raise InputError(f"{source}: no row meets GWAS-SSF's rules: {left_out(counts)}")
        metadata = _metadata(draft / out.name, genome_assembly, results)
        (draft / sidecar.name).write_text(yaml.safe_dump(metadata, sort_keys=False), encoding="utf-8")
    log.info("Wrote %s rows to %s; left out: %s", f"{counts['written']:,}", out, left_out(counts))
    return dict(counts)


def _chromosome_codes(labels: set[str], autosomes: int | None, source: Path) -> dict[str, int]:
    """Return GWAS-SSF's number for each label that has one."""
    keys = {label: canonical(label) for label in labels}
    numbers = {label: int(key) for label, key in keys.items() if key.isascii() and key.isdigit() and int(key)}
    last = max(numbers.values(), default=0)
    if autosomes is None:
        # PLINK's 23 and 24 are GWAS-SSF's too, so only higher numbers are in doubt.
        if last in (25, 26):
            raise InputError(
                f"{source}: chromosome {last} may be an autosome, or PLINK's code for XY or MT; "
                f"give --autosomes ({HUMAN_AUTOSOMES} for humans)"
            )
        autosomes = last
    elif autosomes < 1 or last > autosomes + 4:
        raise InputError(f"{source}: --autosomes {autosomes} does not fit its chromosomes, which reach {last}")
    kept = {label: number for label, number in numbers.items() if number <= autosomes}
    keys |= {label: ("X", "Y", "XY", "MT")[numbers[label] - autosomes - 1] for label in numbers.keys() - kept.keys()}
    coded = {label: _CODES[key] for label, key in keys.items() if key in _CODES}
    if clashes := [number for number in kept.values() if number > _CODES["MT"] or number in coded.values()]:
        raise InputError(
            f"{source}: GWAS-SSF has no code for autosome {min(clashes)}, since it ends with 23 for X, 24 for Y and "
            "25 for MT; share the result file as it is"
        )
    return kept | coded


def _rows(source: Path, codes: dict[str, int], counts: Counter[str]) -> Iterator[pl.DataFrame]:
    # In a data set every trait has the counts of all, but only its own hold numbers.
    as_hazards = bool(scan_results(source).select(pl.col("^n_events$").is_not_null().any()).collect().to_numpy().any())
    for chunk in read_chunks(source):
        chunk = chunk.with_columns(
            pl.col("chromosome").replace_strict(codes, default=None, return_dtype=pl.Int8),
            pl.col("effect_allele", "other_allele").str.to_uppercase(),
            pl.col("^info$").clip(0, 1),
            rsid=pl.col("snp").str.extract("^(rs[0-9]+)$"),
        )
        chunk, columns = keep_counting(chunk, _RULES, counts), [*_MANDATORY]
        if as_hazards:  # The standard error stays that of the logarithm.
            margin = pl.col("standard_error") * MARGIN_95
            ratios = {
                "hazard_ratio": pl.col("beta"),
                "ci_upper": pl.col("beta") + margin,
                "ci_lower": pl.col("beta") - margin,
            }
            chunk = chunk.with_columns(**{name: logarithm.exp() for name, logarithm in ratios.items()})
            columns = [*_MANDATORY[:4], "hazard_ratio", *_MANDATORY[5:], "ci_upper", "ci_lower"]
        yield printable(chunk).select(*columns, "rsid", "^info$", "n")


def _metadata(data: Path, genome_assembly: str, results: ExportSource) -> Record:
    run, trait = results.run, results.trait
    with data.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    study: Record = {}
    if trait is not None:
        size, cases = run["traits"][trait]["n"], run["traits"][trait].get("cases")
        sample = {"sample_size": size, "case_control_study": cases is not None}
        if cases is not None:
            sample |= {"case_count": cases, "control_count": size - cases}
        study = {"trait_description": [trait], "samples": [sample]}
    if results.caveat:
        study["author_notes"] = f"In this file, {results.caveat}."
    return {
        "date_metadata_last_modified": datetime.date.today(),
        "genome_assembly": genome_assembly,
        "coordinate_system": "1-based",
        **study,
        "data_file_name": data.name,
        "file_type": "GWAS-SSF v1.0",
        "data_file_md5sum": checksum,
        "analysis_software": f"{_SOFTWARE} {run.get('versions', {}).get(_SOFTWARE, __version__)}",
        "is_harmonised": False,
    }
