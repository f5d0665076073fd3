"""Result rows as lines of text, with numbers to seven significant digits."""

import io
from dataclasses import dataclass
from math import ceil, exp, isnan, log

import numpy as np
import polars as pl

from gwas_mcei.association.statistics import STATUSES, is_status
from gwas_mcei.compiled import kernel
from gwas_mcei.spans import spans

# What a column after a variant's own four holds. A p-value is printed from its logarithm, so it has no least size.
_NUMBER, _COUNT, _P_VALUE, _ID, _STATUS = range(5)
_WIDEST_CELL = 32
_TAB, _NEWLINE, _MINUS, _POINT, _ZERO, _E = b"\t\n-.0e"
_WORDS = (*STATUSES, "NA", "inf", "0.0")
_MISSING, _INFINITE, _NOUGHT = range(len(STATUSES), len(_WORDS))
_LETTERS = np.frombuffer("".join(_WORDS).encode(), np.uint8)
_WORD_ENDS = np.cumsum([0, *map(len, _WORDS)])
_DECADES = 308
_POWERS = np.array([float(f"1e{power}") for power in range(-_DECADES, _DECADES + 1)])
_QUADS = np.frombuffer(b"".join(b"%04d" % number for number in range(10_000)), np.uint8)


@dataclass(frozen=True, eq=False)
class VariantText:
    """The variants' own cells, printed once for all traits. Each has its site's four, a tab, its ID and a line end."""

    letters: np.ndarray
    starts: np.ndarray
    id_lengths: np.ndarray

    @classmethod
    def of(cls, variants: pl.DataFrame) -> "VariantText":
        text, lengths = io.BytesIO(), [np.zeros(1, np.uint32)]
        for span in spans(len(variants), 1 << 18):
            lines = variants[span].select(pl.concat_str(pl.all().cast(pl.String).fill_null("NA"), separator="\t"))
            lines.write_csv(text, include_header=False, quote_style="never")
            lengths.append(lines.to_series().str.len_bytes().to_numpy() + 1)
        starts = np.cumsum(np.concatenate(lengths), dtype=np.int64)
        id_lengths = variants["snp"].fill_null("NA").str.len_bytes().to_numpy(writable=True)
        return cls(np.frombuffer(text.getbuffer(), np.uint8), starts, id_lengths)

    def lines(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        """Return the bytes of some rows. `columns` are those that follow the site's."""
        special = {"p_value": _P_VALUE, "snp": _ID} | dict.fromkeys(filter(is_status, columns), _STATUS)
        kinds = [special.get(name) or (_NUMBER if rows.dtype[name].kind == "f" else _COUNT) for name in columns]
        values = np.empty((len(columns), len(rows)))
        for place, name in enumerate(columns):
            values[place] = rows[{"p_value": "neg_log_10_p_value", "snp": "unit"}.get(name, name)]
        starts, ends = self.starts[rows["unit"]], self.starts[rows["unit"] + 1] - 1
        text = np.empty(np.sum(ends - starts) + _WIDEST_CELL * values.size, np.uint8)
        id_starts = ends - self.id_lengths[rows["unit"]]
        return text[: _print_rows(text, self.letters, starts, id_starts, ends, np.array(kinds), values)]


@kernel
def _print_rows(
    text: np.ndarray,
    letters: np.ndarray,
    starts: np.ndarray,
    id_starts: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    values: np.ndarray,
) -> int:
    # The helpers are closures, which numba inlines; as functions they would count references to `text` at each call.
    def put(at: int, letter: int) -> int:
        text[np.uint64(at)] = letter
        return at + 1

    def copy(at: int, source: np.ndarray, start: int, end: int) -> int:
        for place in range(start, end):
            at = put(at, source[np.uint64(place)])
        return at

    def word(at: int, number: int) -> int:
        return copy(at, _LETTERS, _WORD_ENDS[number], _WORD_ENDS[number + 1])

    def whole(at: int, number: int) -> int:
        if number < 0:
            at, number = put(at, _MINUS), -number
        end, rest = at + 1, number
        while rest >= 10:
            end, rest = end + 1, rest // 10
        for place in range(end - 1, at - 1, -1):
            put(place, _ZERO + number % 10)
            number //= 10
        return end

    def decimal(at: int, digits: int, power: int) -> int:
        """Print digits * 10 ** (power - 6)."""
        if digits >= 10_000_000:
            digits, power = 1_000_000, power + 1
        before = power + 1 if -5 <= power < 6 else 1
        for place in range(6):
            put(at + place, _ZERO)
        # The digits go one place to the right, and those before the point then move back.
        first, high = at + 1 + max(1 - before, 0), digits // 10_000
        end = copy(first, _QUADS, 4 * high + 1, 4 * high + 4)
        end = copy(end, _QUADS, 4 * (digits - 10_000 * high), 4 * (digits - 10_000 * high) + 4)
        point = copy(at, text, at + 1, at + 1 + before) if before > 0 else at + 1
        put(point, _POINT)
        while end > point + 2 and text[end - 1] == _ZERO:
            end -= 1
        return end if -5 <= power < 6 else whole(put(end, _E), power)

    at, bits = 0, values.view(np.int64)
    for row in range(len(starts)):
        at = copy(at, letters, starts[row], id_starts[row])
        for column, kind in enumerate(kinds):
            value, digits, power = values[column, row], 0, 0
            if kind == _ID:
                at = copy(at, letters, id_starts[row], ends[row])
            elif kind == _COUNT:
                at = whole(at, int(value))
            elif kind == _STATUS or isnan(value):
                at = word(at, int(value) if kind == _STATUS else _MISSING)
            elif kind == _P_VALUE:
                if abs(value) < 1e15:
                    power = -ceil(value)
                    digits = int(exp((6 - power - value) * log(10)) + 0.5)
                else:
                    at = word(at, _NOUGHT)
            else:
                if value < 0:
                    at, value = put(at, _MINUS), -value
                if 1e-300 < value < 1e308:
                    # 78913 / 2 ** 18 is log10(2), so this is the decade or the one below.
                    power = ((bits[column, row] >> 52 & 0x7FF) - 1023) * 78913 >> 18
                    power += value >= _POWERS[_DECADES + power + 1]
                    digits = int(value * _POWERS[_DECADES + 6 - power] + 0.5)
                else:
                    at = word(at, _INFINITE if value > 1 else _NOUGHT)
            at = put(decimal(at, digits, power) if digits else at, _TAB)
        put(at - 1, _NEWLINE)
    return at
