"""`gwas-mcei simulate`"""

import argparse
from typing import Any

# Flag, keyword of `simulate_cohort`, type and help. The function holds the defaults.
OPTIONS = [
    ("--samples", "n_samples", int, "number of samples (default 2000)"),
    ("--variants", "n_variants", int, "number of variants (default 20000)"),
    ("--seed", "seed", int, "the same seed gives the same files (default 0)"),
    ("--chromosomes", "n_chromosomes", int, "number of chromosomes (default 22)"),
    ("--populations", "n_populations", int, "number of populations (default 3)"),
    ("--fst", "fst", float, "Fst between populations (default 0.05)"),
    ("--admixed", "admixed", float, "share of families with mixed ancestry (default 0.1)"),
    ("--cline", "cline", float, "Fst between the ends of a spatial cline (default 0)"),
    ("--siblings", "siblings", float, "share of samples in sibships (default 0.1)"),
    ("--sibship-size", "sibship_size", int, "samples in each sibship (default 2)"),
    ("--duplicates", "duplicates", float, "share of samples that repeat another's genotypes (default 0)"),
    ("--ld-block", "ld_block", int, "variants in each LD block; 1 for no LD (default 10)"),
    ("--missing", "missing", float, "share of missing calls (default 0.005)"),
    ("--rare", "rare", float, "share of variants with an ancestral frequency under 0.01 (default 0.1)"),
    ("--causal", "n_causal", int, "causal variants for each trait (default 20)"),
    ("--heritability", "heritability", float, "share of variance from causal variants (default 0.4)"),
    ("--ancestry-effect", "ancestry_effect", float, "share of variance from ancestry's environment (default 0.1)"),
    ("--prevalence", "prevalence", float, "share of samples with the disease (default 0.2)"),
]
SWITCHES = {"inbred": "make every sample a homozygous line", "inversion": "put a long inversion on chromosome 1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="PREFIX", help="write PREFIX.bed, PREFIX.pheno.tsv and so on")
    for flag, keyword, kind, summary in OPTIONS:
        metavar = "N" if kind is int else "X"
        parser.add_argument(flag, dest=keyword, type=kind, default=argparse.SUPPRESS, metavar=metavar, help=summary)
    for keyword, summary in SWITCHES.items():
        parser.add_argument(f"--{keyword}", action="store_true", help=summary)


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.simulate.cohort import simulate_cohort

    keywords = [keyword for _, keyword, _, _ in OPTIONS] + list(SWITCHES)
    options: dict[str, Any] = {keyword: getattr(arguments, keyword) for keyword in keywords if keyword in arguments}
    simulate_cohort(arguments.out, **options)
