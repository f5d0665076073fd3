"""`gwas-mcei predict`."""

import argparse

from gwas_mcei.cli.genotype_options import genotypes_from
from gwas_mcei.cli.narrowing import hide_options
from gwas_mcei.cli.study_options import add_study_options, study_options
from gwas_mcei.study.predict_options import FITTING_ONLY, PredictOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="also write the weights, for plink2 --score")
    add_study_options(parser, out="table of FID, IID and a score for each trait", kind=PredictOptions)
    hide_options(parser, FITTING_ONLY)
    actions = {action.dest: action for action in parser._actions}
    actions["out"].metavar, actions["model"].required = "FILE", True


def run(arguments: argparse.Namespace) -> None:
    genotypes = genotypes_from(arguments)
    from gwas_mcei.study.predict_stage import predict

    predict(genotypes, weights=arguments.weights, **study_options(arguments, PredictOptions))
