"""The options of `fit` and `scan`, stated once for Python and the command line."""

import os
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeAlias

from gwas_mcei.errors import InputError
from gwas_mcei.study.methods import DEFAULT_METHOD, METHODS
from gwas_mcei.tables.names import Names

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "PathLike | pd.DataFrame | None"

# What an option bears on: the samples, the confounder, the traits' null models, the choice of variants,
# the tests, or only how the work is done.
SAMPLES, CONFOUNDER, TRAITS, VARIANTS, TESTS, RUNNING = (
    "samples",
    "confounder",
    "traits",
    "variants",
    "tests",
    "running",
)
# These say how to read the inputs, so each step takes them and no model settles them.
INPUTS = "inputs"


def _option(stage: str, default: Any, summary: str, **parsing: Any) -> Any:
    return field(default=default, metadata={"stage": stage, "help": summary, **parsing})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Each field is a keyword of `fit` and `scan`, and with dashes an option of the commands."""

    pheno: Table = _option(TRAITS, None, "table or BED of traits (default: the .fam's or .psam's)", metavar="FILE")
    pheno_name: Names = _option(TRAITS, None, "traits to use (default: all)", metavar="A,B")
    trait_type: str = _option(TRAITS, "auto", "how to read the traits", choices=("auto", "quantitative", "binary"))
    time: Names = _option(TRAITS, None, "columns of times to an event, or to censoring", metavar="A,B")
    event: Names = _option(TRAITS, None, "for each of those, the column that says which it was", metavar="A,B")
    entry: Names = _option(TRAITS, None, "columns of the times at which samples came under study", metavar="A,B")
    repeated: bool = _option(TRAITS, False, "let a sample have many rows, such as plots or visits")
    minus_nine: str = _option(
        TRAITS, "auto", "what codes such as -9 and -999 mean", choices=("auto", "missing", "value")
    )
    inverse_normal: bool = _option(TRAITS, False, "replace quantitative traits by the normal quantiles of their ranks")
    covar: Table = _option(TRAITS, None, "table of covariates", metavar="FILE")
    covar_name: Names = _option(TRAITS, None, "covariates to use (default: all)", metavar="A,B")
    categorical: Names = _option(TRAITS, None, "numeric covariates that are categories", metavar="A,B")
    interaction: str | None = _option(
        TRAITS, None, "test whether effects differ with this covariate, or with z", metavar="NAME"
    )
    condition: Names = _option(TRAITS, None, "variants to use as covariates, by ID or as 1:500:A:G", metavar="ID,ID")
    method: str | None = _option(
        TRAITS, None, "MCEI or a baseline (default: mcei, or the model's)", choices=tuple(METHODS)
    )
    kinship: PathLike | None = _option(TRAITS, None, "GEMMA, GCTA or PLINK kinship, for --method lmm", metavar="FILE")
    loco: bool = _option(TRAITS, True, "keep the tested chromosome in the polygenic term")
    sparse: bool = _option(TRAITS, True, "never use the sparse prior")

    max_dim: int = _option(CONFOUNDER, 32, "most dimensions of z", limits=(0, 200), type=int)
    rare: bool = _option(CONFOUNDER, True, "fit z on common variants alone")
    sequence: Any = _option(CONFOUNDER, None, "other genotypes of the samples, for z's rare variants", metavar="PATH")
    pcs: int = _option(CONFOUNDER, 10, "components for --method pca", limits=(1, 200), type=int)
    encoder: str = _option(CONFOUNDER, "linear", "the confounder's encoder", choices=("linear", "mlp"))
    decoder: str = _option(CONFOUNDER, "gaussian", "the confounder's decoder", choices=("gaussian", "binomial"))
    seed: int = _option(CONFOUNDER, 0, "seed of every random choice", limits=(0, 2**63 - 1), type=int)

    id_column: str | None = _option(
        INPUTS, None, "tables' column of sample IDs (default: IID, or the one that matches)", metavar="NAME"
    )
    sex: Table = _option(INPUTS, None, "table of samples' sexes (default: the genotypes')", metavar="FILE")

    keep: Table = _option(SAMPLES, None, "samples to keep", metavar="FILE")
    remove: Table = _option(SAMPLES, None, "samples to remove", metavar="FILE")
    mind: float = _option(SAMPLES, 1.0, "most missing calls in a sample, as a share", limits=(0, 1), type=float)

    extract: PathLike | Sequence[str] | None = _option(VARIANTS, None, "variant IDs to use", metavar="FILE")
    exclude: PathLike | Sequence[str] | None = _option(VARIANTS, None, "variant IDs to leave out", metavar="FILE")
    chr: Names = _option(VARIANTS, None, "chromosomes to use", metavar="1-4,X")
    from_bp: int | None = _option(VARIANTS, None, "first position to use", type=int)
    to_bp: int | None = _option(VARIANTS, None, "last position to use", type=int)
    maf: float = _option(VARIANTS, 0.0, "least minor allele frequency", limits=(0, 0.5), type=float)
    geno: float = _option(VARIANTS, 1.0, "most missing calls in a variant, as a share", limits=(0, 1), type=float)
    autosomes: int | None = _option(VARIANTS, None, "the species' number of autosomes", limits=(1, 10**6), type=int)

    coding: str = _option(
        TESTS,
        "additive",
        "how copies of the effect allele count",
        choices=("additive", "dominant", "recessive", "genotypic"),
    )
    mac: float = _option(TESTS, 5.0, "least minor allele count", limits=(0, 10**9), type=float)
    min_info: float = _option(TESTS, 0.0, "least imputation info of a dosage", limits=(0, 1), type=float)
    cis_window: int | None = _option(
        TESTS, None, "test each trait of a phenotype BED within this many bases of it", limits=(0, 10**10), type=int
    )
    max_p: float | None = _option(TESTS, None, "write only the rows with at most this p-value", type=float)
    out_format: str = _option(
        TESTS,
        "tsv",
        "format of the result files; a dataset is one Parquet table of all traits",
        choices=("tsv", "tsv.gz", "parquet", "dataset"),
    )
    report: bool = _option(TESTS, True, "skip report.html and the figures")
    threshold: float | str = _option(
        TESTS, 5e-8, "the report's significance level: a p-value, bonferroni, effective or fdr", metavar="P"
    )
    genes: PathLike | None = _option(TESTS, None, "GFF3, GTF or BED of the genes, for the report", metavar="FILE")
    labels: Table = _option(TESTS, None, "table of sample labels that colour z in the report", metavar="FILE")
    label_name: str | None = _option(TESTS, None, "the column of --labels (default: the first)", metavar="NAME")

    threads: int | None = _option(RUNNING, None, "threads (default: the cores granted)", limits=(1, 10**5), type=int)
    memory: int | str | None = _option(
        RUNNING, None, "memory to plan for (default: 8G, or 3/4 of the grant)", metavar="2G"
    )
    device: str = _option(RUNNING, "cpu", "where the genotypes are multiplied", metavar="cpu|cuda")
    scheduler: Any = _option(RUNNING, None, "address of a dask scheduler", metavar="ADDRESS")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata.get("choices")
            if value is None:
                continue
            if choices and value not in choices:
                raise InputError(f"{flag(option)} must be one of {', '.join(choices)}, not {value}")
            if (limits := option.metadata.get("limits")) and not limits[0] <= value <= limits[1]:
                raise InputError(f"{flag(option)} must lie between {limits[0]} and {limits[1]}, not {value}")
        if self.max_p is not None and not 1e-300 <= self.max_p < 1:
            raise InputError(f"--max-p must be a p-value below 1 and at least 1e-300, not {self.max_p}")
        if self.sequence is not None and not (self.rare and METHODS[self.method or DEFAULT_METHOD.name].recent):
            raise InputError("--sequence is for the rare variants of --method mcei, and not for --no-rare")
        if (self.time is None) != (self.event is None) or (self.entry is not None and self.time is None):
            raise InputError("a time to an event needs both --time and --event, and may have --entry")
        if self.coding == "genotypic" and self.interaction is not None:
            raise InputError("--interaction takes one effect of a variant, and --coding genotypic has two")
        if self.kinship is not None and not METHODS[self.method or DEFAULT_METHOD.name].takes_kinship:
            raise InputError("--kinship needs --method lmm")

    def changed(self, *stages: str) -> list[Field[Any]]:
        """Return the options of the given stages that are not at their defaults."""
        return [
            option
            for option in fields(self)
            if option.metadata["stage"] in stages and _plain(getattr(self, option.name)) != option.default
        ]

    def record(self, *stages: str) -> dict[str, Any]:
        """Return the options of the given stages, or of all, in a form fit for JSON."""
        chosen = [option.name for option in fields(self) if not stages or option.metadata["stage"] in stages]
        return {name: _plain(getattr(self, name)) for name in chosen}


def flag(option: Field[Any]) -> str:
    """Return an option's name on the command line."""
    return ("--no-" if option.default is True else "--") + option.name.replace("_", "-")


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple) and len(value) <= 1000:
        return [str(item) for item in value]
    return f"<{type(value).__name__}>"
