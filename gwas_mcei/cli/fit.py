"""`gwas-mcei fit`."""

import argparse

from gwas_mcei.cli.genotype_options import genotypes_from
from gwas_mcei.cli.study_options import add_study_options, study_options
from gwas_mcei.study.fit_options import FitOptions
from gwas_mcei.study.options import TESTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_options(parser, out="folder for the model", without=TESTS, kind=FitOptions)


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.study.api import fit

    fit(genotypes_from(arguments), **study_options(arguments, FitOptions))
