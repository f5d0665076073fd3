"""Counts of the alternate allele from VCF's GT and DS fields, which VCF Zarr shares."""

import numpy as np

from gwas_mcei.compiled import kernel

MISSING_ALLELE, NO_ALLELE = -1, -2
_DOSAGE_ROUNDING = 0.01


@kernel
def count_alternates(alleles: np.ndarray, dosages: np.ndarray, counts: np.ndarray) -> bool:
    """Fill one biallelic variant's counts, scaled to 0..2 whatever the ploidy; return whether all were in range.

    alleles: (samples, ploidy) GT; a call that lacks any allele is missing. Without GT, it has no columns.
    dosages: (samples,) DS, which is used wherever it is not NaN. Without DS, it is empty.
    """
    largest, haploids_doubled = 0, False
    ploidies = np.empty(len(counts), np.int32)
    for sample in range(len(counts)):
        ploidy = alternates = missing = 0
        for copy in range(alleles.shape[1]):
            allele = alleles[sample, copy]
            ploidy += allele != NO_ALLELE
            alternates += allele > 0
            missing += allele == MISSING_ALLELE
            largest = max(largest, allele)
        counts[sample] = np.nan if missing or not ploidy else np.float32(2 * alternates) / np.float32(ploidy)
        # A lone `.` is how many programs write a missing diploid call, so it says nothing of ploidy.
        ploidies[sample] = 2 if ploidy == missing <= 1 else ploidy
    # Haploid dosages run from 0 to 1, but some programs have doubled them already.
    for sample in range(len(dosages)):
        haploids_doubled |= (ploidies[sample] == 1) & (dosages[sample] > 1 + _DOSAGE_ROUNDING)
    for sample in range(len(dosages)):
        dosage = dosages[sample] * 2 / max(ploidies[sample], 1 + haploids_doubled)
        if abs(dosage - 1) > 1 + 2 * _DOSAGE_ROUNDING:
            return False
        if not np.isnan(dosage):
            counts[sample] = min(max(dosage, 0), 2)
    return largest <= 1
