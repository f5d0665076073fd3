"""The records of runs that tested different parts of the genome against one model."""

from collections.abc import Collection
from pathlib import Path

from gwas_mcei.errors import InputError
from gwas_mcei.files.records import Record
from gwas_mcei.results.thresholds import joined_share

_FILTERS = (
    "coding",
    "condition",
    "mac",
    "maf",
    "geno",
    "min_info",
    "max_p",
    "cis_window",
    "max_frequency",
    "singletons",
    "collapse",
    "weights_col",
)


def check_alike(parts: list[Path], runs: list[Record]) -> None:
    """Refuse parts that differ in their model, traits or filters."""
    for part, run in zip(parts, runs, strict=True):
        if not run.get("model_id") or run["model_id"] != runs[0]["model_id"]:
            raise InputError(f"{parts[0]} and {part} come from different models; scan every part with one --model")
        if result_files(run) != result_files(runs[0]):
            raise InputError(f"{parts[0]} and {part} differ in their traits or output format; scan every part alike")
        if unlike := [flag for flag, value in _filters(run).items() if value != _filters(runs[0])[flag]]:
            raise InputError(f"{parts[0]} and {part} differ in {unlike[0]}; scan every part with the same filters")


def check_whole(run: Record, chromosomes: Collection[str]) -> None:
    """Refuse parts that together lack one of the model's chromosomes."""
    if absent := ", ".join(name for name in run.get("model_chromosomes", []) if name not in chromosomes):
        raise InputError(f"no part has chromosome {absent}, which the model has; add its part, or give --partial")


def result_files(run: Record) -> dict[str, str]:
    return {name: trait["file"] for name, trait in run["traits"].items()}


def _filters(run: Record) -> Record:
    """Return the filters that parts must share. Each part may have its own list to exclude, but must have one."""
    options = {"coding": "additive"} | run["options"]
    filters = {f"--{name.replace('_', '-')}": options.get(name) for name in _FILTERS}
    return filters | {"--exclude": run["inputs"].get("exclude") is not None}


def joined_record(runs: list[Record]) -> Record:
    """Return the first record, with what all parts agree on and the sums of their counts."""
    first = runs[0]
    by_input = {tuple(run["inputs"]["genotypes"]): run for run in runs}
    shared = {
        name: value
        for name, value in first["options"].items()
        if all(run["options"].get(name) == value for run in runs)
    }
    return first | {
        "command": "gather",
        "options": shared,
        "autosomes": max(run.get("autosomes") or 0 for run in runs) or None,
        "inputs": first["inputs"] | {"genotypes": list(dict.fromkeys(path for paths in by_input for path in paths))},
        "variants": {
            "in_genotypes": sum(run["variants"]["in_genotypes"] for run in by_input.values()),
            "selected": sum(run["variants"]["selected"] for run in runs),
            **{name: count for name, count in first["variants"].items() if name.startswith("model")},
        },
        "warnings": list(dict.fromkeys(text for run in runs for text in run["warnings"])),
        "independent_share": joined_share(runs),
        "passes": max(run["passes"] for run in runs),
        "seconds": {stage: sum(run["seconds"].get(stage, 0) for run in runs) for stage in first["seconds"]},
    }
