"""`predict`: a saved model's scores for any samples."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.engine.runtime import open_runtime
from gwas_mcei.errors import InputError
from gwas_mcei.findings.scoring import score_samples
from gwas_mcei.findings.shared_variants import Shared, find_shared
from gwas_mcei.genotypes.formats import GenotypeSource, open_genotypes
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.results.predictions import check_replaceable, write_plink_weights, write_scores
from gwas_mcei.study.api import with_changes
from gwas_mcei.study.fingerprints import input_files
from gwas_mcei.study.model.saved import Model, load_model, model_files
from gwas_mcei.study.options import PathLike
from gwas_mcei.study.predict_options import PredictOptions
from gwas_mcei.study.predictor_files import load_variants, load_weights, predictors_of
from gwas_mcei.study.selection import select_samples, select_variants
from gwas_mcei.tables.names import names_in

log = logging.getLogger(__name__)

# Among this many samples, allele frequencies tell whether the same allele is being counted.
ENOUGH_SAMPLES, MOST_REVERSED = 20, 0.2


def predict(
    genotypes: GenotypeSource,
    model: Model | PathLike,
    *,
    out: PathLike | None = None,
    weights: PathLike | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Return FID, IID and a score for each of the model's traits, about the mean of its training samples.

    Any option of `PredictOptions` can be given as a keyword. `out` names a file for that table, and `weights` one for
    `plink2 --score`.
    """
    options, model = with_changes(PredictOptions(**changes), {}), load_model(model)
    assert isinstance(options, PredictOptions)
    names, opened = _traits(model, options), open_genotypes(genotypes)
    if out is not None and weights is not None and os.path.realpath(out) == os.path.realpath(weights):
        raise InputError("--out and --weights name the same file")
    fitted_on = (Path(each) for each in model.record.inputs.values() if isinstance(each, str))
    inputs = [*input_files(options), *opened.files, *fitted_on, *map(model.folder.joinpath, model_files(model.record))]
    for path in (Path(each) for each in (out, weights) if each is not None):
        check_replaceable(path, inputs)
    known = load_variants(model)
    usable = select_variants(opened, options, has_model=True).selected & ~opened.variants["multiallelic"].to_numpy()
    shared = find_shared(known, opened.variants, usable)
    effects = np.column_stack([load_weights(model, name, ancestry=options.ancestry) for name in names])
    # A weight counts by the variance that it alone would give.
    shares = np.square(effects * known["deviation"].to_numpy(np.float32)[:, None])
    _describe(shared, len(known))
    _check_shared(shares, shared.variants, names, options, _examples(known, opened, shared))
    means = known["mean"].to_numpy()[shared.variants]
    means = np.where(shared.swapped, 2 - means, means)
    effects = effects[shared.variants] * np.where(shared.swapped, -1, 1).astype(np.float32)[:, None]
    with open_runtime(threads=options.threads, memory=options.memory, scheduler=options.scheduler) as runtime:
        kept, _ = select_samples(opened, options, shared.rows, runtime)
        opened = opened.select_samples(np.flatnonzero(kept))
        scores, seen = score_samples(opened, shared.rows, means, effects, runtime)
    _check_shared(shares, shared.variants[~np.isnan(seen)], names, options, "the others have no calls")
    _check_frequencies(means, seen, opened.n_samples)
    ids = pd.DataFrame({"FID": opened.samples["fid"], "IID": opened.samples["iid"]})
    table = pd.concat([ids, pd.DataFrame(scores, columns=names)], axis=1)
    if weights is not None:
        write_plink_weights(
            Path(weights), opened.variants, shared.rows, means / 2, dict(zip(names, effects.T, strict=True))
        )
        log.info("Wrote %s", weights)
    if out is not None:
        write_scores(Path(out), table)
        log.info("Wrote the scores of %s samples to %s", f"{len(table):,}", out)
    return table


def _traits(model: Model, options: PredictOptions) -> list[str]:
    known = list(predictors_of(model)["weights"])
    for name in (names := names_in(options.pheno_name, known) or known):
        if name not in known:
            raise InputError(f"the model {model.folder} cannot predict {name}; it has {', '.join(known[:20])}")
    return names


def _describe(shared: Shared, n_wanted: int) -> None:
    counts = shared.counts
    log.info(
        f"Found {len(shared.rows):,} of the model's {n_wanted:,} variants: {counts['swapped']:,} with their alleles "
        f"swapped, {counts['other_strand']:,} on the other strand"
    )
    if counts["other_alleles"]:
        log.warning(f"Left out {counts['other_alleles']:,} variants that have other alleles here")
    if counts["ambiguous"]:
        log.warning(f"Left out {counts['ambiguous']:,} A/T and C/G variants, since the strands differ")


def _examples(known: pd.DataFrame, genotypes: Genotypes, shared: Shared) -> str:
    def named(variant: pd.Series) -> str:
        return "{id} at {chromosome}:{position}, {effect_allele}/{other_allele}".format(**variant)

    lacking = known.drop(index=shared.variants)
    first = f"they lack {named(lacking.iloc[0])}, and " if len(lacking) else ""
    return f"{first}their first is {named(genotypes.variants.iloc[0])}"


def _check_shared(shares: np.ndarray, found: np.ndarray, names: list[str], options: PredictOptions, hint: str) -> None:
    whole = shares.sum(axis=0, dtype=np.float64)
    kept = np.divide(shares[found].sum(axis=0, dtype=np.float64), whole, out=np.ones(len(whole)), where=whole > 0)
    if kept.min() < options.min_shared - 1e-9 or not len(found):
        raise InputError(
            f"too few shared variants: the genotypes have {len(found):,} of the model's {len(shares):,}, with "
            f"{kept.min():.0%} of the weight of {names[kept.argmin()]} ({hint}); "
            "fit with --extract naming the variants that both have, or lower --min-shared"
        )


def _check_frequencies(trained: np.ndarray, seen: np.ndarray, n_samples: int) -> None:
    telling = np.abs(trained - 1) > 0.6
    is_reversed = ((seen - 1) * np.sign(trained - 1))[telling] < -0.6
    if n_samples >= ENOUGH_SAMPLES and is_reversed.sum() > MOST_REVERSED * len(is_reversed):
        log.warning(
            "At %.0f%% of the variants with a clear minor allele, it is the major one here; "
            "check that both files label their alleles alike",
            100 * is_reversed.mean(),
        )
