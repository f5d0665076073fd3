"""`gwas-mcei export`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="a result file, or the folder of a scan")
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="ends in .tsv or .tsv.gz; FILE-meta.yaml goes beside it"
    )
    parser.add_argument("--genome-assembly", required=True, metavar="BUILD", help="of the positions, such as GRCh38")
    parser.add_argument("--trait", metavar="NAME", help="the trait to take from a folder that holds several")
    parser.add_argument("--autosomes", type=int, metavar="N", help="read N+1 to N+4 as X, Y, XY and MT, as PLINK does")


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.results.ssf import export

    export(
        arguments.results,
        arguments.out,
        genome_assembly=arguments.genome_assembly,
        trait=arguments.trait,
        autosomes=arguments.autosomes,
    )
