"""Genome-wide association scans with confounders estimated by MCEI."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `gwas-mcei --help` imports no numerical library.
_HOMES = {
    "InputError": "errors",
    "Genotypes": "genotypes.source",
    "open_genotypes": "genotypes.formats",
    "convert": "genotypes.store",
    "fit": "association.api",
    "scan": "association.api",
    "load_model": "association.model",
    "read_results": "results.files",
    "gather": "results.gather",
    "compare": "results.comparison",
    "report": "results.page",
    "export": "results.ssf",
    "simulate_cohort": "simulate.cohort",
    "MCEI": "outcome.estimator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
