"""The model's files, format 2: checksummed .npz archives of named arrays. docs/model-format.md gives the schema.

Every stored name is spelled out here, so that renaming a class or a field changes no file. Nothing is pickled.
"""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gwas_mcei.confounder.alpha import AlphaPath
from gwas_mcei.confounder.model import Confounder
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged
from gwas_mcei.files.checksums import digest
from gwas_mcei.outcome.design import Design
from gwas_mcei.outcome.families import FAMILIES
from gwas_mcei.outcome.kinship import KinshipSource
from gwas_mcei.outcome.null import NullModel, Overall
from gwas_mcei.outcome.reml import Variances
from gwas_mcei.outcome.solvers.exact import ExactSolution
from gwas_mcei.outcome.solvers.iterative import IterativeSolution, Leads
from gwas_mcei.study.model.cohort import Cohort
from gwas_mcei.study.model.identity import Sentinels
from gwas_mcei.study.records import ModelTrait

# Arrays, and values that JSON can hold.
Stored: TypeAlias = Mapping[str, Any]
_VALUES = "values.json"
_LEADS = ("lead_columns", "lead_variants", "lead_solved")


def save(path: Path, stored: Stored) -> None:
    arrays: dict[str, Any] = {name: value for name, value in stored.items() if isinstance(value, np.ndarray)}
    values = json.dumps({name: value for name, value in stored.items() if name not in arrays})
    arrays[_VALUES] = np.frombuffer(values.encode(), np.uint8)
    with staged(path) as draft:
        np.savez(draft, **arrays)


@contextmanager
def opened(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a file's contents, and blame the file if the block misses any of them."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            stored = dict(archive)
        yield stored | (json.loads(stored.pop(_VALUES).tobytes()) if _VALUES in stored else {})
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged ({error}); fit the model again") from error


class Format:
    """Reads the files of this version. Each older one has a subclass."""

    def cohort(self, stored: Stored) -> Cohort:
        return cohort_from(stored)

    def kinship(self, stored: Stored) -> KinshipSource:
        return kinship_from(stored)

    def digest(self, stored: Stored) -> str:
        further = sorted(name for name in stored if name == "exposure" or name.endswith("_responses"))
        return digest(*(stored[name] for name in ("used", "basis", "responses", "genetic_variance", "unit", *further)))

    def null(
        self, stored: Stored, name: str, entry: ModelTrait, kinship: KinshipSource | None, cohort: Cohort
    ) -> NullModel:
        return null_from(stored, name, entry, kinship)


def cohort_stored(cohort: Cohort) -> Stored:
    confounder, path, relatives = cohort.confounder, cohort.confounder.alpha_path, cohort.relatives
    return {
        "fid": cohort.fid,
        "iid": cohort.iid,
        "sex": cohort.sex,
        "z": confounder.z,
        "eigenvalues": confounder.eigenvalues,
        "shares": confounder.shares,
        "n_variants": int(confounder.n_variants),
        "alpha": confounder.alpha,
        "path_alpha": path.alpha,
        "path_error": path.held_out_error,
        "path_dimension": path.dimension,
        "bound_per_epoch": confounder.bound_per_epoch,
        "local_directions": confounder.local_directions,
        "recent": confounder.recent,
        "pair_first": relatives.first,
        "pair_second": relatives.second,
        "pair_correlation": relatives.correlation,
        "sentinel_keys": cohort.sentinels.keys,
        "sentinel_calls": cohort.sentinels.calls,
    }


def cohort_from(stored: Stored) -> Cohort:
    confounder = Confounder(
        stored["z"],
        stored["eigenvalues"],
        stored["shares"],
        stored["n_variants"],
        stored["alpha"],
        AlphaPath(stored["path_alpha"], stored["path_error"], stored["path_dimension"]),
        stored["bound_per_epoch"],
        stored["local_directions"],
        stored.get("recent"),
    )
    relatives = Relatives(stored["pair_first"], stored["pair_second"], stored["pair_correlation"])
    sentinels = Sentinels(stored["sentinel_keys"], stored["sentinel_calls"])
    return Cohort(stored["fid"], stored["iid"], stored["sex"], confounder, relatives, sentinels)


def kinship_stored(source: KinshipSource) -> Stored:
    if source.given is not None:
        return {"covered": source.covered, "matrix": source.given}
    stored: dict[str, Any] = {"covered": source.covered, "groups": [int(chunk.group) for chunk in source.chunks]}
    for number, chunk in enumerate(source.chunks):
        parts = {"calls": chunk.packed(), "fill": chunk.fill, "mean": chunk.mean, "scale": chunk.scale}
        stored |= {f"{name}_{number}": values for name, values in parts.items()}
    return stored


def kinship_from(stored: Stored) -> KinshipSource:
    covered, chunks = stored["covered"], []
    if "matrix" in stored:
        return KinshipSource(covered, [], stored["matrix"])
    for number, group in enumerate(stored["groups"]):
        calls, *standard = (stored[f"{name}_{number}"] for name in ("calls", "fill", "mean", "scale"))
        chunks.append(Chunk(calls, int(covered.sum()), group, *standard))
    return KinshipSource(covered, chunks)


def null_stored(null: NullModel) -> Stored:
    design, solution = null.design, null.solution
    stored = {
        "family": design.family.name,
        "used": design.used,
        "values": design.values,
        "unit": design.unit,
        "noise_weights": design.noise_weights,
        "basis": design.basis,
        "n_covariates": design.n_covariates,
        "kinship_weights": design.kinship_weights,
        "genetic_variance": np.array([each.genetic for each in null.variances]),
        "noise_variance": np.array([each.noise for each in null.variances]),
        "z_variances": np.array([each.z for each in null.variances]),
        "responses": null.responses,
        "fitted": null.fitted,
    }
    if design.exposure.size:
        stored |= {"exposure": design.exposure, "slopes": list(null.slopes)}
    for column, slope in null.slopes.items():
        stored |= {f"slope_{column}_{name}": value for name, value in null_stored(slope).items()}
    if null.overall:
        plain = null.overall.variances
        stored |= {
            "overall": [float(plain.genetic), float(plain.noise), null.overall.excess],
            "overall_z_variances": plain.z,
        }
    if isinstance(solution, IterativeSolution):
        stored |= {"residuals": solution.residuals, "ratios": solution.ratios, "trace_ratios": solution.trace_ratios}
        stored |= dict(zip(_LEADS, solution.leads, strict=True))
    return stored


def null_from(stored: Stored, name: str, entry: ModelTrait, kinship: KinshipSource | None) -> NullModel:
    """Return a trait's model. One that was solved exactly has a `kinship`."""
    design = Design(
        name,
        FAMILIES[stored["family"]],
        stored["used"],
        stored["values"],
        stored["unit"],
        stored["noise_weights"],
        stored["basis"],
        stored["n_covariates"],
        stored["kinship_weights"],
        entry.dropped_covariates,
        stored.get("exposure", np.empty((len(stored["values"]), 0))),
    )
    variances = list(map(Variances, stored["genetic_variance"], stored["noise_variance"], stored["z_variances"]))
    solution: ExactSolution | IterativeSolution = (
        IterativeSolution(
            stored["residuals"], stored["ratios"], stored["trace_ratios"], Leads(*(stored[key] for key in _LEADS))
        )
        if kinship is None
        else ExactSolution(kinship)
    )
    overall = None
    if "overall" in stored:
        genetic, noise, excess = stored["overall"]
        overall = Overall(Variances(genetic, noise, stored["overall_z_variances"]), excess)
    slopes = {}
    for column in stored.get("slopes", []):
        prefix = f"slope_{column}_"
        own = {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}
        slopes[column] = null_from(own, name, entry, kinship)
    return NullModel(design, variances, stored["responses"], stored["fitted"], solution, overall, slopes)
