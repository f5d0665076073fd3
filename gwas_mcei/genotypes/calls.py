"""Counts of the alternate allele from VCF's GT and DS fields, which VCF Zarr shares."""

import numpy as np

from gwas_mcei.compiled import kernel

MISSING_ALLELE, NO_ALLELE = -1, -2
_DOSAGE_ROUNDING = 0.01
_UNTOLD = 0


@kernel
def count_alternates(alleles: np.ndarray, dosages: np.ndarray, counts: np.ndarray) -> bool:
    """Fill one biallelic variant's counts, scaled to 0..2 whatever the ploidy; return whether all were in range.

    alleles: (samples, ploidy) GT; a call that lacks any allele is missing. Without GT, it has no columns.
    dosages: (samples,) DS, which is used wherever it is not NaN. Without DS, it is empty.
    """
    largest, widest = 0, 2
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
        ploidies[sample], widest = _UNTOLD if ploidy == missing <= 1 else ploidy, max(widest, ploidy)
    # Haploid dosages run from 0 to 1, but some programs have doubled them already. A lone `.` is a haploid call to
    # PLINK 2 and a missing call of any ploidy to others, so it is haploid only in a record that tells ploidies apart.
    haploids_doubled = tells_ploidies = untold_above_one = False
    for sample in range(len(dosages)):
        is_above_one, is_uncertain = dosages[sample] > 1 + _DOSAGE_ROUNDING, np.isnan(counts[sample])
        haploids_doubled |= (ploidies[sample] == 1) & is_above_one
        untold_above_one |= (ploidies[sample] == _UNTOLD) & is_above_one
        tells_ploidies |= (ploidies[sample] == 1) | ((ploidies[sample] > 1) & is_uncertain & (dosages[sample] >= 0))
    untold = 1 if tells_ploidies and not untold_above_one else widest
    for sample in range(len(dosages)):
        ploidy = untold if ploidies[sample] == _UNTOLD else ploidies[sample]
        dosage = dosages[sample] * 2 / max(ploidy, 1 + haploids_doubled)
        if abs(dosage - 1) > 1 + 2 * _DOSAGE_ROUNDING:
            return False
        if not np.isnan(dosage):
            counts[sample] = min(max(dosage, 0), 2)
    return largest <= 1


def called_copies(alleles: np.ndarray) -> np.ndarray:
    """Return the ploidy of each GT along the last axis, or 0 where it lacks an allele."""
    return np.sum(alleles != NO_ALLELE, axis=-1, dtype=np.uint8) * (alleles != MISSING_ALLELE).all(axis=-1)
