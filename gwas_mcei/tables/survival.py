"""Times to an event, from the columns of a table that hold them."""

import logging
from dataclasses import dataclass

import numpy as np

from gwas_mcei.errors import InputError
from gwas_mcei.tables.aligned import AlignedTable
from gwas_mcei.tables.column import Column
from gwas_mcei.tables.names import Names

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TimeColumns:
    """The columns that `--time`, `--event` and `--entry` name."""

    time: Names = None
    event: Names = None
    entry: Names = None

    def paired(self, aligned: AlignedTable) -> dict[str, tuple[str, str, str | None]]:
        """Return each trait's three columns. An option that names one column serves every trait."""
        lists = {option: aligned.named(names) for option, names in vars(self).items() if names is not None}
        count = max(map(len, lists.values()), default=0)
        for option, names in lists.items():
            if len(names) not in (1, count) or not names:
                raise InputError(f"--{option} names {len(names)} columns; give one, or one for each of {count} traits")
        rows = [[lists[option][at % len(lists[option])] for option in lists] for at in range(count)]
        times = [row[0] for row in rows]
        traits = {
            time if times.count(time) == 1 else f"{time}_{event}": (time, event, next(iter(entry), None))
            for time, event, *entry in rows
        }
        if len(traits) < count:
            raise InputError("--time and --event name the same pair of columns twice")
        return traits


def read_times(exit_column: Column, entry_column: Column | None, events: np.ndarray, minus_nine: str) -> np.ndarray:
    """Return each row's entry, exit and event, or NaN for all three if it lacks one."""
    exits = _times(exit_column, minus_nine)
    entries = np.full(len(exits), -1.0) if entry_column is None else _times(entry_column, minus_nine)
    if entry_column is not None and (late := entries > exits).any():
        raise entry_column.error(late, f"is an entry after the exit in column {exit_column.name}: correct one of them")
    values = np.column_stack([entries, exits, events])
    if instant := int(np.sum(entries == exits)):
        log.warning("%s: %d rows end when they enter, and are left out", exit_column, instant)
    values[np.isnan(values).any(axis=1) | (entries == exits)] = np.nan
    return values


def _times(column: Column, minus_nine: str) -> np.ndarray:
    if (negative := (times := column.numbers(minus_nine=minus_nine)) < 0).any():
        raise column.error(negative, "is a negative time: correct it, or write NA for a missing value")
    return times
