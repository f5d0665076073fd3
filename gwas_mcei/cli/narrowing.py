"""For a command that takes only some of a scan's options."""

import argparse
from collections.abc import Container


def hide_options(parser: argparse.ArgumentParser, names: Container[str]) -> None:
    """Take options out of the help. They are still parsed, so that they are refused by name."""
    for action in parser._actions:
        if action.dest in names:
            action.help = argparse.SUPPRESS
