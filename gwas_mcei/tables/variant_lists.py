"""Lists of variant IDs."""

import re
from collections.abc import Sequence
from pathlib import Path

from gwas_mcei.tables.delimited import read_lines

# Commas and semicolons occur inside IDs (`1:5:A:C,T`, `rs1;rs2`), so they separate only beside quotes or spaces.
_ID = re.compile(r'"([^"]*)"|([^\s",;](?:[^\s"]*[^\s",;])?)')


def read_variant_list(source: Path | str | Sequence[str]) -> list[str]:
    """Return the distinct IDs in a sequence, or in a file where white space separates them. `.` names no variant."""
    if isinstance(source, Path | str):
        lines = (line for _, line in read_lines(Path(source)) if not line.startswith("#"))
        source = [quoted or bare for line in lines for quoted, bare in _ID.findall(line)]
    return [name for name in dict.fromkeys(str(name).strip() for name in source) if name not in ("", ".")]
