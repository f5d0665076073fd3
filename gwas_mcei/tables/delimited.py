"""Splitting a text file into rows of cells, whatever separates them."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.plink_text import numbered_fields

WHITESPACE = " "
SAMPLED_LINES = 200
_QUOTED = re.compile(r'"[^"]*"')
# Before the header: blank rows, comments (but not `#FID` or `# FID`), and Excel's note of its separator.
_PREAMBLE = re.compile(r'[\s,;]*$|"?##|"?#(?!\s*[FI]ID\b)\s|"?sep=.', re.IGNORECASE)

NumberedLines = Iterator[tuple[int, str]]
NumberedRows = Iterator[tuple[int, list[str]]]


def read_lines(path: Path) -> NumberedLines:
    """Yield the numbered lines of a UTF-8 file, which may be gzipped or a pipe."""
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            for number, line in enumerate(io.TextIOWrapper(stream, encoding="utf-8-sig"), 1):
                if "\0" in line:
                    raise UnicodeError
                yield number, line
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8 or as tab-separated UTF-8 text") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is damaged or cut short; copy or compress the file again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_rows(path: Path, *, plain: bool = False) -> tuple[str, NumberedRows]:
    """Return a file's separator, and its rows with their line numbers. A plain file is split as PLINK's own are."""
    if plain:
        return WHITESPACE, ((number, [*map(_unquoted, cells)]) for number, cells in numbered_fields(path))
    lines: NumberedLines = dropwhile(lambda numbered: _PREAMBLE.match(numbered[1]), read_lines(path))
    head = list(islice(lines, SAMPLED_LINES))
    head[:1] = [(number, re.sub(r"^#\s+", "#", line)) for number, line in head[:1]]
    separator = _separator(line for _, line in head)
    return separator, _split(chain(head, lines), separator, path)


def _unquoted(cell: str) -> str:
    return cell[1:-1] if _QUOTED.fullmatch(cell) else cell


def _separator(lines: Iterable[str]) -> str:
    """Return the first of tab, semicolon, comma and whitespace that gives every line the first line's width."""
    sample = [_QUOTED.sub("q", line) for line in lines if line.strip()] or [""]

    def fits(separator: str | None) -> bool:
        first, *rest = (len(line.split(separator)) for line in sample)
        return set(rest) <= {first} or set(rest) == {first + 1}  # Or one more, for R's row names.

    marks = [mark for mark in "\t;," if mark in sample[0]]
    if not marks:
        return WHITESPACE
    mark = next(filter(fits, marks), marks[0])
    cells, words = sample[0].split(mark), sample[0].split()
    if len({len(line.split()) for line in sample}) == 1:
        # Tabs that only align columns, or spaces between the IDs and tabs or decimal commas after them.
        spaced_ids = len(cells[0].split()) > 1 and len(words) > len(cells)
        if spaced_ids or (mark == "\t" and len({line.count(mark) for line in sample}) > 1):
            return WHITESPACE
    return mark


def _split(lines: NumberedLines, separator: str, path: Path) -> NumberedRows:
    for number, line in lines:
        if '"' not in line:
            yield number, line.split() if separator == WHITESPACE else line.rstrip("\n").split(separator)
            continue
        if separator == WHITESPACE:
            line = line.strip().replace("\t", " ")
        # A quoted cell may hold line breaks, so the reader takes as many further lines as it needs.
        further = (text for _, text in lines)
        try:
            yield (
                number,
                next(csv.reader(chain([line], further), delimiter=separator, skipinitialspace=True, strict=True)),
            )
        except csv.Error:
            raise InputError(f"{path}, line {number}: a quotation mark is unclosed or misplaced; remove it") from None
