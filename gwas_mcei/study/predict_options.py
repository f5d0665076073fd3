"""The options of `predict`."""

from dataclasses import dataclass, fields

from gwas_mcei.errors import InputError
from gwas_mcei.study.fit_options import PREDICTION
from gwas_mcei.study.options import RUNNING, Options, _option, flag

_SHARED = ("pheno_name", "keep", "remove", "id_column", "extract", "exclude", "chr")
FITTING_ONLY = [
    each.name
    for each in fields(Options)
    if each.name == "device" or (each.metadata["stage"] != RUNNING and each.name not in _SHARED)
]


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictOptions(Options):
    """The keywords of `predict`: these, and those of `scan` that choose traits, samples, variants and threads."""

    min_shared: float = _option(
        PREDICTION, 0.75, "least share of a trait's weight that the genotypes must have", limits=(0, 1), type=float
    )
    ancestry: bool = _option(PREDICTION, True, "leave out what z predicts beyond the kinship")

    def __post_init__(self) -> None:
        for option in self.changed(*{each.metadata["stage"] for each in fields(self)}):
            if option.name in FITTING_ONLY:
                raise InputError(f"{flag(option)} is not an option of predict")
        super().__post_init__()
