"""Finding the sample IDs in a table."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.tables.column import Column, is_value, shown
from gwas_mcei.tables.text import ROW_NAME_HEADINGS, Table, TableSource, id_role, open_table

FAM_HEADINGS = ["FID", "IID", "PAT", "MAT", "SEX"]


def has_suffix(source: TableSource, *suffixes: str) -> bool:
    """Return whether a source is a file with one of these endings, gzipped or not."""
    return not isinstance(source, pd.DataFrame) and Path(source).name.lower().removesuffix(".gz").endswith(suffixes)


def read_sample_ids(source: TableSource, *, stem: str = "column") -> tuple[Table, pd.DataFrame]:
    """Return a table, and its samples as text columns `fid` and `iid`. Headerless values are `stem`1, `stem`2..."""
    table = open_table(source, is_header=_is_header, plain=has_suffix(source, ".fam"))
    if not table.has_header:
        width = max((at + 1 for at in range(len(table.headings)) if at < 2 or not _is_blank(table, at)), default=0)
        leading = FAM_HEADINGS if has_suffix(source, ".fam", ".psam") else ["FID", "IID"]
        if width < 2 or (width == 2 and _is_blank(table, 1)):
            leading, width = ["IID"], 1
        headings = leading + [f"{stem}{number}" for number in range(1, width - len(leading) + 1)]
        table = replace(table, headings=headings[:width])
    table = replace(table, headings=[id_role(heading) or heading for heading in table.headings])

    if "IID" in table.headings:
        iids = table.column("IID")
    elif table.row_names is not None:
        iids = Column("row names", table.cells(table.row_names), table.origin)
    else:
        found = ", ".join(map(shown, table.names[:4]))
        raise InputError(f"{table.origin.name} has no column of sample IDs: name it IID (its columns start {found})")
    if (blank := (iids.cells == "").to_numpy()).any():
        raise InputError(f"{table.origin.place(int(blank.argmax()))}: no sample ID; give one, or remove the row")
    fids = table.column("FID").text() if "FID" in table.headings else ""
    return table, pd.DataFrame({"fid": fids, "iid": iids.text()}, dtype=object)


def _is_blank(table: Table, position: int) -> bool:
    return not (table.cells(position) != "").any()


def _is_header(cells: list[str]) -> bool:
    return any(map(id_role, cells)) or (cells[0] in ROW_NAME_HEADINGS and not all(map(is_value, cells[2:] or cells)))
