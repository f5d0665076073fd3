"""The options that `signals` adds to those of `scan`."""

from dataclasses import dataclass, fields

from gwas_mcei.errors import InputError
from gwas_mcei.study.options import TESTS, Options, _option, flag

SIGNALS = "signals"
# Of the options of a scan's tests, only these bear on signals.
_SHARED = ("mac", "min_info", "cis_window", "threshold")
SCAN_ONLY = [each.name for each in fields(Options) if each.metadata["stage"] == TESTS and each.name not in _SHARED]


@dataclass(frozen=True, kw_only=True, eq=False)
class SignalOptions(Options):
    """Each field is a keyword of `signals`, and with dashes an option of the command."""

    threshold: float | str = _option(
        SIGNALS, 5e-8, "fine-map around variants that reach this: a p-value, bonferroni or effective", metavar="P"
    )
    secondary_threshold: float = _option(
        SIGNALS, 1e-5, "largest joint p-value of a signal there", limits=(1e-300, 0.05), type=float
    )
    window_kb: float = _option(SIGNALS, 1000.0, "kilobases on each side of such a variant", limits=(0, 1e7), type=float)
    coverage: float = _option(SIGNALS, 0.95, "of a credible set", limits=(0.01, 0.9999), type=float)
    min_purity: float = _option(SIGNALS, 0.5, "least correlation within a credible set", limits=(0, 1), type=float)

    def __post_init__(self) -> None:
        super().__post_init__()
        if misplaced := [option for option in self.changed(TESTS) if option.name in SCAN_ONLY]:
            raise InputError(f"{flag(misplaced[0])} is an option of scan, not of signals")
        if self.interaction is not None:
            raise InputError("--interaction is an option of scan; signals fine-maps additive effects")
