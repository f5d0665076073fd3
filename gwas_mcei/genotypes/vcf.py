"""VCF and BCF, parsed once by cyvcf2."""

from pathlib import Path
from typing import Any

import numpy as np

from gwas_mcei.errors import InputError, import_extra
from gwas_mcei.genotypes.calls import count_alternates
from gwas_mcei.genotypes.files import WatchedFile, read_as
from gwas_mcei.genotypes.metadata import VariantCollector, sample_table
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.genotypes.spool import Spool
from gwas_mcei.progress import progress_bar

_BATCH_CALLS = 1 << 17
# Every bgzip file ends in this empty block (SAM specification, section 4.1.2).
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_NO_DOSAGES = np.empty(0, np.float32)


def open_vcf(path: Path) -> Genotypes:
    """Parse the whole file. Counts are of ALT, from DS where there is one, and else from GT."""
    cyvcf2 = import_extra("cyvcf2", extra="vcf", purpose="Reading VCF and BCF")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    with WatchedFile.at(path).unchanged():
        _check_bgzip_end(path)
        with read_as(path, "VCF or BCF"):
            records = cyvcf2.VCF(str(path))
            samples = sample_table(path, iid=records.samples)
        spool, variants = Spool(path, len(samples)), VariantCollector(path)
        try:
            _parse(records, path, spool, variants)
        finally:
            records.close()
    return Genotypes(samples, variants.table(), spool.finish(), files=(path,), has_dosages=spool.has_dosages)


def _parse(records: Any, path: Path, spool: Spool, variants: VariantCollector) -> None:
    n_samples = len(records.samples)
    batch = np.empty((max(1, _BATCH_CALLS // n_samples), n_samples), np.float32)
    filled, record = len(batch), None
    with progress_bar(f"Reading {path.name}", total=0) as bar:
        while filled == len(batch):
            filled = 0
            with read_as(lambda: f"{path}, record {variants.count + 1:,},", "VCF or BCF"):
                for counts, record in zip(batch, records, strict=False):
                    alternates = record.ALT
                    if len(alternates) > 1:
                        counts[:] = np.nan
                    elif fault := _count(record, counts):
                        where = f"record {variants.count + 1:,} at {record.CHROM}:{record.POS}"
                        raise InputError(f"{path}, {where}: {fault}")
                    variants.add(record.CHROM, record.ID, record.POS, effect=alternates, other=record.REF)
                    filled += 1
            spool.append(batch[:filled])
            bar.update(filled)
    # htslib takes a line that stops before its calls for a record without any.
    if record is not None and not {"GT", "DS"} & {*record.FORMAT}:
        raise InputError(f"{path}: the last record has neither GT nor DS: the file is truncated, or lacks both fields")


def _count(record: Any, counts: np.ndarray) -> str:
    """Fill a biallelic record's counts, or say what is wrong with it."""
    fields = record.FORMAT
    # The last column tells the phase.
    alleles = record.genotype.array()[:, :-1] if "GT" in fields else np.empty((len(counts), 0), np.int16)
    dosages = record.format("DS") if "DS" in fields else None
    if dosages is not None and (dosages.dtype != np.float32 or dosages.shape != (len(counts), 1)):
        return "DS must be one number a sample, declared in the header with Type=Float"
    if len(alleles) != len(counts):
        return "it does not have one call a sample"
    if not count_alternates(alleles, _NO_DOSAGES if dosages is None else dosages[:, 0], counts):
        return "a GT names an allele that ALT lacks, or a DS is negative or above the ploidy"
    return ""


def _check_bgzip_end(path: Path) -> None:
    """htslib only warns of a file that was cut between two blocks."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(0, path.stat().st_size - len(_BGZIP_END)))
        if start[:4] == _BGZIP_END[:4] and start[12:14] == b"BC" and file.read() != _BGZIP_END:
            raise InputError(f"{path} lacks bgzip's end-of-file mark, so it is truncated: copy it again")
