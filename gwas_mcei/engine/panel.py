"""The model panel: the common, well-called autosomal variants that the confounder and kinship are fitted on."""

import logging
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from gwas_mcei.compiled import kernel
from gwas_mcei.engine.chunk import Chunk
from gwas_mcei.engine.decoding import count_calls
from gwas_mcei.engine.device import held_on_device
from gwas_mcei.engine.digits import PRECISE_SAMPLES, Digits
from gwas_mcei.engine.groups import Groups, choose_groups
from gwas_mcei.engine.rare import RareBlock
from gwas_mcei.engine.runtime import Runtime
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.files import read_rows
from gwas_mcei.genotypes.packing import packed_width, to_packed
from gwas_mcei.genotypes.source import DENSE_BLOCK_BYTES, Genotypes, Reader
from gwas_mcei.spans import evenly, spans

log = logging.getLogger(__name__)

LEAST_FREQUENCY = 0.01
CALL_RATES, MOST_FAILING = (0.95, 0.8, 0.5, 0.0), (0.2, 0.2, 0.8, 1.0)
MOST_VARIANTS = 300_000
# The relative error of a product at one digit, for each time that a column's largest entry exceeds a typical one.
ROUNDING = 0.0025
CHUNK_VARIANTS, CHUNK_BYTES = 5120, 64 << 20


@dataclass(frozen=True, eq=False)
class Panel:
    """A standardised (variants, samples) matrix X in chunks, which lie in memory, on disk, on a GPU or on workers.

    `chunks` holds `Chunk`s or futures of them; `rows` and `variant_group` describe the variants in chunk order.
    `rare` has the rarest variants that were read with them, if they were asked for.
    """

    runtime: Runtime
    chunks: list[Any]
    chunk_sizes: np.ndarray
    n_samples: int
    groups: Groups
    rows: np.ndarray
    variant_group: np.ndarray
    variant_deviation: np.ndarray
    counts: dict[str, int]
    rare: list[RareBlock]
    is_resident: bool

    @property
    def n_variants(self) -> int:
        return len(self.rows)

    @property
    def group_sizes(self) -> np.ndarray:
        """Return the variants in each group, and a last 0 for the variants outside every group."""
        return np.bincount(self.variant_group, minlength=len(self.groups.names) + 1)

    @property
    def chunk_group(self) -> np.ndarray:
        return self.variant_group[np.cumsum(self.chunk_sizes) - 1]

    def subset(self, chunks: Sequence[int] | np.ndarray) -> "Panel":
        """Return the panel of some chunks, given in ascending order: a minibatch."""
        kept = np.repeat(np.isin(np.arange(len(self.chunks)), chunks), self.chunk_sizes)
        return replace(
            self,
            chunks=[self.chunks[number] for number in chunks],
            chunk_sizes=self.chunk_sizes[chunks],
            rows=self.rows[kept],
            variant_group=self.variant_group[kept],
            variant_deviation=self.variant_deviation[kept],
        )

    def sum(self, task: Callable[..., Any], shared: Any, *, stage: str, int8_columns: int = 0) -> tuple[Any, list[Any]]:
        """Make one pass, as `Runtime.sum` does, and count its work."""
        self.runtime.count(self.n_variants * self.n_samples, int8_columns)
        return self.runtime.sum(task, self.chunks, shared, stage=stage)

    def times(self, values: np.ndarray, *, n_digits: int = 2, stage: str = "scores") -> np.ndarray:
        """Return X @ values as float32."""
        self.runtime.count(self.n_variants * self.n_samples, n_digits * values.shape[1])
        return np.concatenate(self.runtime.map(_times, self.chunks, Digits.of(values, n_digits), stage=stage))

    def kinship_times(self, values: np.ndarray, left_out: np.ndarray, errors: np.ndarray, *, stage: str) -> np.ndarray:
        """Return K @ values, where for each column K = X'X / variants over the groups other than its `left_out`.

        A column takes half of the work if it can bear the relative error that this brings, and none if it is another's
        copy, as are the probes of traits that have the same samples.
        """
        values = np.ascontiguousarray(values, np.float32)
        precise = ~(ROUNDING * _crests(values) < errors) | (self.n_samples <= PRECISE_SAMPLES)
        keys = np.column_stack([~precise, left_out, _hashes(values.view(np.int32))])
        _, order, restored = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        operand = Digits.of(values.take(order, axis=1), 2, int(precise[order].sum()))
        shared, width = (operand, left_out[order]), operand.digits.shape[1]
        bands, _ = self.sum(_kinship_times, shared, stage=stage, int8_columns=2 * width)
        sizes, start = np.maximum(self.n_variants - self.group_sizes[left_out], 1), 0
        product = np.empty(values.shape, np.float32)
        for band in (bands.pop(0) for _ in range(len(bands))):
            product[start : (start := start + len(band))] = band.take(restored.ravel(), axis=1) / sizes
        return product

    def take(self, variants: np.ndarray) -> np.ndarray:
        """Return the packed calls of the given variants, numbered in panel order."""
        ascending, places = np.unique(variants, return_inverse=True)
        starts = np.cumsum(self.chunk_sizes) - self.chunk_sizes
        parts = np.split(ascending, np.searchsorted(ascending, starts[1:]))
        used = [number for number, part in enumerate(parts) if len(part)]
        items, rows = [self.chunks[number] for number in used], [parts[number] - starts[number] for number in used]
        return np.concatenate(self.runtime.starmap(Chunk.packed_rows, items, rows, stage="variants"))[places]


@kernel
def _crests(values: np.ndarray) -> np.ndarray:
    """Return each column's largest size over its root mean square."""
    largest, total = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for row in values:
        for column in range(len(total)):
            square = np.float64(row[column]) ** 2
            largest[column], total[column] = max(largest[column], square), total[column] + square
    return np.sqrt(largest * len(values) / total)


@kernel
def _hashes(words: np.ndarray) -> np.ndarray:
    hashes = np.zeros(words.shape[1], np.int64)
    for row in words:
        for column in range(len(hashes)):
            mixed = (hashes[column] + row[column]) * 0x5851F42D4C957F2D
            hashes[column] = mixed ^ (mixed >> 29)
    return hashes


def _times(chunk: Chunk, operand: Digits) -> np.ndarray:
    return chunk.times(operand, np.float32)


def _kinship_times(chunk: Chunk, shared: tuple[Digits, np.ndarray]) -> tuple[Iterator[np.ndarray], None]:
    chunk, (operand, left_out) = chunk.loaded(), shared
    loadings = chunk.times(operand, np.float32)
    loadings[:, left_out == chunk.group] = 0
    return chunk.transposed_bands(loadings, 2, operand.n_precise), None


class _Scratch:
    """Packed blocks in a nameless temporary file, which the system removes however the process ends."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, block: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Store a block and return the function that reads rows of it back."""
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(block.data)
        return partial(self._read, offset, block.shape[1])

    def _read(self, offset: int, width: int, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            return read_rows(self._file, rows, np.empty((len(rows), width), np.uint8), offset=offset)


@dataclass(frozen=True)
class _Loader:
    """What a task needs to read, filter and place one chunk."""

    reader: Reader
    n_samples: int
    dense_rows: int
    least_frequency: float
    least_call_rate: float
    thinning: float
    rare_share: float
    device: str
    most_bytes: float
    resident: bool
    scratch: _Scratch | None


def build_panel(
    genotypes: Genotypes,
    rows: np.ndarray,
    runtime: Runtime,
    *,
    least_frequency: float = 0.0,
    least_call_rate: float = 0.0,
    with_rare: bool = False,
) -> Panel:
    """Read the candidate rows once, and keep up to MOST_VARIANTS evenly spread variants that pass the filters."""
    if not len(rows):
        raise InputError("no placed autosomal variant is left to fit the model on; see --autosomes, or fit on others")
    groups = choose_groups(genotypes.variants, rows)
    width = packed_width(genotypes.n_samples)
    thinning = min(1.0, MOST_VARIANTS / len(rows))
    step = int(np.clip(CHUNK_BYTES // width, 256, CHUNK_VARIANTS) / thinning)
    items = _cut(genotypes, rows, groups, step)
    most_bytes = len(rows) * thinning * width
    resident = runtime.cluster is not None or most_bytes <= runtime.memory.share
    rereads = genotypes.rereads
    loader = _Loader(
        genotypes.reader,
        genotypes.n_samples,
        _rows_per_read(genotypes),
        max(LEAST_FREQUENCY, least_frequency),
        max(CALL_RATES[0], least_call_rate),
        thinning,
        with_rare / len(rows),
        runtime.device,
        most_bytes,
        resident,
        None if resident or rereads else _Scratch(),
    )
    while True:
        runtime.count(len(rows) * genotypes.n_samples, 0)
        chunks, summaries = runtime.hold(_load, items, loader, stage="reading")
        kept, deviations, filtered, listed = zip(*summaries, strict=True)
        rare, badly_called, *failing = np.sum(filtered, axis=0).tolist()
        call_rate = max(_call_rate(np.array(failing) / max(len(rows) - rare, 1)), least_call_rate)
        if call_rate == loader.least_call_rate:
            break
        log.info("Many variants lack calls: the model takes those with a call rate of %.0f%%.", 100 * call_rate)
        loader = replace(loader, least_call_rate=call_rate)
    sizes = np.array([len(part) for part in kept])
    if not sizes.any():
        raise InputError("no autosomal variant is common and well called enough to fit the model on")
    thinned = len(rows) - rare - badly_called - int(sizes.sum())
    counts = {
        "model": int(sizes.sum()),
        "model_rare": rare,
        "model_low_call_rate": badly_called,
        "model_thinned": thinned,
    }
    return Panel(
        runtime,
        [chunk for chunk, size in zip(chunks, sizes, strict=True) if size],
        sizes[sizes > 0],
        genotypes.n_samples,
        groups,
        np.concatenate(kept),
        np.repeat([group for group, _ in items], sizes),
        np.concatenate(deviations),
        counts,
        [block for own in listed for block in own],
        resident and runtime.cluster is None and runtime.device == "cpu",
    )


def read_rare(genotypes: Genotypes, rows: np.ndarray, runtime: Runtime) -> tuple[list[RareBlock], Groups]:
    """Return only the rarest of the candidate rows, and their groups."""
    groups = choose_groups(genotypes.variants, rows)
    items, shared = (
        _cut(genotypes, rows, groups, _rows_per_read(genotypes)),
        (genotypes.reader, genotypes.n_samples, len(rows)),
    )
    return runtime.map(_load_rare, items, shared, stage="reading"), groups


def _load_rare(item: tuple[int, np.ndarray], shared: tuple[Reader, int, int]) -> RareBlock:
    (group, rows), (reader, n_samples, n_candidates) = item, shared
    part = to_packed(reader.read(rows))
    return RareBlock.of(part, count_calls(part, n_samples), group, share=len(rows) / n_candidates)


def _cut(genotypes: Genotypes, rows: np.ndarray, groups: Groups, step: int) -> list[tuple[int, np.ndarray]]:
    row_group = groups.assign(genotypes.variants)[rows]
    by_group = [(group, rows[row_group == group]) for group in range(len(groups.names))]
    return [(group, members[span]) for group, members in by_group for span in spans(len(members), step)]


def _rows_per_read(genotypes: Genotypes) -> int:
    return max(1, DENSE_BLOCK_BYTES // (genotypes.n_samples * (4 if genotypes.has_dosages else 1)))


def _call_rate(failing: np.ndarray) -> float:
    """Return the strictest call rate that few enough variants fail.

    Calls are often missing by design, as for the markers that do not segregate in a cross, and dropping all such
    variants would leave parts of the genome out of the kinship.
    """
    return CALL_RATES[int(np.argmax(failing <= MOST_FAILING))]


def _load(item: tuple[int, np.ndarray], loader: _Loader) -> tuple[Chunk, tuple[Any, ...]]:
    group, rows = item
    parts, rare, tally = [], [], np.zeros(2 + len(CALL_RATES), int)
    for span in spans(len(rows), loader.dense_rows):
        counts = count_calls(part := to_packed(loader.reader.read(rows[span])), loader.n_samples)
        common, called = is_common(counts, loader.least_frequency), loader.n_samples - counts[:, 1]
        passing = np.flatnonzero(common & (called >= loader.least_call_rate * loader.n_samples))
        chosen = passing[evenly(len(passing), ceil(loader.thinning * span.stop) - ceil(loader.thinning * span.start))]
        parts.append((part if len(chosen) == len(part) else part[chosen], counts[chosen], rows[span][chosen]))
        failing = np.sum(called[common, None] < np.multiply(CALL_RATES, loader.n_samples), axis=0)
        tally += [len(part) - common.sum(), common.sum() - len(passing), *failing]
        if loader.rare_share:
            rare.append(RareBlock.of(part, counts, group, share=loader.rare_share * len(part)))
    block, counts, kept = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    chunk = Chunk.of(block, loader.n_samples, group, counts)
    if loader.device != "cpu":
        chunk = replace(chunk, calls=held_on_device(block, loader.device, loader.most_bytes))
    elif not loader.resident and len(kept):
        again = loader.scratch.keep(block) if loader.scratch else lambda rows: loader.reader.read(kept[rows])
        chunk = replace(chunk, calls=again)
    return chunk, (kept, 1 / chunk.scale, tally, rare)


def is_common(counts: np.ndarray, least_frequency: float) -> np.ndarray:
    """Return which variants vary and have the minor allele frequency, given their `count_calls`."""
    two, _, one, none = counts.T
    called = two + one + none
    return (2 * np.minimum(two, none) + one >= 2 * least_frequency * called) & (one < called) & (called > 0)
