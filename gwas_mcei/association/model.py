"""A saved model: a folder with the cohort's confounder and, if traits were given, their null models."""

import hashlib
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gwas_mcei.association.bundles import load_bundle, save_bundle
from gwas_mcei.association.identity import Sentinels
from gwas_mcei.atomic import staged
from gwas_mcei.confounder.alpha import AlphaPath
from gwas_mcei.confounder.model import Confounder
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chunk import Chunk
from gwas_mcei.genotypes.groups import Groups
from gwas_mcei.genotypes.packing import take_samples
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.kinship import KinshipSource
from gwas_mcei.outcome.null import NullModel
from gwas_mcei.results.folder import Record, load_record

MODEL_VERSION = 1
MODEL_RECORD, COHORT_FILE = "model.json", "cohort.npz"
_RECORDED = (
    *("options", "inputs", "warnings", "autosomes", "model_id", "samples", "variants"),
    *("groups", "confounder_method", "confounder", "traits", "skipped_traits"),
)


@dataclass(frozen=True, eq=False)
class Cohort:
    """What is learned from the genotypes alone. `cells` gathers samples with like z."""

    fid: list[str]
    iid: list[str]
    sex: np.ndarray
    confounder: Confounder
    relatives: Relatives
    cells: np.ndarray
    sentinels: Sentinels

    @property
    def samples(self) -> pd.DataFrame:
        return pd.DataFrame({"fid": self.fid, "iid": self.iid, "sex": self.sex})

    def of_samples(self, kept: np.ndarray) -> "Cohort":
        """Return the cohort within a mask of its samples."""
        if kept.all():
            return self
        samples, calls = self.samples[kept], self.sentinels.calls
        return Cohort(
            samples["fid"].tolist(),
            samples["iid"].tolist(),
            self.sex[kept],
            replace(self.confounder, z=self.confounder.z[kept]),
            self.relatives.among(kept),
            self.cells[kept],
            replace(self.sentinels, calls=take_samples(calls, np.flatnonzero(kept)) if len(calls) else calls),
        )


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model. Null models stay on disk until they are needed; `keeper` holds a temporary folder open."""

    folder: Path
    record: Record
    cohort: Cohort
    keeper: Any = None
    _kinships: dict[str, KinshipSource] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.record["options"]["method"]

    @property
    def traits(self) -> list[str]:
        """Return the names of the traits that have null models."""
        return list(self.record["traits"])

    @property
    def confounders(self) -> pd.DataFrame:
        """Return FID, IID and the columns of z."""
        z = self.cohort.confounder.z
        columns = {f"z{number + 1}": column for number, column in enumerate(z.T)}
        return pd.DataFrame({"FID": self.cohort.fid, "IID": self.cohort.iid, **columns})

    @property
    def groups(self) -> Groups:
        return Groups(**self.record["groups"])

    def null(self, trait: str) -> NullModel:
        """Read one trait's null model."""
        entry = self.record["traits"][trait]
        null = load_bundle(self.folder / Path(entry["file"]).name, NullModel, Design)
        if null_digest(null) != entry["digest"]:
            raise InputError(f"{self.folder / entry['file']} comes from another fit; fit the model again")
        if (name := entry["kinship_file"]) is None:
            return null
        if name not in self._kinships:
            self._kinships.clear()
            self._kinships[name] = load_bundle(self.folder / Path(name).name, KinshipSource, Chunk)
        return replace(null, kinship=self._kinships[name])

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Copy the model to a new folder."""
        if (out := Path(out)).exists():
            raise InputError(f"{out} exists; choose a new folder")
        with staged(out) as draft:
            draft.mkdir()
            for name in [*model_files(self.record), MODEL_RECORD]:
                shutil.copyfile(self.folder / name, draft / name)
        return out


def load_model(folder: "str | os.PathLike[str] | Model") -> Model:
    """Open a folder that `fit` wrote."""
    if isinstance(folder, Model):
        return folder
    folder = Path(folder).absolute()
    if not (folder / MODEL_RECORD).is_file():
        raise InputError(f"{folder} is not a finished model, since it has no {MODEL_RECORD}; run gwas-mcei fit")
    record = load_record(folder / MODEL_RECORD, newest=MODEL_VERSION)
    if not all(name in record for name in _RECORDED):
        raise InputError(f"{folder / MODEL_RECORD} is damaged; fit the model again")
    return Model(folder, record, load_cohort(folder))


def load_cohort(folder: Path) -> Cohort:
    return load_bundle(folder / COHORT_FILE, Cohort, Confounder, AlphaPath, Relatives, Sentinels)


def save_null(folder: Path, number: int, null: NullModel) -> Record:
    """Save a null model, and its kinship unless another trait has; return its entry in the model's record."""
    kinship_file = None
    if null.kinship is not None:
        kinship_file = f"kinship-{digest(null.kinship.covered)}.npz"
        if not (folder / kinship_file).exists():
            save_bundle(folder / kinship_file, null.kinship)
    save_bundle(folder / f"trait-{number}.npz", replace(null, kinship=None))
    design = null.design
    return {
        "file": f"trait-{number}.npz",
        "kinship_file": kinship_file,
        "digest": null_digest(null),
        "type": "binary" if design.binary else "quantitative",
        "n": design.n,
        "cases": int(design.cases.sum()) if design.binary else None,
        "columns": design.basis.shape[1],
        "dropped_covariates": design.dropped_covariates,
        **null.summary,
    }


def model_files(record: Record) -> list[str]:
    """Return the names of a model's files, apart from its record."""
    named = (entry.get(key) for entry in record.get("traits", {}).values() for key in ("file", "kinship_file"))
    return [COHORT_FILE, *dict.fromkeys(Path(name).name for name in named if name)]


def null_digest(null: NullModel) -> str:
    return digest(
        null.design.used, null.design.basis, null.responses, null.residuals, np.array([null.share, null.design.unit])
    )


def digest(*parts: Any) -> str:
    """Return a short hash of arrays and of values that print the same each time."""
    summary = hashlib.sha256()
    for part in parts:
        summary.update(hashlib.sha256(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()).digest())
    return summary.hexdigest()[:16]
