"""Write hard calls as an imputation would give them: an 8-bit BGEN with its index, and a PGEN with dosages.

python workflows/imputed.py --bfile PREFIX --out PREFIX [--first VARIANTS]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gwas_mcei import Genotypes, open_genotypes
from gwas_mcei.genotypes.formats import GenotypeSource
from gwas_mcei.spans import spans

BLOCK_CALLS = 1 << 20


def imputed_haplotypes(genotypes: Genotypes, seed: int) -> Iterator[np.ndarray]:
    """Yield each variant's (2, samples) probabilities that a haplotype has the effect allele.

    A share of haplotypes is in doubt, a larger one at common variants, and most doubts are slight. As in real
    imputations, rare variants come out less well.
    """
    rng, n_samples = np.random.default_rng(seed), genotypes.n_samples
    for span in spans(genotypes.n_variants, max(1, BLOCK_CALLS // n_samples)):
        for counts in genotypes.dense(np.arange(span.start, span.stop)):
            haplotypes = np.array([counts >= 1, counts == 2], np.float32)
            frequency = np.nansum(counts) / max(2 * np.sum(counts >= 0), 1)
            haplotypes[:, np.isnan(counts)] = frequency
            share = rng.beta(2, 6) * (4 * frequency * (1 - frequency)) ** 0.75
            doubted = rng.integers(2 * n_samples, size=rng.binomial(2 * n_samples, share))
            haplotypes.flat[doubted] = np.abs(haplotypes.flat[doubted] - 0.8 * rng.random(len(doubted)) ** 4)
            yield haplotypes


def write_bgen(source: GenotypeSource, prefix: Path | str, *, seed: int = 0, compression: str = "zlib") -> Path:
    """Write PREFIX.bgen, .bgen.bgi and .sample, as UK Biobank's are but with the effect allele first."""
    import bgen

    genotypes, path = open_genotypes(source), Path(f"{prefix}.bgen")
    with bgen.BgenWriter(path, genotypes.n_samples, compression=compression) as writer:
        for one, (left, right) in zip(
            genotypes.variants.itertuples(), imputed_haplotypes(genotypes, seed), strict=True
        ):
            both, neither = left * right, (1 - left) * (1 - right)
            probabilities = np.column_stack([both, np.maximum(1 - both - neither, 0), neither]).astype(float)
            alleles = [one.effect_allele, one.other_allele]
            writer.add_variant(one.id, one.id, one.chromosome, one.position, alleles, probabilities, bit_depth=8)
    rows = "".join(f"{fid or iid} {iid} 0 {sex}\n" for fid, iid, sex in genotypes.samples.to_numpy())
    Path(f"{prefix}.sample").write_text(f"ID_1 ID_2 missing sex\n0 0 0 D\n{rows}")
    return path


def write_pgen(source: GenotypeSource, prefix: Path | str, *, seed: int = 0) -> Path:
    """Write PREFIX.pgen, .pvar and .psam. With the same seed, the dosages are the BGEN's up to its rounding."""
    import pgenlib

    genotypes, path = open_genotypes(source), Path(f"{prefix}.pgen")
    with pgenlib.PgenWriter(
        bytes(path), genotypes.n_samples, genotypes.n_variants, False, dosage_present=True
    ) as writer:
        for left, right in imputed_haplotypes(genotypes, seed):
            writer.append_dosages(np.round(left + right, 3))  # as imputation servers print them
    variants = genotypes.variants[["chromosome", "position", "id", "other_allele", "effect_allele"]]
    variants.to_csv(f"{prefix}.pvar", sep="\t", index=False, header=["#CHROM", "POS", "ID", "REF", "ALT"])
    samples = genotypes.samples.replace({"fid": {"": "0"}})
    samples.to_csv(f"{prefix}.psam", sep="\t", index=False, header=["#FID", "IID", "SEX"])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bfile", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, help="write only so many variants")
    arguments = parser.parse_args()
    whole = open_genotypes(arguments.bfile)
    genotypes = replace(whole, variants=whole.variants[: arguments.first])
    for write in write_bgen, write_pgen:
        write(genotypes, arguments.out, seed=arguments.seed)


if __name__ == "__main__":
    main()
