"""Names of columns and variants, as users type them."""

import re
import unicodedata
from collections.abc import Container, Sequence
from typing import TypeAlias

Names: TypeAlias = str | Sequence[str] | None
_PART = re.compile(r'(?:^|,)(\s*"[^"]*"\s*(?=,|$)|[^,]*)')
_MOST_PARTS = 20


def names_in(value: Names, known: Container[str] = (), *, repeats: bool = False) -> list[str] | None:
    """Return a list of names, given one or a text with commas between them. Each comes once, unless `repeats`.

    A comma belongs to a name that is in quotes, or that is `known` while a part of it is not.
    """
    if value is None:
        return None
    if not isinstance(value, str | int):
        names = [*filter(None, (str(name).strip() for name in value))]
        return names if repeats else [*dict.fromkeys(names)]
    parts, names = _PART.findall(str(value)), []
    while parts:
        size = next((size for size in range(_MOST_PARTS, 1, -1) if _are_one_name(parts[:size], known)), 1)
        name, parts = ",".join(parts[:size]).strip(), parts[size:]
        names.append(name[1:-1] if name not in known and re.fullmatch(r'"[^"]*"', name) else name)
    return names_in(names, repeats=repeats)


def _are_one_name(parts: list[str], known: Container[str]) -> bool:
    return ",".join(parts).strip() in known and not all(part.strip() in known for part in parts)


def composed(text: str) -> str:
    """Return text with each accent in one form, since macOS stores it apart from its letter."""
    return unicodedata.normalize("NFC", text)
