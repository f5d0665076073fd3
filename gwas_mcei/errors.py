"""The errors that users can put right."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad or ambiguous input. The message is one line that names the place, the cause and the way out."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'{purpose} needs {module}: run pip install ".[{extra}]" in the gwas-mcei folder') from error
