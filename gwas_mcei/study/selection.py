"""Applying the filters and reading the tables: everything that can be refused before the work starts."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.engine.missingness import sample_missingness
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import AUTOSOME, UNPLACED
from gwas_mcei.genotypes.selection import find_variants, is_one_chromosome, on_chromosomes
from gwas_mcei.genotypes.sex_chromosomes import clean_calls
from gwas_mcei.genotypes.source import UNKNOWN_SEX, Genotypes
from gwas_mcei.outcome.families import COLUMN_FAMILIES, SURVIVAL
from gwas_mcei.study.options import Options
from gwas_mcei.tables.covariates import Covariates, load_covariates
from gwas_mcei.tables.names import names_in
from gwas_mcei.tables.samples import read_sample_list, rows_of_samples
from gwas_mcei.tables.sexes import load_sexes
from gwas_mcei.tables.survival import TimeColumns
from gwas_mcei.tables.traits import Trait, load_traits
from gwas_mcei.tables.variant_lists import listed_variants

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Selection:
    """Masks of the variants that `--exclude` leaves and that every filter on names and places leaves."""

    allowed: np.ndarray
    selected: np.ndarray
    counts: dict[str, int]


@dataclass(frozen=True, eq=False)
class Tables:
    """The traits, covariates and any given kinship, aligned to some samples. `kinship_rows` is -1 where it has none."""

    traits: list[Trait]
    skipped: dict[str, str]
    covariates: Covariates
    kinship: np.ndarray | None
    kinship_rows: np.ndarray

    @property
    def loci(self) -> dict[str, tuple[str, int, int]]:
        return {trait.name: trait.locus for trait in self.traits if trait.locus}

    def of_samples(self, samples: np.ndarray, analysed: np.ndarray) -> "Tables":
        """Return the tables for the given sample numbers, with no trait value outside the `analysed` mask."""
        usable, rows = analysed & (self.kinship_rows >= 0), slice(None) if self.traits[0].records else samples
        return replace(
            self,
            traits=[trait.of_samples(samples, usable) for trait in self.traits],
            covariates=replace(self.covariates, values=self.covariates.values[rows]),
            kinship_rows=self.kinship_rows[samples],
        )


def as_source(value: Any) -> Any:
    """Return a path of any kind as a Path, and anything else as it is."""
    return Path(value) if isinstance(value, os.PathLike) else value


def with_sexes(genotypes: Genotypes, options: Options) -> Genotypes:
    """Return the genotypes with the sexes that `--sex` gives. Other samples keep their own."""
    if options.sex is None:
        return genotypes
    given = load_sexes(as_source(options.sex), genotypes, id_column=options.id_column)
    own = genotypes.samples["sex"].to_numpy()
    sexes = np.where(given == UNKNOWN_SEX, own, given).astype(np.int8)
    if changed := int(np.sum((own != UNKNOWN_SEX) & (own != sexes))):
        log.warning("--sex overrides the sex that the genotypes give for %d samples", changed)
    return replace(genotypes, samples=genotypes.samples.assign(sex=sexes))


def select_variants(genotypes: Genotypes, options: Options, *, has_model: bool = False) -> Selection:
    """Apply the filters on names and places, counting what each removes in turn."""
    variants, filters = genotypes.variants, {}
    if options.exclude is not None:
        # One list serves every file of a scattered scan, and some files hold none of its variants.
        is_part = has_model or is_one_chromosome(variants)
        source = as_source(options.exclude)
        filters["exclude"] = ~listed_variants(source, variants["id"], option="--exclude", is_part=is_part)
    if options.extract is not None:
        source = as_source(options.extract)
        filters["extract"] = listed_variants(source, variants["id"], option="--extract", is_part=False)
    if options.chr is not None:
        filters["chr"] = on_chromosomes(variants, names_in(options.chr) or [])
    if options.from_bp is not None or options.to_bp is not None:
        if variants["chromosome"][filters.get("chr", slice(None))].nunique() > 1:
            raise InputError("--from-bp and --to-bp need one chromosome: name it with --chr")
        first, last = options.from_bp or -np.inf, np.inf if options.to_bp is None else options.to_bp
        filters["region"] = variants["position"].between(first, last).to_numpy()
    selected, counts = _apply(filters, genotypes.n_variants, "variants")
    return Selection(
        filters.get("exclude", np.ones(len(selected), bool)), selected, counts | {"selected": int(selected.sum())}
    )


def select_samples(
    genotypes: Genotypes, options: Options, autosomal: np.ndarray, runtime: Runtime
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the mask of samples that pass, and the counts. `--mind` looks at the `autosomal` rows, if any."""
    filters = {}
    if options.keep is not None:
        filters["keep"] = read_sample_list(as_source(options.keep), genotypes, id_column=options.id_column)
    if options.remove is not None:
        filters["remove"] = ~read_sample_list(as_source(options.remove), genotypes, id_column=options.id_column)
    if options.mind < 1:
        rows = autosomal if len(autosomal) else np.arange(genotypes.n_variants)
        filters["mind"] = sample_missingness(genotypes, rows, runtime) <= options.mind
    return _apply(filters, genotypes.n_samples, "samples")


def _apply(filters: dict[str, np.ndarray], size: int, things: str) -> tuple[np.ndarray, dict[str, int]]:
    kept, counts = np.ones(size, bool), {"in_genotypes": size}
    for name, passes in filters.items():
        counts[f"removed_by_{name}"] = removed = int(np.sum(kept & ~passes))
        kept &= passes
        option = "--from-bp and --to-bp" if name == "region" else f"--{name}"
        if not kept.any():
            raise InputError(f"no {things} are left after {option}")
        log.info("%s removed %s %s", option, f"{removed:,}", things)
    return kept, counts


def model_rows(genotypes: Genotypes, kinds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the rows that a model may be fitted on: the autosomes', or if there are none the unplaced ones."""
    usable = allowed & ~genotypes.variants["multiallelic"].to_numpy()
    return np.flatnonzero(usable & (kinds == (AUTOSOME if (usable & (kinds == AUTOSOME)).any() else UNPLACED)))


def conditioning_variants(genotypes: Genotypes, kinds: np.ndarray, options: Options) -> tuple[list[str], np.ndarray]:
    """Return the IDs of the variants that `--condition` names, and their (samples, variants) counts."""
    if options.condition is None or not (names := names_in(options.condition, pd.Index(genotypes.variants["id"]))):
        return [], np.empty((genotypes.n_samples, 0))
    rows, sex = find_variants(genotypes.variants, names, option="--condition"), genotypes.samples["sex"].to_numpy()
    counts = np.vstack([clean_calls(genotypes.dense(row[None]), kinds[row], sex)[0] for row in rows])
    if genotypes.variants["multiallelic"].iloc[rows].any() or np.isnan(counts).all(axis=1).any():
        raise InputError("--condition: a named variant is multiallelic or has no calls")
    return genotypes.variants["id"].iloc[rows].tolist(), counts.T


def read_tables(genotypes: Genotypes, kinds: np.ndarray, options: Options) -> Tables:
    """Read the tables against all of the genotypes' samples."""
    traits, skipped = load_traits(
        as_source(options.pheno),
        genotypes,
        COLUMN_FAMILIES,
        names=options.pheno_name,
        id_column=options.id_column,
        trait_type=options.trait_type,
        repeated=options.repeated,
        times=None if options.time is None else (TimeColumns(options.time, options.event, options.entry), SURVIVAL),
        minus_nine=options.minus_nine,
    )
    covariates = load_covariates(
        as_source(options.covar),
        genotypes,
        names=options.covar_name,
        id_column=options.id_column,
        categorical=options.categorical,
        interaction=options.interaction,
        records=(records := traits[0].records),
        minus_nine=options.minus_nine,
    )
    ids, counts = conditioning_variants(genotypes, kinds, options)
    values = np.column_stack([covariates.values, counts[records.owners] if records else counts])
    covariates = replace(covariates, names=(*covariates.names, *ids), values=values, n_variants=len(ids))
    kinship, kinship_rows = None, np.zeros(genotypes.n_samples, int)
    if options.kinship is not None:
        from gwas_mcei.tables.kinship_files import read_kinship

        kinship, ids = read_kinship(options.kinship, genotypes)
        kinship_rows = rows_of_samples(genotypes.samples, ids, source=str(options.kinship))
        if absent := int(np.sum(kinship_rows < 0)):
            log.warning("%d samples are not in the kinship and are left out", absent)
    return Tables(traits, skipped, covariates, kinship, kinship_rows)
