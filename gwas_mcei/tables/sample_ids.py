"""Finding the sample IDs in a table."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.tables.column import Column, shown
from gwas_mcei.tables.header import RowJudge, id_role
from gwas_mcei.tables.names import composed
from gwas_mcei.tables.text import Table, TableSource, open_table

log = logging.getLogger(__name__)

FAM_HEADINGS = ["FID", "IID", "PAT", "MAT", "SEX"]
# IDs are looked for in later columns only if none of these has any.
LEADING_COLUMNS = 8


def is_plink_table(source: TableSource) -> bool:
    """Return whether a source is a .fam or .psam."""
    return not isinstance(source, pd.DataFrame) and bool(re.search(r"\.(fam|psam)(\.gz|\.zst)?$", str(source), re.I))


def read_sample_ids(
    source: TableSource, samples: pd.DataFrame, *, stem: str = "column", id_column: str | None = None
) -> tuple[Table, pd.DataFrame]:
    """Return a table without its IDs, and those as text columns `fid`, `iid` and, if it has PLINK's, `sid`.

    samples: the genotypes', which tell the column of IDs. Without a header, further columns are `stem`1, `stem`2...
    """
    if isinstance(source, pd.DataFrame):
        source = _with_id_columns(source, id_column)
    judge, is_plink = RowJudge(samples, id_column), is_plink_table(source)
    table = open_table(source, judge, plain=is_plink)
    if not table.n_rows:
        return table, pd.DataFrame({"fid": [], "iid": []}, dtype=object)
    if not table.has_header:
        table = _with_headings(table, FAM_HEADINGS if is_plink else _leading_ids(table, judge), stem)
    table = replace(table, headings=[id_role(heading) or heading for heading in table.headings])

    positions = _id_positions(table, judge, samples)
    ids = pd.DataFrame({"fid": ""} | {role: table.cells(at).to_numpy() for role, at in positions.items()}, dtype=object)
    if (blank := (ids["iid"] == "").to_numpy()).any():
        raise InputError(f"{table.origin.place(int(blank.argmax()))}: no sample ID; give one, or remove the row")
    return replace(table, labels=table.labels | {*positions.values()}), ids


def _id_positions(table: Table, judge: RowJudge, samples: pd.DataFrame) -> dict[str, int]:
    named = id_role(judge.id_column) or judge.id_column
    iid: int | None
    if named in table.names or "IID" in table.names:
        iid = table.position(named if named and named in table.names else "IID")
    else:
        iid = _matching_column(table, judge, len(table.headings))
        if iid is None and not table.labels:
            raise InputError(
                f"{table.origin.name} has no column of sample IDs that the genotypes have: theirs start "
                f"{shown(samples['iid'].iloc[0])}, and its first column {shown(table.cells(0)[0])}; keep IDs as text"
            )
        iid = iid or 0  # R's row names, if nothing matches.
        heading = shown(table.headings[iid]) if table.headings[iid] else str(iid + 1)
        # Row numbers match numbered samples whether or not they are their IDs.
        counts_rows = np.array_equal(Column("", table.cells(iid), table.origin).plain, np.arange(table.n_rows) + 1)
        level = logging.WARNING if named or counts_rows else logging.INFO
        remark = f", since it has no {shown(named)}" if named else ", which may only number the rows" * counts_rows
        log.log(level, "%s: sample IDs are taken from column %s%s", table.origin.name, heading, remark)
    positions = {"iid": iid}
    if "FID" in table.names:
        positions["fid"] = table.position("FID")
    elif iid and "IID" not in table.names and _holds_fids(table, iid - 1, judge):
        positions["fid"] = iid - 1
    if table.headings[iid] == "IID" and [heading.upper() for heading in table.headings[iid + 1 : iid + 2]] == ["SID"]:
        positions["sid"] = iid + 1
    return positions


def _matching_column(table: Table, judge: RowJudge, width: int) -> int | None:
    """Return which of the first columns holds the genotypes' IDs. Two that could do so are refused."""
    matches: dict[int, int] = {}
    for position in range(width):
        if position == LEADING_COLUMNS and matches:
            break
        found = _known(table.cells(position).to_list(), judge)
        # Whole-numbered measurements match numbered samples by chance.
        if found and (position < 3 or not all(map(str.isdecimal, found)) or _is_most(len(found), table, judge)):
            matches[position] = len(found)
    for position in range(1, min(width, LEADING_COLUMNS)):
        n_pairs = len(_known(_joined(table, position - 1), judge)) if position in matches or not matches else 0
        if n_pairs >= max(matches.get(position, 1), max(matches.values(), default=0) / 2):
            return position
    if not matches:
        return None
    best = max(reversed(matches), key=matches.__getitem__)
    for rival, count in matches.items():
        cells = table.cells(rival)
        least_share = 0.25 if cells.n_unique() > 0.9 * len(cells) else 0.75
        if count >= least_share * matches[best] and not cells.equals(table.cells(best)):
            first, second = (
                shown(table.headings[at]) if table.headings[at] else at + 1 for at in sorted((best, rival))
            )
            remedy = "name the right one with --id-column" if table.has_header else "add a header that names one IID"
            raise InputError(f"{table.origin.name}: columns {first} and {second} both hold sample IDs; {remedy}")
    return best


def _is_most(count: int, table: Table, judge: RowJudge) -> bool:
    return judge.samples is not None and 2 * count >= min(table.n_rows, len(judge.samples))


def _known(names: list[str], judge: RowJudge) -> set[str]:
    return judge.ids.intersection(map(composed, names))


def _joined(table: Table, position: int) -> list[str]:
    return (table.cells(position) + "_" + table.cells(position + 1)).to_list()


def _holds_fids(table: Table, position: int, judge: RowJudge) -> bool:
    """A column of 0 and 1 matches some FIDs by chance, so it must account for every IID."""
    fids, iids = table.cells(position), table.cells(position + 1)
    n_pairs, n_iids = len(_known(_joined(table, position), judge)), len(_known(iids.to_list(), judge))
    return fids.equals(iids) or n_pairs >= max(n_iids, 1)


def _leading_ids(table: Table, judge: RowJudge) -> list[str]:
    """Return what a table with no header starts with: FID and IID as in PLINK, unless only its first column matches."""
    is_alone = len(table.headings) < 2 or _is_blank(table, 1) or _matching_column(table, judge, 2) == 0
    return ["IID"] if is_alone else ["FID", "IID"]


def _with_headings(table: Table, leading: list[str], stem: str) -> Table:
    width = next(at + 1 for at in reversed(range(len(table.headings))) if not _is_blank(table, at))
    return replace(table, headings=[*leading, *(f"{stem}{at + 1}" for at in range(width))][:width])


def _with_id_columns(frame: pd.DataFrame, id_column: str | None) -> pd.DataFrame:
    """Move IDs from the index to columns. Unnamed integers are only row numbers, even if some ID looks like them."""
    index, roles = frame.index, set(map(id_role, frame.columns))
    names = [id_role(name) for name in index.names]
    if "IID" in roles or id_column in frame.columns:
        return frame.reset_index(allow_duplicates=True) if names == ["FID"] and "FID" not in roles else frame
    if index.nlevels > 2 or (index.name is None and pd.api.types.is_integer_dtype(index)):
        return frame
    names = names if all(names) else ["FID", "IID"][-index.nlevels :]
    return frame.rename_axis(names).reset_index(allow_duplicates=True)


def _is_blank(table: Table, position: int) -> bool:
    return not (table.cells(position) != "").any()
