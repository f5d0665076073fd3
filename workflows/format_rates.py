"""Compare the rate of a scan of each format with that of its reader library alone. Needs plink2.

    python workflows/format_rates.py --work DIR

Both sides are timed inside one process, after imports. The scan tests one trait against a saved model.
"""

import argparse
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bgen
import cyvcf2
import numpy as np
import pandas_plink
import pgenlib

import gwas_mcei


def read_bed(path: Path) -> None:
    calls = pandas_plink.read_plink(str(path.with_suffix("")), verbose=False)[2]
    calls.map_blocks(lambda block: block[:1, :1]).compute()


def read_pgen(path: Path) -> None:
    with pgenlib.PgenReader(bytes(path)) as reader:
        block = np.empty((256, reader.get_raw_sample_ct()), np.int8)
        for start in range(0, reader.get_variant_ct(), len(block)):
            reader.read_range(start, min(start + len(block), reader.get_variant_ct()), block)


def read_bgen(path: Path) -> None:
    with bgen.BgenReader(str(path), delay_parsing=True) as reader:
        for variant in reader:
            _ = variant.alt_dosage


def read_vcf(path: Path) -> None:
    for variant in cyvcf2.VCF(str(path), gts012=True, strict_gt=True):
        _ = variant.gt_types


FORMATS: dict[str, tuple[list[str], Callable[[Path], None]]] = {
    "bed": (["--make-bed"], read_bed),
    "pgen": (["--make-pgen"], read_pgen),
    "bgen": (["--export", "bgen-1.2", "bits=8"], read_bgen),
    "vcf.gz": (["--export", "vcf", "bgz"], read_vcf),
    "bcf": (["--export", "bcf"], read_vcf),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--variants", type=int, default=20_000)
    arguments = parser.parse_args()
    cohort = gwas_mcei.simulate_cohort(
        arguments.work / "rates", n_samples=arguments.samples, n_variants=arguments.variants
    )
    model = gwas_mcei.fit(cohort.prefix, pheno=cohort.pheno, covar=cohort.covar, pheno_name="trait")
    gwas_mcei.scan(cohort.prefix, model=model)
    millions = arguments.samples * arguments.variants / 1e6
    print("| format | reader, million genotypes/s | scan | ratio |\n|---|---|---|---|")
    for suffix, (export, read) in FORMATS.items():
        stem = arguments.work / f"rates_{suffix[:4].strip('.')}"
        subprocess.run(["plink2", "--bfile", cohort.prefix, *export, "--out", stem], check=True, capture_output=True)
        path = Path(f"{stem}.{suffix}")
        alone, scanned = seconds(partial(read, path)), seconds(partial(gwas_mcei.scan, path, model=model))
        print(f"| {suffix} | {millions / alone:.0f} | {millions / scanned:.0f} | {alone / scanned:.2f} |", flush=True)


if __name__ == "__main__":
    main()
