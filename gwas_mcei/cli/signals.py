"""`gwas-mcei signals`."""

import argparse

from gwas_mcei.cli.genotype_options import genotypes_from
from gwas_mcei.cli.narrowing import hide_options
from gwas_mcei.cli.study_options import add_study_options, study_options
from gwas_mcei.study.signal_options import SCAN_ONLY, SignalOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_options(parser, out="folder for signals/ and signals.json; it may hold a scan", kind=SignalOptions)
    hide_options(parser, SCAN_ONLY)


def run(arguments: argparse.Namespace) -> None:
    genotypes = genotypes_from(arguments)
    from gwas_mcei.study.signal_stage import signals

    signals(genotypes, **study_options(arguments, SignalOptions))
