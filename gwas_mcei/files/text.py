"""The one opener for the text that users give: compressed or not, in Excel's encodings, or as a workbook."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gwas_mcei.errors import InputError

log = logging.getLogger(__name__)

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A few accents in a table of numbers cannot tell more code pages apart.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SAMPLED_BYTES = 8 << 20
_DECOMPRESSION_ERRORS = ("error", "IsalError", "LZMAError", "ZstdError")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file or pipe as a stream of text whose lines end in LF. A workbook's sheet comes as quoted CSV."""
    with _reading(path):
        if path.suffix.lower() in WORKBOOK_ENDINGS:
            yield _sheet_as_csv(path)
            return
        import chardet
        from xopen import xopen

        with xopen(path, "rb", threads=0) as unpacked:
            stream = io.BufferedReader(unpacked, SAMPLED_BYTES)  # type: ignore[type-var]
            found = chardet.detect(stream.peek(), max_bytes=SAMPLED_BYTES, include_encodings=ENCODINGS)["encoding"]
            if found is None:
                raise InputError(f"{path} is not text: save it as CSV, as tab-separated text or as .xlsx")
            # What follows a sample of plain ASCII need not be plain.
            yield io.TextIOWrapper(stream, "utf-8" if found == "ascii" else found)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines of a file, numbered from 1."""
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise InputError(f"{path}, line {number}: a NUL character is in the text; remove it")
            yield number, line


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{path} is in an unknown encoding, or in several: save it as UTF-8") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        # Each decompressor has an error class of its own, and xopen chooses among them by what is installed.
        if isinstance(error, OSError | EOFError) or type(error).__name__ in _DECOMPRESSION_ERRORS:
            raise InputError(f"{path} is damaged or cut short ({error}): copy or compress it again") from None
        raise


def _sheet_as_csv(path: Path) -> TextIO:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: rows
            for name in visible
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
        }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}): save it again") from None
    names = [name for name, rows in sheets.items() if not _is_prose(rows)] or [*sheets]
    if len(names) > 1:
        log.warning("%s has %d sheets of data; only the first is read", path, len(names))
    text = io.StringIO(newline=None)
    rows = sheets[names[0]] if names else []
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    return text


def _is_prose(rows: Sequence[Sequence[object]]) -> bool:
    """Return whether a sheet holds only notes: words with spaces between them."""
    return all(isinstance(cell, str) and (" " in cell or not cell) for row in rows for cell in row)


def _cell_text(value: object) -> str:
    """A workbook holds every number as a float, even an ID."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
