"""The options that name genotypes, which several commands share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gwas_mcei.genotypes.source import Genotypes

# option: format, what it takes, help
_SOURCES = {
    "bfile": ("bed", "PREFIX", "PLINK 1 fileset: .bed, .bim and .fam"),
    "pfile": ("pgen", "PREFIX", "PLINK 2 fileset: .pgen, .pvar and .psam"),
    "bgen": ("bgen", "FILE", "BGEN file"),
    "vcf": ("vcf", "FILE", "VCF, BCF or VCF Zarr"),
    "store": ("store", "STORE", "store written by gwas-mcei convert"),
}


def add_genotype_options(parser: argparse.ArgumentParser) -> None:
    """Add the options; exactly one format must be given."""
    group = parser.add_argument_group("genotypes", "Give one format. Several paths, one a chromosome, are joined.")
    sources = group.add_mutually_exclusive_group(required=True)
    for option, (_, metavar, summary) in _SOURCES.items():
        sources.add_argument(f"--{option}", nargs="+", action="extend", metavar=metavar, help=summary)
    sources.add_argument("--genotype-list", metavar="FILE", help="text file with one path or prefix a line")
    group.add_argument("--sample", metavar="FILE", help="Oxford .sample file with the IDs and sexes of a BGEN file")
    group.add_argument(
        "--ref-first", action="store_true", help="count the second allele of BGEN variants, not the first"
    )


def genotypes_from(arguments: argparse.Namespace) -> "Genotypes":
    """Open the genotypes that the options name."""
    from gwas_mcei.genotypes.formats import open_genotypes

    bgen_options = {"sample_file": arguments.sample, "ref_first": arguments.ref_first}
    for option, (format, _, _) in _SOURCES.items():
        if paths := getattr(arguments, option):
            return open_genotypes(paths, format=format, **bgen_options)
    return open_genotypes(arguments.genotype_list, format="list", **bgen_options)
