"""The options that `fit` adds to those of `scan`."""

from dataclasses import dataclass

from gwas_mcei.errors import InputError
from gwas_mcei.study.methods import METHODS
from gwas_mcei.study.options import Options, _option

PREDICTION = "prediction"
MOST_TRAITS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class FitOptions(Options):
    """Each field is a keyword of `fit`, and with dashes an option of the command."""

    predictors: str = _option(
        PREDICTION,
        "auto",
        f"save weights for predict; auto does for up to {MOST_TRAITS} traits",
        choices=("auto", "yes", "no"),
    )
    cross_validate: int | None = _option(
        PREDICTION, None, "report the accuracy of prediction over this many folds", limits=(2, 100), type=int
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cross_validate is None and self.predictors != "yes":
            return
        name = "--cross-validate" if self.cross_validate else "--predictors yes"
        if self.kinship is not None or (self.method and not METHODS[self.method].polygenic):
            raise InputError(f"{name} needs the polygenic term of --method mcei or lmm, and no --kinship")
