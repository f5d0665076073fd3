"""Genome-wide association scans with confounders estimated by MCEI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gwas_mcei.version import __version__ as __version__

if TYPE_CHECKING:
    from gwas_mcei.effects.estimator import MCEI as MCEI
    from gwas_mcei.errors import InputError as InputError
    from gwas_mcei.genotypes.formats import open_genotypes as open_genotypes
    from gwas_mcei.genotypes.source import Genotypes as Genotypes
    from gwas_mcei.genotypes.store import convert as convert
    from gwas_mcei.pages.comparison import compare as compare
    from gwas_mcei.pages.report import report as report
    from gwas_mcei.results.exports import export as export
    from gwas_mcei.results.files import read_results as read_results
    from gwas_mcei.results.gather import gather as gather
    from gwas_mcei.results.scan import Scan as Scan
    from gwas_mcei.results.sets import SetScan as SetScan
    from gwas_mcei.results.sets import read_sets as read_sets
    from gwas_mcei.results.signals import Signals as Signals
    from gwas_mcei.results.signals import read_signals as read_signals
    from gwas_mcei.simulate.cohort import simulate_cohort as simulate_cohort
    from gwas_mcei.study.api import fit as fit
    from gwas_mcei.study.api import scan as scan
    from gwas_mcei.study.model.saved import Model as Model
    from gwas_mcei.study.model.saved import load_model as load_model
    from gwas_mcei.study.options import Options as Options
    from gwas_mcei.study.predict_stage import predict as predict
    from gwas_mcei.study.set_options import SetOptions as SetOptions
    from gwas_mcei.study.set_stage import sets as sets
    from gwas_mcei.study.signal_options import SignalOptions as SignalOptions
    from gwas_mcei.study.signal_stage import signals as signals


# Names load on first use, so that `gwas-mcei --help` imports no numerical library.
_HOMES = {
    "InputError": "errors",
    "Genotypes": "genotypes.source",
    "open_genotypes": "genotypes.formats",
    "convert": "genotypes.store",
    "Options": "study.options",
    "Scan": "results.scan",
    "Model": "study.model.saved",
    "fit": "study.api",
    "scan": "study.api",
    "sets": "study.set_stage",
    "SetOptions": "study.set_options",
    "SetScan": "results.sets",
    "signals": "study.signal_stage",
    "SignalOptions": "study.signal_options",
    "Signals": "results.signals",
    "read_signals": "results.signals",
    "predict": "study.predict_stage",
    "read_sets": "results.sets",
    "load_model": "study.model.saved",
    "read_results": "results.files",
    "gather": "results.gather",
    "compare": "pages.comparison",
    "report": "pages.report",
    "export": "results.exports",
    "simulate_cohort": "simulate.cohort",
    "MCEI": "effects.estimator",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
