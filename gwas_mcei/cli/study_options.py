"""The command-line form of the options that `fit` and `scan` share."""

import argparse
from dataclasses import fields
from typing import Any

from gwas_mcei.cli.genotype_options import add_genotype_options
from gwas_mcei.study.options import Options, flag

# PLINK's values for a filter that is named without one.
_BARE = {"maf": 0.01, "geno": 0.1, "mind": 0.1}
_LISTS = ("pheno_name", "time", "event", "entry", "covar_name", "categorical", "condition", "chr")


def add_study_options(
    parser: argparse.ArgumentParser, *, out: str, without: str | None = None, kind: type[Options] = Options
) -> None:
    """Add the genotypes, `--model`, `--out`, and every option but those of one stage."""
    parser.add_argument("--out", required=True, metavar="DIR", help=out)
    parser.add_argument("--model", metavar="DIR", help="reuse what gwas-mcei fit saved")
    add_genotype_options(parser)
    groups: dict[str, Any] = {}
    for option in fields(kind):
        parsing = {key: value for key, value in option.metadata.items() if key not in ("stage", "limits")}
        if (stage := option.metadata["stage"]) == without:
            continue
        if isinstance(option.default, bool):
            parsing["action"] = "store_false" if option.default else "store_true"
        elif option.default is not None:
            parsing["help"] += f" (default: {option.default})"
        if "type" in parsing:
            parsing["metavar"] = "N" if parsing["type"] is int else "X"
        if option.name in _BARE:
            parsing |= {"nargs": "?", "const": _BARE[option.name]}
        if option.name in _LISTS:
            parsing |= {"nargs": "+", "action": "extend"}
        if stage not in groups:
            groups[stage] = parser.add_argument_group(stage)
        groups[stage].add_argument(flag(option), dest=option.name, default=option.default, **parsing)


def study_options(arguments: argparse.Namespace, kind: type[Options] = Options) -> dict[str, Any]:
    """Return the keywords for `fit` or `scan`."""
    given = {
        name: getattr(arguments, name)
        for name in ("model", "out", *(f.name for f in fields(kind)))
        if name in arguments
    }
    return given | {name: ",".join(given[name]) for name in _LISTS if given[name] is not None}
