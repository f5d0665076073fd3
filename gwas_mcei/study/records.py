"""The schemas of run.json and model.json. A field's name here is its stored name, and changes only with a version."""

from dataclasses import dataclass, field

import msgspec

from gwas_mcei.files.records import Record


@dataclass(frozen=True, kw_only=True)
class TraitFit:
    """What is published of a trait's null model. Those with no polygenic term leave most of it empty."""

    file: str
    type: str
    n: int
    cases: int | None
    events: int | None = None
    repeatability: float | None = None
    dropped_covariates: list[str]
    heritability: float | None = None
    heritability_se: float | None = None
    heritability_scale: str | None = None
    confounder_share: float | None = None
    variance_components: dict[str, float] = field(default_factory=dict)
    sparse_effects: float | None = None
    noise_weighted: bool = False
    solver: str


@dataclass(frozen=True, kw_only=True)
class ModelTrait(TraitFit):
    kinship_file: str | None
    digest: str
    columns: int


@dataclass(frozen=True, kw_only=True)
class Tested:
    """What a test found for one trait.

    rows: those in its file. weaker: the counts, by p-value, of the tested rows that `--max-p` left out.
    cis: its window, its best variant there, and that variant's adjusted p-value.
    """

    file: str
    lambda_gc: float | None
    status_counts: dict[str, int]
    rows: int | None = None
    weaker: str | None = None
    cis: Record | None = None


@dataclass(frozen=True, kw_only=True)
class RunTrait(Tested, TraitFit):
    pass


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What any command notes about itself."""

    command: str
    versions: dict[str, str]
    options: Record
    inputs: Record
    autosomes: int | None
    warnings: list[str]
    threads: int
    passes: float
    int8_operations: int
    seconds: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class _Fit(Provenance):
    model_id: str
    samples: dict[str, int]
    variants: dict[str, int]
    confounder: Record | None
    skipped_traits: dict[str, str]
    exposures: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ModelRecord(_Fit):
    """input_digests stay out of run.json, since the digest of a short list of IDs gives them away.

    loci: the chromosome, first base and last base of each trait that came from a phenotype BED.
    predictors: the files for prediction, which have a version of their own, and any cross-validated accuracy.
    """

    format_version: int
    input_digests: dict[str, str | None] = field(default_factory=dict)
    chromosomes: list[str] | None = None
    groups: Record
    confounder_method: str
    traits: dict[str, ModelTrait]
    loci: dict[str, tuple[str, int, int]] = field(default_factory=dict)
    predictors: Record | None = None


@dataclass(frozen=True, kw_only=True)
class RunRecord(_Fit):
    model_chromosomes: list[str]
    traits: dict[str, RunTrait]


def stored(record: object) -> Record:
    """Return a record as JSON holds it."""
    return msgspec.to_builtins(record, enc_hook=lambda number: number.item())
