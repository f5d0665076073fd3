"""A saved model: a folder with the cohort's confounder and, if traits were given, their null models."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from gwas_mcei.engine.groups import Groups
from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged
from gwas_mcei.files.checksums import digest
from gwas_mcei.files.records import load_record
from gwas_mcei.outcome.fitting import Fit
from gwas_mcei.outcome.kinship import DenseKinship, KinshipSource
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.study.model import schema
from gwas_mcei.study.model.cohort import Cohort
from gwas_mcei.study.model.migration import Format1
from gwas_mcei.study.records import ModelRecord, ModelTrait

MODEL_VERSION = 2
MODEL_RECORD, COHORT_FILE = "model.json", "cohort.npz"
FORMATS = {1: Format1(), MODEL_VERSION: schema.Format()}


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model. Null models stay on disk until they are needed; `keeper` holds a temporary folder open.

    kinship: that of all its traits, if this run has just made it to fit them.
    """

    folder: Path
    record: ModelRecord
    cohort: Cohort
    keeper: Any = None
    kinship: DenseKinship | None = None
    _kinships: dict[str, KinshipSource] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Model of {len(self.cohort.iid):,} samples and {len(self.traits):,} traits in {self.folder}>"

    @property
    def method(self) -> str:
        return self.record.options["method"]

    @property
    def traits(self) -> list[str]:
        """Return the names of the traits that have null models."""
        return list(self.record.traits)

    @property
    def confounders(self) -> pd.DataFrame:
        """Return FID, IID and the columns of z."""
        z = self.cohort.confounder.z
        columns = {f"z{number + 1}": column for number, column in enumerate(z.T)}
        return pd.DataFrame({"FID": self.cohort.fid, "IID": self.cohort.iid, **columns})

    @property
    def accuracy(self) -> pd.DataFrame | None:
        """Return each trait's accuracy of prediction, if the fit was given `cross_validate`."""
        found = (self.record.predictors or {}).get("accuracy")
        return pd.DataFrame.from_dict(found, orient="index", dtype=float).rename_axis("trait") if found else None

    @property
    def groups(self) -> Groups:
        return Groups(**self.record.groups)

    def null(self, trait: str) -> NullModel:
        """Read one trait's null model."""
        entry, format = self.record.traits[trait], FORMATS[self.record.format_version]
        with schema.opened(path := self.folder / Path(entry.file).name) as stored:
            if format.digest(stored) != entry.digest:
                raise InputError(f"{path} comes from another fit; fit the model again")
            kinship = self._kinship(Path(entry.kinship_file).name) if entry.kinship_file else None
            return format.null(stored, trait, entry, kinship, self.cohort)

    def _kinship(self, name: str) -> KinshipSource:
        if name not in self._kinships:
            self._kinships.clear()
            with schema.opened(self.folder / name) as stored:
                self._kinships[name] = FORMATS[self.record.format_version].kinship(stored)
        return self._kinships[name]

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Copy the model to a new folder."""
        if (out := Path(out)).exists():
            raise InputError(f"{out} exists; choose a new folder")
        with staged(out) as draft:
            draft.mkdir()
            for name in model_files(self.record):
                shutil.copyfile(self.folder / name, draft / name)
        return out


def load_model(folder: "str | os.PathLike[str] | Model") -> Model:
    """Open a folder that `fit` wrote."""
    if isinstance(folder, Model):
        return folder
    folder = Path(folder).absolute()
    if not (folder / MODEL_RECORD).is_file():
        raise InputError(f"{folder} is not a finished model, since it has no {MODEL_RECORD}; run gwas-mcei fit")
    record = load_model_record(folder)
    return Model(folder, record, load_cohort(folder, record.format_version))


def load_model_record(folder: Path) -> ModelRecord:
    try:
        return msgspec.convert(load_record(folder / MODEL_RECORD, newest=MODEL_VERSION), ModelRecord)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / MODEL_RECORD} is damaged ({error}); fit the model again") from error


def load_cohort(folder: Path, version: int = MODEL_VERSION) -> Cohort:
    with schema.opened(folder / COHORT_FILE) as stored:
        return FORMATS[version].cohort(stored)


def save_cohort(folder: Path, cohort: Cohort) -> None:
    schema.save(folder / COHORT_FILE, schema.cohort_stored(cohort))


def save_null(folder: Path, number: int, fit: Fit) -> ModelTrait:
    """Save a null model, and its kinship unless another trait has; return its entry in the model's record."""
    null, found = fit.null, fit.heritability
    design, stored, kinship_file = null.design, schema.null_stored(null), None
    if (kinship := null.solution.kinship) is not None:
        kinship_file = f"kinship-{digest(kinship.covered)}.npz"
        if not (folder / kinship_file).exists():
            schema.save(folder / kinship_file, schema.kinship_stored(kinship))
    schema.save(folder / f"trait-{number}.npz", stored)
    counts = {name: int(members.sum()) for name, members in design.family.tallies(design.values).items()}
    return ModelTrait(
        file=f"trait-{number}.npz",
        kinship_file=kinship_file,
        digest=FORMATS[MODEL_VERSION].digest(stored),
        type=design.family.name,
        n=design.n,
        cases=counts.get("n_cases"),
        events=counts.get("n_events"),
        repeatability=design.repeatability,
        columns=design.basis.shape[1],
        dropped_covariates=design.dropped_covariates,
        heritability=found.share if found else None,
        heritability_se=found.error if found else None,
        heritability_scale=found.scale if found else None,
        confounder_share=found.confounder if found else None,
        variance_components=fit.variance_components,
        sparse_effects=fit.n_sparse_effects,
        noise_weighted=bool(np.ptp(design.noise_weights) > 0),
        solver=fit.solver,
    )


def model_files(record: ModelRecord) -> list[str]:
    """Return the names of a model's files."""
    named = (name for entry in record.traits.values() for name in (entry.file, entry.kinship_file) if name)
    predicting = record.predictors["files"] if record.predictors else []
    return [COHORT_FILE, *dict.fromkeys(Path(name).name for name in (*named, *predicting)), MODEL_RECORD]
