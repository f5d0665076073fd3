"""The sums over a trait's samples that a test needs, for a block of either form."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.engine import products
from gwas_mcei.engine.carriers import EFFECT_ALLELE, MISSING_CALLS, NOTHING, OTHER_ALLELE, Carriers
from gwas_mcei.engine.decoding import count_calls
from gwas_mcei.engine.device import on_device
from gwas_mcei.engine.digits import DIGIT_BASE, Digits
from gwas_mcei.engine.dosages import list_rare, listed_sums, tiled_sums
from gwas_mcei.engine.vectors import RUN, add_run
from gwas_mcei.lazy import lazy
from gwas_mcei.spans import evenly

# A trait's fixed columns, after which come the family's tallies. Squared counts are summed against the first three.
USED, WEIGHT, SQUARED_RESIDUAL, RESIDUAL, COPIES = range(N_FIXED := 5)
N_SQUARED, FIXED_DIGITS = 3, 3
# A list is quicker than a tile up to this share of the samples. For calls, both give the same whole numbers.
LISTED_SHARE = 1 / 16
TYPICAL_OF = 15
_COUNT, _SQUARE, _IS_MISSING = np.array([[[2, 0, 1, 0]], [[4, 0, 1, 0]], [[0, 1, 0, 0]]], np.uint8)


class Moments(NamedTuple):
    """For each variant, sums over the samples with calls.

    called: of each fixed column. mean: of the counts. fixed, own: of the columns times the counts less that mean.
    squares: of the first few columns times the square of that.
    """

    called: np.ndarray
    mean: np.ndarray
    fixed: np.ndarray
    own: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True, eq=False)
class Operand:
    """A trait's fixed columns and its solver's own, as terms with a row for each of the file's samples.

    Each of the first terms adds to the fixed column that `targets` names. The rest are runs of `n_own`.
    """

    terms: np.ndarray
    worths: np.ndarray
    totals: np.ndarray
    targets: np.ndarray
    n_own: int
    squared: np.ndarray

    @classmethod
    def for_calls(
        cls, fixed: np.ndarray, own: np.ndarray, samples: np.ndarray, n: int, n_digits: int, n_squared: int = N_SQUARED
    ) -> "Operand":
        """Give the solver's own columns `n_digits`."""
        dither = (np.arange(len(samples)) * (np.sqrt(5) - 1) / 2) % 1 - 0.5
        first, second = Digits.of(fixed, FIXED_DIGITS), Digits.of(own, n_digits, own.shape[1] * (n_digits > 1), dither)
        targets = np.tile(np.arange(fixed.shape[1]), FIXED_DIGITS)
        kept = np.argsort(targets, kind="stable")
        kept = kept[(first.digits.T.copy().any(axis=1) | (np.arange(len(targets)) < fixed.shape[1]))[kept]]
        worths = [
            np.outer(1 / DIGIT_BASE ** np.arange(count), each.unit).ravel()
            for each, count in ((first, FIXED_DIGITS), (second, n_digits))
        ]
        terms = _in_file(first.digits.take(kept, axis=1), second.digits, samples, n, np.int8)
        totals = np.append(first.totals[kept], second.totals)
        return cls._of(terms, np.append(worths[0][kept], worths[1]), totals, targets[kept], own.shape[1], n_squared)

    @classmethod
    def for_dosages(
        cls, fixed: np.ndarray, own: np.ndarray, samples: np.ndarray, n: int, n_squared: int = N_SQUARED
    ) -> "Operand":
        terms = _in_file(fixed, own, samples, n, np.float32)
        totals = terms.sum(axis=0, dtype=np.float64)
        return cls._of(terms, np.ones(len(totals)), totals, np.arange(fixed.shape[1]), own.shape[1], n_squared)

    @classmethod
    def _of(
        cls, terms: np.ndarray, worths: np.ndarray, totals: np.ndarray, targets: np.ndarray, n: int, n_squared: int
    ) -> "Operand":
        return cls(terms, worths, totals, targets, n, terms[:, : np.sum(targets < n_squared)].copy())

    @lazy
    def without_own(self) -> "Operand":
        """Return the operand of the fixed columns alone, which is much narrower."""
        fixed = slice(len(self.targets))
        terms = self.terms[:, fixed].copy()
        return replace(self, terms=terms, worths=self.worths[fixed], totals=self.totals[fixed], n_own=0)

    @lazy
    def by_column(self) -> np.ndarray:
        return self.terms.T.copy()

    def about_means(self, origin: np.ndarray, linear: np.ndarray, absent: np.ndarray, squared: np.ndarray) -> Moments:
        """Take the terms' sums times each count less an origin, where calls are missing, and times the square."""
        layout = self.worths, self.totals, self.targets, self.n_own
        return Moments(*_about_means(origin, linear, absent, squared, *layout))


def _in_file(fixed: np.ndarray, own: np.ndarray, samples: np.ndarray, n_in_file: int, dtype: type) -> np.ndarray:
    terms: np.ndarray = np.zeros((n_in_file, fixed.shape[1] + own.shape[1]), dtype)
    terms[samples, : fixed.shape[1]], terms[samples, fixed.shape[1] :] = fixed, own
    return terms


class Block(Protocol):
    def moments(self, operand: Operand) -> Moments: ...


class CallBlock:
    """Hard calls, sorted once for all traits: rare alleles and scattered missing calls are listed."""

    def __init__(self, packed: np.ndarray, n_samples: int, device: str) -> None:
        counts, most = count_calls(packed, n_samples), LISTED_SHARE * n_samples
        sizes = n_samples - counts[:, 3], n_samples - counts[:, 0], counts[:, 1]
        what = np.select([size <= most for size in sizes], [EFFECT_ALLELE, OTHER_ALLELE, MISSING_CALLS], NOTHING)
        self._listed, self._origin = Carriers.listed(packed, n_samples, what, counts), 2.0 * (what == OTHER_ALLELE)
        self._common, self._patchy = np.flatnonzero(what >= MISSING_CALLS), np.flatnonzero(what == NOTHING)
        self._packed = on_device(packed, device)

    def moments(self, operand: Operand) -> Moments:
        listed, width = self._listed, operand.squared.shape[1]
        sums = _listed_sums(listed.starts, listed.samples, listed.values, self._origin, operand.terms, width)
        for total, rows, values, terms in zip(
            sums,
            (self._common, self._patchy, self._common),
            (_COUNT, _IS_MISSING, _SQUARE),
            (operand.terms, operand.terms, operand.squared),
            strict=True,
        ):
            if len(rows):
                total[rows] = products.times(self._packed, values, terms, rows)[:, : terms.shape[1]]
        return operand.about_means(self._origin, *sums)


class DosageBlock:
    """Rare alleles are listed once for all traits.

    Other dosages are summed about a typical one of the trait's, so that float32 loses nothing to cancellation.
    """

    def __init__(self, dosages: np.ndarray) -> None:
        self._dosages, n = np.ascontiguousarray(dosages), dosages.shape[1]
        self._origin = _medians(self._dosages.take(evenly(n, TYPICAL_OF), axis=1))
        is_listed, self._starts, self._samples = list_rare(self._dosages, self._origin, int(LISTED_SHARE * n))
        self._common = np.flatnonzero(~is_listed)

    def moments(self, operand: Operand) -> Moments:
        dosages, origin, width = self._dosages, self._origin.copy(), operand.squared.shape[1]
        sums = listed_sums(dosages, origin, self._starts, self._samples, operand.terms, width)
        if len(rows := self._common):
            used = np.flatnonzero(operand.by_column[USED])
            origin[rows] = _medians(dosages[np.ix_(rows, used[evenly(len(used), TYPICAL_OF)])])
            sums[:, rows] = tiled_sums(dosages, rows, origin[rows], operand.by_column, width)
        return operand.about_means(origin.astype(np.float64), sums[0], sums[1], sums[2, :, :width].copy())


def _medians(values: np.ndarray) -> np.ndarray:
    """Return a middle value of each row's calls, or 0 if it has none."""
    middle = np.sum(~np.isnan(values), axis=1) // 2
    return np.nan_to_num(np.sort(values, axis=1)[np.arange(len(values)), middle])


@kernel
def _listed_sums(
    starts: np.ndarray, samples: np.ndarray, copies: np.ndarray, origin: np.ndarray, terms: np.ndarray, n_squared: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    width, padded = terms.shape[1], terms.shape[1] + -terms.shape[1] % RUN
    linear, absent = np.empty((len(origin), width), np.int32), np.empty((len(origin), width), np.int32)
    squared = np.empty((len(origin), n_squared), np.int32)
    # Sums for missing calls, one copy and two. They run on into the next sample's terms, to fill whole vectors.
    by_code, flat = np.empty(3 * padded, np.int32), terms.ravel()
    first_term, first_sum = np.intp(flat.ctypes.data), np.intp(by_code.ctypes.data)
    for variant in range(len(origin)):
        for place in range(len(by_code)):
            by_code[place] = 0
        for entry in range(starts[variant], starts[variant + 1]):
            source, target = samples[entry] * np.intp(width), (int(copies[entry]) if copies[entry] > 0 else 0) * padded
            if source + padded > len(flat):
                for column in range(width):
                    by_code[target + column] += flat[source + column]
                continue
            for start in range(0, padded, RUN):
                add_run((first_term + source + start, first_sum + 4 * (target + start)))
        sign, ones, twos = np.int32(-1 if origin[variant] else 1), by_code[padded:], by_code[2 * padded :]
        for column in range(width):
            absent[variant, column], linear[variant, column] = by_code[column], sign * (ones[column] + 2 * twos[column])
        for column in range(n_squared):
            squared[variant, column] = ones[column] + 4 * twos[column]
    return linear, absent, squared


@kernel
def _about_means(
    origin: np.ndarray,
    linear: np.ndarray,
    absent: np.ndarray,
    squared: np.ndarray,
    worths: np.ndarray,
    totals: np.ndarray,
    targets: np.ndarray,
    n_own: int,
) -> tuple[np.ndarray, ...]:
    n_variants, n_fixed, n_squared = len(origin), targets[-1] + 1, targets[squared.shape[1] - 1] + 1
    called, fixed = np.zeros((n_variants, n_fixed)), np.zeros((n_variants, n_fixed))
    own, squares, mean = np.zeros((n_variants, n_own)), np.zeros((n_variants, n_squared)), np.empty(n_variants)
    for row in range(n_variants):
        shift = linear[row, USED] / (totals[USED] - absent[row, USED])
        mean[row] = origin[row] + shift
        for term, column in enumerate(targets):
            present = totals[term] - absent[row, term]
            centred = linear[row, term] - shift * present
            called[row, column] += present * worths[term]
            fixed[row, column] += centred * worths[term]
            if column < n_squared:
                squares[row, column] += (squared[row, term] - shift * (linear[row, term] + centred)) * worths[term]
        for start in range(len(targets), len(worths), max(n_own, 1)):
            for column in range(np.uint64(n_own)):
                term = np.uint64(start) + column
                own[row, column] += (linear[row, term] - shift * (totals[term] - absent[row, term])) * worths[term]
    return called, mean, fixed, own, squares
