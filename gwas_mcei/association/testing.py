"""Step two of a study: testing variants against saved null models, many traits to a pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gwas_mcei.association.decoder_variance import CellDecoder
from gwas_mcei.association.model import Model
from gwas_mcei.association.moments import Moments, block_moments
from gwas_mcei.association.ploidy import clean_calls, ploidy, sex_covariates
from gwas_mcei.association.score import Thresholds, TraitTest, prepare_test, score_block
from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import AUTOSOME, MT, X, Y
from gwas_mcei.genotypes.products import Digits, spans
from gwas_mcei.genotypes.runtime import Runtime
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES, Genotypes, Reader
from gwas_mcei.outcome.kinship import DenseKinship
from gwas_mcei.outcome.null import NullModel, group_null
from gwas_mcei.outcome.solver import TRAIT_FAULTS
from gwas_mcei.results.files import STATUSES, Statistics

N_DIGITS = 3
BLOCK_VARIANTS, BLOCK_SUMS = 4096, 1 << 19
MOST_TRAITS_PER_PASS = 32
RESULT_BYTES, WAVE_BYTES = 100, 1 << 27


@dataclass(frozen=True, eq=False)
class Testing:
    """The variants to test. `places` gives each model sample's number in the genotypes, or -1; `sex` is theirs."""

    genotypes: Genotypes
    rows: np.ndarray
    kinds: np.ndarray
    model: Model
    places: np.ndarray
    sex: np.ndarray
    thresholds: Thresholds
    runtime: Runtime


@dataclass(frozen=True, eq=False)
class _Trait:
    null: NullModel
    samples: np.ndarray
    relatives: Relatives | None
    decoder: CellDecoder | None
    robust: bool


@dataclass(frozen=True, eq=False)
class _GroupTests:
    """Everything that a task needs to test a block of one group and kind of chromosome."""

    reader: Reader
    kind: int
    sex: np.ndarray
    linear: Digits
    quadratic: Digits
    tests: list[tuple[TraitTest, slice]]
    thresholds: Thresholds
    with_info: bool
    device: str


def run_tests(testing: Testing, names: list[str]) -> Iterator[tuple[str, Statistics | Exception]]:
    """Yield each trait's statistics, in batches that fit in memory."""
    by_kinship: dict[str | None, list[str]] = {}
    entries = testing.model.record["traits"]
    for name in names:
        by_kinship.setdefault(entries[name]["kinship_file"], []).append(name)
    for members in by_kinship.values():
        needs = max(_working_bytes(testing, entries[name]) for name in members)
        budget = testing.runtime.memory // 3
        size = int(np.clip(budget // (4 * needs + RESULT_BYTES * len(testing.rows)), 1, MOST_TRAITS_PER_PASS))
        for batch in (members[span] for span in spans(len(members), size)):
            groups_at_once = max(1, min(budget // 2, WAVE_BYTES) // (needs * len(batch)))
            yield from zip(
                batch, _test_batch(testing, [_load(testing, name) for name in batch], groups_at_once), strict=True
            )


def _working_bytes(testing: Testing, entry: dict) -> int:
    """Return about what one trait holds for one group."""
    exact = 0 if entry["kinship_file"] is None else 4 * entry["n"] ** 2
    return exact + 12 * testing.genotypes.n_samples * (entry["columns"] + 5)


def _load(testing: Testing, name: str) -> _Trait:
    null, cohort, mcei = testing.model.null(name), testing.model.cohort, testing.model.method == "mcei"
    design = null.design
    samples = testing.places[design.used]
    if (samples < 0).any():
        example = cohort.iid[np.flatnonzero(design.used)[samples.argmin()]]
        raise InputError(
            f"the genotypes lack {np.sum(samples < 0):,} of the samples that {name} was fitted on, such as {example}; "
            "fit again with --keep naming the samples that both files have"
        )
    relatives = decoder = None
    if mcei or (design.binary and testing.model.method == "lmm"):
        relatives = cohort.relatives.among(design.used) if mcei else Relatives.none()
    if mcei and not design.binary:
        z, shares = cohort.confounder.z[design.used, : design.dimension], cohort.confounder.shares[: design.dimension]
        decoder = CellDecoder.of(cohort.cells[design.used], z, shares, design.basis, null.bulk_weights)
    return _Trait(null, samples, relatives, decoder, robust=mcei)


def _test_batch(testing: Testing, traits: list[_Trait], groups_at_once: int) -> list[Statistics | Exception]:
    genotypes, runtime, rows = testing.genotypes, testing.runtime, testing.rows
    groups, kinds = testing.model.groups.assign(genotypes.variants)[rows], testing.kinds[rows]
    groups = groups if any(trait.null.leaves_out for trait in traits) else np.full(len(rows), -1)
    keys = (groups + 1) * 8 + np.where(np.isin(kinds, (X, Y, MT)), kinds, AUTOSOME)
    keys[genotypes.variants["multiallelic"].to_numpy()[rows]] = -1
    source, kinship = traits[0].null.kinship, None
    if source is not None:
        kinship = DenseKinship.of(source, np.any([trait.null.design.used for trait in traits], axis=0), runtime)
    columns = sum(trait.null.design.basis.shape[1] + 5 for trait in traits)
    row_bytes = genotypes.n_samples * (4 if genotypes.has_dosages or np.isin(kinds, (X, Y)).any() else 0.5)
    step = max(1, min(BLOCK_VARIANTS, int(DENSE_BLOCK_BYTES / row_bytes), max(BLOCK_SUMS // columns, 512)))
    results = [_untested(len(rows), trait.null.design.binary, genotypes.has_dosages) for trait in traits]
    faults: dict[int, Exception] = {}
    wanted = [key for key in np.unique(keys).tolist() if key >= 0]
    for wave in (
        wanted[span]
        for span in spans(
            len(wanted), groups_at_once, multiple=runtime.threads if groups_at_once > runtime.threads else 1
        )
    ):
        prepared = _prepare_wave(testing, traits, kinship, wave, faults)
        blocks = []
        for key, tests in zip(wave, prepared, strict=True):
            places = np.flatnonzero(keys == key)
            size = min(step, -(-len(places) // -(-runtime.threads // len(wave))))
            blocks += [(places[span], tests) for span in spans(len(places), size) if tests]
            if tests:
                runtime.count(
                    len(places) * genotypes.n_samples,
                    2 * tests.linear.digits.shape[1] + tests.quadratic.digits.shape[1],
                )
        tested = runtime.starmap(
            _test_rows, [rows[places] for places, _ in blocks], [tests for _, tests in blocks], stage="tests"
        )
        working = [result for number, result in enumerate(results) if number not in faults]
        for (places, _), parts in zip(blocks, tested, strict=True):
            for whole, part in zip(working, parts, strict=True):
                for target, values in zip(_arrays(whole), _arrays(part), strict=True):
                    target[places] = values
    return [faults.get(number, result) for number, result in enumerate(results)]


def _prepare_wave(
    testing: Testing, traits: list[_Trait], kinship: DenseKinship | None, keys: list[int], faults: dict[int, Exception]
) -> list[_GroupTests | None]:
    """Return the tests of some groups, for the traits that have not failed; note any that fail now."""
    numbers = [number for number in range(len(traits)) if number not in faults]
    size = 0 if kinship is None else len(kinship.gram)
    kinships = testing.runtime.dense_map(lambda key: kinship and kinship.without(key // 8 - 1), keys, size=size)
    turns = [(key, number) for key in keys for number in numbers]
    prepare = partial(_prepare_trait, testing, traits, dict(zip(keys, kinships, strict=True)), faults)
    parts = dict(zip(turns, testing.runtime.dense_map(prepare, turns, size=size), strict=True))
    prepared: list[_GroupTests | None] = []
    for key in keys:
        working = [part for number in numbers if number not in faults and (part := parts.pop((key, number)))]
        if not working:
            prepared.append(None)
            continue
        tests, linear, quadratic = zip(*working, strict=True)
        ends = np.cumsum([0] + [len(part.unit) for part in linear])
        prepared.append(
            _GroupTests(
                testing.genotypes.reader,
                key % 8,
                testing.sex,
                Digits.beside(linear),
                Digits.beside(quadratic),
                [(test, slice(ends[place], ends[place + 1])) for place, test in enumerate(tests)],
                testing.thresholds,
                testing.genotypes.has_dosages,
                testing.runtime.device,
            )
        )
    return prepared


def _prepare_trait(
    testing: Testing,
    traits: list[_Trait],
    kinships: dict[int, DenseKinship | None],
    faults: dict[int, Exception],
    turn: tuple[int, int],
) -> tuple[TraitTest, Digits, Digits] | None:
    key, number = turn
    trait, group, kind = traits[number], key // 8 - 1, key % 8
    try:
        matrix = None if (kinship := kinships[key]) is None else kinship.matrix(trait.null.design.used)
        extra = sex_covariates(kind, testing.sex[trait.samples])
        solved = group_null(trait.null, group, matrix, relatives=trait.relatives, extra=extra)
    except TRAIT_FAULTS as fault:
        faults[number] = fault
        return None
    test, operand = prepare_test(
        trait.null, solved, trait.samples, ploidy(kind, testing.sex), decoder=trait.decoder, robust=trait.robust
    )
    return test, Digits.of(operand, N_DIGITS), Digits.of(operand[:, :2], N_DIGITS)


def _test_rows(rows: np.ndarray, group: _GroupTests) -> list[Statistics]:
    block, diploid = clean_calls(group.reader.read(rows), group.kind, group.sex)
    sums = block_moments(block, len(group.sex), group.linear, group.quadratic, device=group.device)
    results = []
    # A variant with no calls or no variation divides by zero on the way to its status.
    with np.errstate(divide="ignore", invalid="ignore"):
        for number, (test, columns) in enumerate(group.tests):
            own = Moments(
                sums.counts[:, columns], sums.missing[:, columns], sums.squares[:, 2 * number : 2 * number + 2]
            )
            totals = group.linear.column_sums[columns]
            results.append(
                score_block(test, block, own, totals, group.thresholds, diploid=diploid, with_info=group.with_info)
            )
    return results


def _untested(size: int, binary: bool, with_info: bool) -> Statistics:
    extra = {"info": np.full(size, np.nan, np.float32)} if with_info else {}
    if binary:
        extra |= {name: np.zeros(size, np.int32) for name in ("n_cases", "n_controls")}
    beta, error, frequency, log_p = np.full((4, size), np.nan)
    status = np.full(size, STATUSES.index("multiallelic"), np.uint8)
    return Statistics(beta, error, frequency, log_p, np.zeros(size, np.int32), status, extra)


def _arrays(statistics: Statistics) -> list[np.ndarray]:
    return [*(values for name, values in vars(statistics).items() if name != "extra"), *statistics.extra.values()]
