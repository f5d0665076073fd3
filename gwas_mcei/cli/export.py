"""`gwas-mcei export`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="a result file, or the folder of a scan")
    parser.add_argument("--out", required=True, metavar="FILE", help="for ssf it ends in .tsv or .tsv.gz")
    parser.add_argument(
        "--format",
        choices=["ssf", "ldsc", "metal", "plink", "cojo", "prscs"],
        default="ssf",
        help="GWAS-SSF, or what LDSC, METAL, PLINK's --meta-analysis, GCTA-COJO or PRS-CS reads (ssf)",
    )
    parser.add_argument("--genome-assembly", metavar="BUILD", help="for ssf: that of the positions, such as GRCh38")
    parser.add_argument("--trait", metavar="NAME", help="the trait to take from a folder that holds several")
    parser.add_argument("--autosomes", type=int, metavar="N", help="for ssf: read N+1 to N+4 as X, Y, XY and MT")


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.results.exports import export

    export(
        arguments.results,
        arguments.out,
        format=arguments.format,
        genome_assembly=arguments.genome_assembly,
        trait=arguments.trait,
        autosomes=arguments.autosomes,
    )
