"""Finding the sample IDs in a table."""

import re
from dataclasses import replace

import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.tables.column import Column, is_value, shown
from gwas_mcei.tables.text import ROW_NAME_HEADINGS, Table, TableSource, open_table

FAM_HEADINGS = ["FID", "IID", "PAT", "MAT", "SEX"]


def is_plink_table(source: TableSource) -> bool:
    """Return whether a source is a .fam or .psam."""
    return not isinstance(source, pd.DataFrame) and bool(re.search(r"\.(fam|psam)(\.gz|\.zst)?$", str(source), re.I))


def read_sample_ids(source: TableSource, *, stem: str | None = None) -> tuple[Table, pd.DataFrame]:
    """Return a table, and its samples as text columns `fid` and `iid`.

    Without a header, further columns are `stem`1, `stem`2... A table with no stem is only a list of samples.
    """
    if isinstance(source, pd.DataFrame):
        source = _with_id_columns(source)
    table = open_table(source, is_header=_is_header, plain=is_plink_table(source))
    if not any(map(_id_role, table.headings)) and not is_plink_table(source):
        _refuse_title(table)
    if not table.has_header:
        width = max((at + 1 for at in range(len(table.headings)) if at < 2 or not _is_blank(table, at)), default=0)
        leading = FAM_HEADINGS if is_plink_table(source) else ["FID", "IID"]
        if width < 2 or (width == 2 and _is_blank(table, 1)):
            leading, width = ["IID"], 1
        headings = leading + [f"{stem or 'column'}{number}" for number in range(1, width - len(leading) + 1)]
        table = replace(table, headings=headings[:width])
    table = replace(table, headings=[_id_role(heading) or heading for heading in table.headings])

    if "IID" in table.headings:
        iids = table.column("IID")
    elif stem is None and table.names == ["x"]:  # How R writes a vector.
        iids = table.column("x")
    elif table.row_names is not None:
        iids = Column("row names", table.cells(table.row_names), table.origin)
    else:
        found = ", ".join(map(shown, table.names[:4]))
        raise InputError(f"{table.origin.name} has no column of sample IDs: name it IID (its columns start {found})")
    if (blank := (iids.cells == "").to_numpy()).any():
        raise InputError(f"{table.origin.place(int(blank.argmax()))}: no sample ID; give one, or remove the row")
    fids = table.column("FID").text() if "FID" in table.headings else ""
    return table, pd.DataFrame({"fid": fids, "iid": iids.text()}, dtype=object)


def _id_role(heading: object) -> str:
    """Return FID or IID for the ways in which those headings are written, else nothing. R turns `#` into `X.`."""
    found = re.fullmatch(r"(?:#\s*|X\.)?([FI]ID)", str(heading).strip().upper())
    return found[1] if found else ""


def _with_id_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Move IDs from the index to columns. Unnamed integers are only row numbers, even if some ID looks like them."""
    index, roles = frame.index, set(map(_id_role, frame.columns))
    names = [_id_role(name) for name in index.names]
    if "IID" in roles:
        return frame.reset_index(allow_duplicates=True) if names == ["FID"] and "FID" not in roles else frame
    if index.nlevels > 2 or (index.name is None and pd.api.types.is_integer_dtype(index)):
        return frame
    names = names if all(names) else ["FID", "IID"][-index.nlevels :]
    return frame.rename_axis(names).reset_index(allow_duplicates=True)


def _is_blank(table: Table, position: int) -> bool:
    return not (table.cells(position) != "").any()


def _is_header(first: list[str], second: list[str]) -> bool:
    """Return whether a row names an ID column, or heads columns that follow R's row names."""
    if any(map(_id_role, first)):
        return True
    names_only = not any(is_value(cell) for cell in first if cell)
    above_row_names = first[0] in ROW_NAME_HEADINGS or (len(second) == len(first) + 1 and second[-1].strip() != "")
    return names_only and above_row_names and first[:1] != first[1:2]


def _refuse_title(table: Table) -> None:
    for position in range(min(3, len(table.headings))):
        for row, cell in enumerate(table.cells(position).head(5)):
            if _id_role(cell) == "IID":
                raise InputError(f"{table.origin.place(row)} is the header: remove the lines above it")
