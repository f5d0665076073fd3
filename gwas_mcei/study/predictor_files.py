"""The files that a model holds for prediction. docs/model-format.md gives their schema."""

from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.files.checksums import digest
from gwas_mcei.files.records import Record
from gwas_mcei.findings.weights import Weights
from gwas_mcei.genotypes.metadata import variant_table
from gwas_mcei.study.methods import METHODS
from gwas_mcei.study.model import schema
from gwas_mcei.study.model.saved import Model

PREDICTORS_VERSION = 1
VARIANTS_FILE, ACCURACY_FILE, FOLDS_FILE = "variants.npz", "accuracy.tsv", "folds.tsv"
_TEXT = ("chromosome", "id", "effect_allele", "other_allele")


def save_variants(
    folder: Path, variants: pd.DataFrame, rows: np.ndarray, means: np.ndarray, deviations: np.ndarray
) -> Record:
    """Save the rows that are the model's variants, and return their entry in its record."""
    variants = variants.iloc[rows]
    stored = {name: variants[name].tolist() for name in _TEXT}
    numbers = {"position": variants["position"].to_numpy(), "row": rows, "mean": means, "deviation": deviations}
    schema.save(folder / VARIANTS_FILE, stored | numbers)
    return {"file": VARIANTS_FILE, "digest": digest(means)}


def save_weights(folder: Path, trait_file: str, weights: Weights) -> Record:
    """Save a trait's weights beside its null model, and return their entry in the record."""
    named = {"weights": weights.best, "adjusted": weights.adjusted}
    stored = {key: values.astype(np.float32) for key, values in named.items() if values is not None}
    name = trait_file.replace("trait", "weights")
    schema.save(folder / name, stored)
    return {"file": name, "digest": digest(stored["weights"])}


def predictors_of(model: Model) -> Record:
    """Return the model's record of its predictors, or say how to get some."""
    record, name = model.record.predictors, f"the model {model.folder}"
    if not model.traits:
        raise InputError(f"{name} has no traits; give gwas-mcei fit --model this folder, --pheno and a new --out")
    if not METHODS[model.method].polygenic or model.record.options.get("kinship"):
        raise InputError(
            f"{name} has no effects of variants to predict from; fit with --method mcei or lmm, and no --kinship"
        )
    if not record or not record["weights"]:
        raise InputError(
            f"{name} was saved without weights for prediction; run gwas-mcei fit again with --predictors yes, "
            "and with --model this folder to keep its confounder"
        )
    if record["format_version"] > PREDICTORS_VERSION:
        raise InputError(f"{name} has weights from a later release of gwas-mcei; upgrade, or fit it again")
    return record


def load_variants(model: Model) -> pd.DataFrame:
    """Return the variants, with their `row`, and the `mean` and `deviation` of their counts in the training samples."""
    entry = predictors_of(model)["variants"]
    with schema.opened(path := model.folder / Path(entry["file"]).name) as stored:
        _check(path, stored["mean"], entry)
        variants = variant_table(**{name: stored[name] for name in (*_TEXT, "position")})
        return variants.assign(**{name: stored[name] for name in ("row", "mean", "deviation")})


def load_weights(model: Model, trait: str, *, ancestry: bool) -> np.ndarray:
    entry = predictors_of(model)["weights"][trait]
    with schema.opened(path := model.folder / Path(entry["file"]).name) as stored:
        _check(path, stored["weights"], entry)
        return stored["weights" if ancestry or "adjusted" not in stored else "adjusted"]


def _check(path: Path, values: np.ndarray, entry: Record) -> None:
    if digest(values) != entry["digest"]:
        raise InputError(f"{path} comes from another fit; fit the model again")
