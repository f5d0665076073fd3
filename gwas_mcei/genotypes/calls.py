"""Counts of the alternate allele from VCF's GT and DS fields, which VCF Zarr shares."""

import numba
import numpy as np

MISSING_ALLELE, NO_ALLELE = -1, -2
_DOSAGE_ROUNDING = 0.01


@numba.njit(cache=True, nogil=True)
def count_alternates(alleles: np.ndarray, dosages: np.ndarray, counts: np.ndarray) -> bool:
    """Fill one biallelic variant's counts, scaled to 0..2 whatever the ploidy; return whether all were in range.

    alleles: (samples, ploidy) GT; a call that lacks any allele is missing. Without GT, it has no columns.
    dosages: (samples,) DS, which is used wherever it is not NaN. Without DS, it is empty.
    """
    largest = 0
    for sample in range(len(counts)):
        ploidy = alternates = missing = 0
        for allele in alleles[sample]:
            ploidy += allele != NO_ALLELE
            alternates += allele > 0
            missing += allele == MISSING_ALLELE
            largest = max(largest, allele)
        counts[sample] = np.nan if missing or not ploidy else np.float32(2 * alternates) / np.float32(ploidy)
    # Haploid dosages run from 0 to 1, but some programs have doubled them already.
    doubled = False
    for sample in range(len(dosages)):
        doubled |= _ploidy(alleles[sample]) == 1 and dosages[sample] > 1 + _DOSAGE_ROUNDING
    for sample in range(len(dosages)):
        if not np.isnan(dosages[sample]):
            ploidy = _ploidy(alleles[sample])
            dosage = dosages[sample] * 2 / (2 if doubled and ploidy == 1 else ploidy)
            if abs(dosage - 1) > 1 + 2 * _DOSAGE_ROUNDING:
                return False
            counts[sample] = min(max(dosage, 0), 2)
    return largest <= 1


@numba.njit(cache=True, nogil=True, inline="always")
def _ploidy(call: np.ndarray) -> int:
    """A lone `.` is how many programs write a missing diploid call, so it says nothing of ploidy."""
    ploidy = 0
    for allele in call:
        ploidy += allele != NO_ALLELE
    return 2 if ploidy == 0 or (ploidy == 1 and call[0] == MISSING_ALLELE) else ploidy
