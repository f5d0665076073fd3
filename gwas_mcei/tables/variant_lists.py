"""Lists of variant IDs."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.files.text import read_lines
from gwas_mcei.tables.column import shown

log = logging.getLogger(__name__)

# Commas and semicolons occur inside IDs (`1:5:A:C,T`, `rs1;rs2`), so they surely separate only beside quotes or spaces.
_ID = re.compile(r'"([^"]*)"|([^\s",;](?:[^\s"]*[^\s",;])?)')


def read_variant_list(source: Path | str | Sequence[str]) -> list[str]:
    """Return the distinct IDs in a sequence, or in a file where white space separates them. `.` names no variant."""
    if isinstance(source, Path | str):
        lines = (line for _, line in read_lines(Path(source)) if not line.startswith("#"))
        source = [quoted or bare for line in lines for quoted, bare in _ID.findall(line)]
    return [name for name in dict.fromkeys(str(name).strip() for name in source) if name not in ("", ".")]


def listed_variants(source: Path | str | Sequence[str], ids: pd.Series, *, option: str, is_part: bool) -> np.ndarray:
    """Return which of the `ids` a list names, and refuse a list of which none is there.

    is_part: the `ids` are some of those that the list was made for, so it may well name none of them.
    """
    names = read_variant_list(source)
    listed = ids.isin(names).to_numpy()
    if isinstance(source, Path | str) and (joined := {name for name in names if "," in name or ";" in name}):
        # What is no ID as it stands is a row of a CSV file.
        cells = {cell for name in joined.difference(ids[listed]) for cell in re.split("[,;]", name)}
        listed = listed | ids.isin(cells - {"."}).to_numpy()
    if listed.any():
        return listed
    if not names:
        log.warning("The list of %s is empty", option)
    elif is_part and _styles(pd.Series(names)) & _styles(ids):
        log.warning("%s names none of these variants; its %d are taken to be in other files", option, len(names))
    else:
        place = source if isinstance(source, Path | str) else "the list"
        raise InputError(
            f"{option}: none of the {len(names):,} IDs in {place}, such as {shown(names[-1])}, is in the genotypes, "
            f"whose IDs are like {shown(ids.iloc[0])}: correct the list, or leave the option out"
        )
    return listed


def _styles(ids: pd.Series) -> set[str]:
    """Return the ways of naming variants that occur: by rsID, by place, by a bare number, not at all, or otherwise."""
    styles = {"rsID": r"rs\d", "place": r"[^:]+:\d", "number": r"\d+$", "none": r"\.$", "other": ""}
    spread = ids.iloc[:: len(ids) // 100_000 + 1]
    return {next(style for style, pattern in styles.items() if re.match(pattern, name)) for name in spread}
