"""`gwas-mcei report`."""

import argparse


def add_figure_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the option that `report` and `compare` share."""
    parser.add_argument(
        "--figure-format", choices=["png", "pdf", "svg"], default="png", help="of the saved figures (png)"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder of a finished scan, of gene tests, or of both")
    parser.add_argument("--genotypes", nargs="+", metavar="PATH", help="for LD clumping, if the scan's have moved")
    parser.add_argument("--genes", metavar="FILE", help="GFF3, GTF or BED of the genes to name and draw (the scan's)")
    parser.add_argument("--labels", metavar="FILE", help="a sample table with a column to colour the confounder by")
    parser.add_argument("--label-name", metavar="NAME", help="that column's name")
    parser.add_argument(
        "--threshold",
        metavar="P",
        help="a p-value, bonferroni, effective or fdr (the scan's)",
    )
    parser.add_argument("--clump-r2", type=float, default=0.1, metavar="R2", help="least r2 with a lead (%(default)s)")
    parser.add_argument("--clump-kb", type=float, default=5000, metavar="KB", help="reach of a lead (%(default)s)")
    parser.add_argument("--top", type=int, default=12, metavar="N", help="traits that get figures (%(default)s)")
    parser.add_argument(
        "--regions", type=int, metavar="N", help="regional plots for each of those (10 with genes or signals, else 0)"
    )
    add_figure_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.genotypes.formats import open_genotypes
    from gwas_mcei.pages.report import report

    report(
        arguments.folder,
        genotypes=open_genotypes(arguments.genotypes) if arguments.genotypes else None,
        genes=arguments.genes,
        labels=arguments.labels,
        label_name=arguments.label_name,
        threshold=arguments.threshold,
        clump_r2=arguments.clump_r2,
        clump_kb=arguments.clump_kb,
        figure_format=arguments.figure_format,
        top=arguments.top,
        regions=arguments.regions,
    )
