"""`gwas-mcei compare`."""

import argparse

from gwas_mcei.cli.report import add_figure_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        metavar="RESULTS",
        help="two or more scan folders, or result files of gwas-mcei, GEMMA, JAMMA, BOLT-LMM, REGENIE, PLINK 2, "
        "fastGWA, SAIGE or FaST-LMM; each is set against the first",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the page, tables and figures")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="what to call each result (its method or tool)")
    parser.add_argument("--trait", metavar="NAME", help="the trait to take from scan folders that hold several")
    parser.add_argument(
        "--window-kb", type=float, default=1000, metavar="KB", help="widest gap in a locus (%(default)s)"
    )
    parser.add_argument("--threshold", type=float, default=5e-8, metavar="P", help="significance level (%(default)s)")
    add_figure_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.pages.comparison import compare

    comparison = compare(
        arguments.results,
        arguments.out,
        names=arguments.names,
        trait=arguments.trait,
        threshold=arguments.threshold,
        window_kb=arguments.window_kb,
        figure_format=arguments.figure_format,
    )
    print(comparison)
