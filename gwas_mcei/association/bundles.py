"""Frozen dataclasses on disk, as checksummed .npz files of plain arrays and JSON: nothing is pickled."""

import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gwas_mcei.atomic import staged
from gwas_mcei.errors import InputError

_LAYOUT = "layout"


def save_bundle(path: Path, value: Any) -> None:
    """Save arrays, dataclasses, lists, dicts and plain values, nested in any way."""
    arrays: dict[str, Any] = {}

    def described(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = part
            return {"array": name}
        if is_dataclass(part):
            return {
                "class": type(part).__name__,
                "fields": {f.name: described(getattr(part, f.name)) for f in fields(part)},
            }
        if isinstance(part, dict):
            return {"items": {key: described(item) for key, item in part.items()}}
        if isinstance(part, list | tuple):
            return [described(item) for item in part]
        return part.item() if isinstance(part, np.generic) else part

    arrays[_LAYOUT] = np.frombuffer(json.dumps(described(value)).encode(), np.uint8)
    with staged(path) as draft:
        np.savez(draft, **arrays)


def load_bundle(path: Path, *classes: type) -> Any:
    """Return what `save_bundle` saved. Only the given dataclasses can be built."""
    known = {each.__name__: each for each in classes}

    def built(part: Any) -> Any:
        match part:
            case {"array": name}:
                return arrays[name]
            case {"class": name, "fields": values}:
                return known[name](**{key: built(item) for key, item in values.items()})
            case {"items": values}:
                return {key: built(item) for key, item in values.items()}
            case list():
                return [built(item) for item in part]
        return part

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return built(json.loads(arrays[_LAYOUT].tobytes()))
    except (OSError, EOFError, KeyError, TypeError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged ({error}); fit the model again") from error
