"""Step one: from a run's inputs to a model and its record."""

import logging
from collections.abc import Container
from dataclasses import asdict, dataclass, replace

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.files.checksums import digest
from gwas_mcei.genotypes.chromosomes import (
    AUTOSOME,
    UNPLACED,
    chromosome_codes,
)
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.outcome.exposure import Z_EXPOSURES
from gwas_mcei.results.privacy import covariate_columns
from gwas_mcei.study.fingerprints import DATA_OPTIONS, content_digest
from gwas_mcei.study.fitter import Fitter
from gwas_mcei.study.methods import DEFAULT_METHOD, METHODS, Method
from gwas_mcei.study.model.cohort import Cohort
from gwas_mcei.study.model.saved import MODEL_VERSION, Model
from gwas_mcei.study.options import CONFOUNDER, SAMPLES, TRAITS
from gwas_mcei.study.records import ModelRecord
from gwas_mcei.study.run import Study, place_samples, refuse_settled, settled_options
from gwas_mcei.study.selection import (
    Tables,
    model_rows,
    read_tables,
    select_samples,
)
from gwas_mcei.study.sequence import Sequence
from gwas_mcei.study.workspace import Workspace
from gwas_mcei.tables.names import names_in
from gwas_mcei.tables.sideways import Locus

log = logging.getLogger(__name__)

FEW_MODEL_VARIANTS = 1000
LEAST_CHROMOSOME_SHARE = 0.005


def fit_model(
    study: Study, tables: Tables | None, given: Model | None, workspace: Workspace, *, is_scan: bool
) -> tuple[Model, np.ndarray]:
    """Fit what is not given. Return the model, in the workspace, and its samples' numbers in the genotypes.

    A scan's filters choose what is tested, so its model sees the whole genome, less only the excluded variants.
    """
    genotypes, options = study.genotypes, study.options
    method = METHODS[options.method or (given.method if given else DEFAULT_METHOD.name)]
    rows = model_rows(genotypes, study.kinds, study.selection.allowed if is_scan else study.selection.selected)
    kept, sample_counts = select_samples(genotypes, options, rows, study.runtime)
    samples, cohort = np.flatnonzero(kept), None
    if given is not None:
        refuse_settled(options, given, CONFOUNDER, allowed=("seed",))
        if method.confounder and given.record.confounder_method != method.name:
            raise InputError(
                f"the model {given.folder} has no confounder for --method {method.name}; fit one with that method"
            )
        places = place_samples(given, genotypes)
        samples, cohort = places[places >= 0], given.cohort.of_samples(places >= 0)
        sample_counts["not_in_model"] = int(kept.sum() - kept[samples].sum())
        if sample_counts["not_in_model"]:
            log.warning("%d samples are not in the model and are left out", sample_counts["not_in_model"])
    limits = (0.0, 0.0) if is_scan else (options.maf, 1 - options.geno)
    settings = options.record(SAMPLES, CONFOUNDER, TRAITS)
    cohort_genotypes = genotypes.select_samples(samples)
    sequence = None if given or options.sequence is None else Sequence.of(options, cohort_genotypes)
    key: list[object] = [
        sequence and sequence.fingerprint,
        study.fingerprint,
        {name: value for name, value in settings.items() if name not in DATA_OPTIONS},
        rows,
        samples,
        limits,
        given and given.record.model_id,
    ]
    if tables is not None:
        tables = tables.of_samples(samples, kept)
        key += [tables.covariates.names, tables.covariates.values, tables.kinship, tables.kinship_rows]
        key += [records.owners if (records := tables.traits[0].records) else None]
        key += [part for trait in tables.traits for part in (trait.name, trait.kind, trait.values)]
        sample_counts["records_missing_covariate" if records else "missing_covariate"] = int(
            np.sum(~tables.covariates.complete)
        )
    folder = workspace.stage_folder("fit", digest(*key))
    tested = (
        genotypes.variants[["chromosome", "position"]][np.isin(study.kinds, (AUTOSOME, UNPLACED))] if is_scan else None
    )
    fitter = Fitter(
        cohort_genotypes, rows, method, options, study.runtime, study.journal, folder, *limits, tested, sequence
    )
    cohort = fitter.cohort(cohort)
    exposures = _exposures(tables, cohort, method) if tables else []
    entries, faults = ({}, {}) if tables is None else fitter.nulls(cohort, tables)
    (groups, panel_counts), provenance = fitter.panel_record(), study.provenance("fit")
    settled = settled_options(given, CONFOUNDER) | {"seed": options.seed} if given else {}
    record = ModelRecord(
        **vars(replace(provenance, options=provenance.options | settled | {"method": method.name})),
        format_version=MODEL_VERSION,
        model_id=digest(method.name, cohort.confounder.z, [(name, entry.digest) for name, entry in entries.items()]),
        input_digests={name: content_digest(options, name) for name in settings if name in DATA_OPTIONS},
        chromosomes=_main_chromosomes(genotypes, rows),
        samples=sample_counts | {"analysed": int(kept[samples].sum()), "related_pairs": len(cohort.relatives.first)},
        variants=study.selection.counts | panel_counts,
        groups=asdict(groups),
        confounder_method=given.record.confounder_method if given else method.name,
        confounder=cohort.confounder.summary() if method.confounder else None,
        traits=entries,
        skipped_traits=(tables.skipped if tables else {}) | faults,
        exposures=exposures,
        loci=tables.loci if tables else {},
    )
    _describe(record)
    model = Model(folder, record, cohort, workspace.keeper, fitter.kinship if is_scan else None)
    if is_scan:
        return model, samples
    from gwas_mcei.study.predictor_stage import with_predictors

    return with_predictors(model, fitter, tables), samples


@dataclass(frozen=True, eq=False)
class ChosenTraits:
    """The traits to test: those of some tables, or those of a model that is `placed` among the genotypes' samples."""

    names: list[str]
    tables: Tables | None = None
    placed: tuple[Model, np.ndarray] | None = None

    @classmethod
    def of(cls, study: Study, given: Model | None) -> "ChosenTraits":
        options = study.options
        if not (given and given.traits and options.pheno is None):
            tables = read_tables(study.genotypes, study.kinds, options)
            return cls([trait.name for trait in tables.traits], tables)
        places = place_samples(given, study.genotypes)
        refuse_settled(options, given, SAMPLES, CONFOUNDER, TRAITS, allowed=("pheno_name", "seed", "condition"))
        names = names_in(options.pheno_name, given.traits) or given.traits
        for name in names:
            if name not in given.record.traits:
                raise InputError(f"the model {given.folder} has no trait {name}; it has {', '.join(given.traits[:20])}")
        return cls(names, placed=(given, places))

    @property
    def loci(self) -> dict[str, Locus]:
        """Return the positions of those that have any."""
        known = self.tables.loci if self.tables else self.placed[0].record.loci if self.placed else {}
        return {name: Locus(*known[name]) for name in self.names if name in known}

    def among(self, names: Container[str]) -> "ChosenTraits":
        tables = self.tables and replace(self.tables, traits=[one for one in self.tables.traits if one.name in names])
        return replace(self, names=[name for name in self.names if name in names], tables=tables)

    def model(self, study: Study, given: Model | None, workspace: Workspace) -> tuple[Model, np.ndarray]:
        """Return their model, fitted now if need be, and its samples' numbers in the genotypes."""
        return self.placed or fit_model(study, self.tables, given, workspace, is_scan=True)


def _exposures(tables: Tables, cohort: Cohort, method: Method) -> list[str]:
    """Return the names of the columns that variants may interact with."""
    covariates = tables.covariates
    if not covariates.exposed_to_z:
        return [covariates.names[column] for column in covariates.exposure]
    if not (count := min(cohort.confounder.z.shape[1], Z_EXPOSURES) if method.confounder else 0):
        raise InputError(f"--interaction z: --method {method.name} finds no ancestry in these samples to differ with")
    return [f"z{number + 1}" for number in range(count)]


def _main_chromosomes(genotypes: Genotypes, rows: np.ndarray) -> list[str]:
    """Return the chromosomes that a whole scan is expected to test. Small contigs are often not imputed."""
    codes, names = chromosome_codes(genotypes.variants)
    sizes = np.bincount(codes[rows], minlength=len(names))
    return [name for name, size in zip(names, sizes, strict=True) if size > LEAST_CHROMOSOME_SHARE * len(rows)]


def _describe(record: ModelRecord) -> None:
    """Log what the fit found."""
    if (confounder := record.confounder) and confounder["alpha"] is not None:
        pairs = f"{record.samples['related_pairs']:,}"
        log.info(
            "Confounder: alpha %.3g, dimension %d; %s close pairs", confounder["alpha"], confounder["dimension"], pairs
        )
        if recent := confounder.get("recent"):
            log.info(
                "Of those dimensions, %d come from %s rare variants", recent["dimension"], f"{recent['variants']:,}"
            )
        for found in confounder["local_directions"]:
            log.info(
                "Left out of z: a direction with %.0f%% of its loading on chromosome %s",
                100 * found["share"],
                found["chromosome"],
            )
    if 0 < record.variants.get("model", 0) < FEW_MODEL_VARIANTS:
        log.warning(
            "The model has only %d variants, which may be too few to see structure and relatives",
            record.variants["model"],
        )
    if record.groups["cut_chromosome"] is not None:
        log.warning(
            "Chromosome %s holds all or most of the model's variants, so stretches of it are left out in turn",
            record.groups["cut_chromosome"],
        )
    for name, entry in record.traits.items():
        if entry.repeatability is not None:
            log.info("%s: the repeatability of a record is %.3f", name, entry.repeatability)
        if dropped := covariate_columns(entry.dropped_covariates):
            log.warning("%s: dropped constant or redundant covariates %s", name, ", ".join(dropped))
