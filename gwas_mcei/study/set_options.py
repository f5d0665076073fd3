"""The options that `sets` adds to those of `scan`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from gwas_mcei.errors import InputError
from gwas_mcei.study.options import Options, PathLike, _option, flag

SETS = "sets"
MOST_CUT_OFFS = 12


@dataclass(frozen=True, kw_only=True, eq=False)
class SetOptions(Options):
    """Each field is a keyword of `sets`, and with dashes an option of the command."""

    anno_file: PathLike | None = _option(SETS, None, "REGENIE's annotations: variant set category", metavar="FILE")
    set_list: PathLike | None = _option(SETS, None, "REGENIE's sets: set chromosome position id,id", metavar="FILE")
    mask_def: PathLike | None = _option(
        SETS, None, "masks: name category,category (default: each category, and all)", metavar="FILE"
    )
    weights_col: int | None = _option(SETS, None, "the column of weights in --anno-file", limits=(4, 1000), type=int)
    group_file: PathLike | None = _option(SETS, None, "SAIGE's groups", metavar="FILE")
    genes: PathLike | None = _option(SETS, None, "GFF3, GTF or BED whose genes are the sets", metavar="FILE")
    max_frequency: str | float | Sequence[float] = _option(
        SETS, "0.01,0.001", "cut-offs of the minor allele's frequency", metavar="X,X"
    )
    singletons: bool = _option(SETS, True, "skip the burden of singletons")
    collapse: float = _option(
        SETS, 10.0, "most copies of a variant that SKAT and ACAT-V pool", limits=(0, 10**9), type=float
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {option.name: flag(option) for option in fields(self) if getattr(self, option.name) is not None}
        sources = [given[name] for name in ("anno_file", "set_list", "group_file", "genes") if name in given]
        if not sources:
            raise InputError("name the sets with --anno-file and --set-list, with --group-file, or with --genes")
        if len(sources) > 1 and sources != ["--anno-file", "--set-list"]:
            raise InputError(f"{sources[0]} and {sources[-1]} both name the sets; give one of them")
        if self.mask_def is not None and self.anno_file is None and self.group_file is None:
            raise InputError("--mask-def needs the categories of --anno-file or --group-file")
        if self.weights_col is not None and self.anno_file is None:
            raise InputError("--weights-col needs --anno-file, the file that has that column")
        if self.labels is not None or self.label_name is not None:
            raise InputError("--labels and --label-name are options of scan, whose report shows the confounder")
        if self.threshold != Options.threshold:
            raise InputError("--threshold is an option of scan; the page of sets allows for the number of sets")
        if self.max_p is not None or self.out_format == "dataset":
            raise InputError("--max-p and --out-format dataset are options of scan, whose files have a row a variant")
        if self.coding != Options.coding or self.interaction is not None:
            raise InputError("--coding and --interaction are options of scan; sets tests additive effects")
        if self.cis_window is not None:
            raise InputError("--cis-window is an option of scan; sets tests every set against every trait")
        if self.maf > self.cut_offs[0]:
            raise InputError(f"--maf {self.maf} leaves no variant under --max-frequency {self.cut_offs[0]}")

    @property
    def cut_offs(self) -> tuple[float, ...]:
        """Return the distinct frequencies, highest first."""
        given = self.max_frequency
        words = given.replace(",", " ").split() if isinstance(given, str) else given
        try:
            values = {float(word) for word in (words if isinstance(words, Iterable) else [words])}
        except (TypeError, ValueError):
            values = set()
        if not 0 < len(values) <= MOST_CUT_OFFS or not all(0 < value <= 0.5 for value in values):
            raise InputError(
                f"--max-frequency takes up to {MOST_CUT_OFFS} numbers above 0 and at most 0.5, as in 0.01,0.001, "
                f"not {given}"
            )
        return tuple(sorted(values, reverse=True))
