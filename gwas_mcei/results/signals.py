"""The results of fine-mapping: a table for each trait under signals/, and the record that marks them as finished."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staging_name
from gwas_mcei.files.publishing import PRIVATE, Product
from gwas_mcei.files.records import Record, load_record
from gwas_mcei.results.files import VARIANT_COLUMNS, first_line, format_p, parsing, read_table, write_table

SIGNALS_FOLDER, SIGNALS_RECORD = "signals", "signals.json"
SIGNAL_COLUMNS = (
    "signal",
    "snp",
    "chromosome",
    "base_pair_location",
    "effect_allele",
    "other_allele",
    "pip",
    "beta",
    "standard_error",
    "variance_explained",
    "p_value",
    "neg_log_10_p_value",
    "effect_allele_frequency",
    "r2",
    "purity",
)
_TEXT = ("snp", "chromosome", "effect_allele", "other_allele")


@dataclass(frozen=True, eq=False, repr=False)
class Signals:
    """A table for each trait, the contents of signals.json, and the folder if the run was given one."""

    results: Mapping[str, pd.DataFrame]
    run: Record
    folder: Path | None = None

    def __repr__(self) -> str:
        count = sum(trait["signals"] for trait in self.run["traits"].values())
        return f"<{count:,} signals of {', '.join([*self.results][:5])}>"


def load_signals_record(folder: Path) -> Record:
    record = load_record(folder / SIGNALS_RECORD)
    files = [PurePosixPath(trait.get("file", "")) for trait in record.get("traits", {}).values()]
    if not files or any(file.parent.as_posix() != SIGNALS_FOLDER for file in files):
        raise InputError(f"{folder / SIGNALS_RECORD}: not the record of gwas-mcei signals, since it lists no results")
    return record


def signal_files(folder: Path) -> dict[str, Path]:
    """Return each trait's table, or nothing if the folder has no finished signals."""
    if not (folder / SIGNALS_RECORD).is_file():
        return {}
    return {name: folder / trait["file"] for name, trait in load_signals_record(folder)["traits"].items()}


# It has a manifest and a work folder of its own, so that it and a scan leave each other's files alone.
SIGNALS = Product(
    SIGNALS_RECORD,
    lambda folder: [SIGNALS_RECORD, *(trait["file"] for trait in load_signals_record(folder)["traits"].values())],
    results=rf"{SIGNALS_FOLDER}/[^/]+\.tsv",
    work=f"{PRIVATE}/{staging_name(SIGNALS_RECORD)}",
)


def signal_table(rows: np.ndarray, variants: pd.DataFrame) -> pd.DataFrame:
    """Number the signals in the order of their leads in the genotypes. Each one's rows keep their order."""
    rows = rows[np.argsort(rows["lead"], kind="stable")]
    own = variants.iloc[rows["row"]]
    columns = {name: rows[name] for name in rows.dtype.names or ()} | {
        "signal": 1 + np.unique(rows["lead"], return_inverse=True)[1],
        "p_value": 10.0 ** -rows["neg_log_10_p_value"],
    }
    for source, name in VARIANT_COLUMNS.items():
        columns[name] = np.array(own[source].tolist(), object if name in _TEXT else np.int64)
    return pd.DataFrame({name: columns[name] for name in SIGNAL_COLUMNS})


def write_signals(path: Path, table: pd.DataFrame) -> None:
    write_table(table.assign(p_value=[format_p(log, digits=4) for log in table["neg_log_10_p_value"]]), path)


def read_signals(path: str | Path) -> pd.DataFrame:
    """Return a result file of `signals`. Below 1e-308 `p_value` is 0, and `neg_log_10_p_value` holds the value."""
    with parsing(path := Path(path)):
        if tuple(first_line(path).split("\t")) != SIGNAL_COLUMNS:
            raise InputError(f"{path}: not a result file of gwas-mcei signals")
    table = read_table(path, text=_TEXT)
    numbers = [name for name in SIGNAL_COLUMNS if name not in _TEXT]
    if table[numbers].isna().any(axis=None):
        raise InputError(f"{path}: is cut short or changed; copy it or run gwas-mcei signals again")
    return table.astype(dict.fromkeys(numbers, float) | {"signal": np.int64, "base_pair_location": np.int64})
