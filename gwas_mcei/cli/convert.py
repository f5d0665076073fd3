"""`gwas-mcei convert`: genotypes of any format to a store."""

import argparse

from gwas_mcei.cli.genotype_options import add_genotype_options, genotypes_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_genotype_options(parser)
    parser.add_argument("--out", required=True, metavar="STORE", help="folder to write; an earlier store is replaced")


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.genotypes.store import check_replaceable, convert

    check_replaceable(arguments.out)  # before a VCF is parsed in vain
    convert(genotypes_from(arguments), arguments.out)
