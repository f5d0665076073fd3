"""The `gwas-mcei` command: picks a subcommand, and turns errors into one line."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from gwas_mcei.errors import InputError
from gwas_mcei.version import __version__

# Each has a module of its name here, with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "scan": "test every variant against every trait",
    "sets": "test genes, or other sets of rare variants, against every trait",
    "signals": "find each trait's independent signals and their credible sets",
    "fit": "fit and save the confounder, and the null models of any traits",
    "predict": "score any samples with a fitted model",
    "convert": "write genotypes to a chunked zarr store",
    "gather": "join the results of scattered scans",
    "report": "draw the report and figures of a finished scan",
    "compare": "compare result files, ours or other tools'",
    "export": "write results as GWAS-SSF, or for LDSC, METAL, PLINK, GCTA-COJO or PRS-CS",
    "effects": "estimate the effects of many treatments in a table",
    "simulate": "write a cohort with known truth",
    "demo": "simulate a cohort, scan it and say what was recovered",
}


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Return the parser, with the options of the command that `argv` names."""
    parser = argparse.ArgumentParser(prog="gwas-mcei", description="Genome-wide association scans with MCEI.")
    parser.add_argument("--version", action="version", version=f"gwas-mcei {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = import_module(f"gwas_mcei.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def console() -> None:
    """Run as a process of its own."""
    # Collecting garbage among the libraries' own objects, at import and at exit, would take most of a second.
    gc.set_threshold(500_000)
    sys.unraisablehook = _show_unless_os_error
    status = main()
    gc.freeze()
    sys.exit(status)


def _show_unless_os_error(unraisable: "sys.UnraisableHookArgs") -> None:
    """A library's file that met a full disk fails again when it is collected, after the error has had its line."""
    if not isinstance(unraisable.exc_value, OSError):
        sys.__unraisablehook__(unraisable)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else [str(word) for word in argv]
    arguments = build_parser(argv).parse_args(argv)
    if threads := getattr(arguments, "threads", None):  # Polars sizes its pool once, when it is first used.
        os.environ.setdefault("POLARS_MAX_THREADS", str(max(threads, 1)))
    log, handler = logging.getLogger("gwas_mcei"), logging.StreamHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        arguments.run(arguments)
    except (InputError, OSError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0
