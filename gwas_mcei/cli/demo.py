"""`gwas-mcei demo`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="demo", metavar="DIR", help="folder for the cohort and results (default: demo)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seed of the cohort (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    from gwas_mcei.simulate.demo import run_demo

    print(run_demo(arguments.out, seed=arguments.seed))
