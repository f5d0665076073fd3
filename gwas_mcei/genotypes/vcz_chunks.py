"""The chunks that a VCF Zarr folder lacks. zarr may leave out one that holds only the fill value, so it reads a lost
one as that value too, which for calls means the reference allele."""

import logging
from collections.abc import Iterator
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from gwas_mcei.errors import InputError

log = logging.getLogger(__name__)

Chunk = tuple[int, ...]

# So many samples do not all match the reference at so many variants that are common in the rest.
LEAST_SAMPLES, LEAST_COMMON_VARIANTS, COMMON = 20, 50, 0.2
_NEVER_BLANK = ("sample_id", "variant_id", "variant_position", "variant_allele")


def absent_chunks(path: Path, array: Any, rows: slice = slice(None)) -> Iterator[Chunk]:
    """Yield the chunks of the given rows that have no file, in order."""
    sizes = array.shards or array.chunks
    start, stop, _ = rows.indices(array.shape[0])
    others = [range(-(-length // size)) for length, size in zip(array.shape[1:], sizes[1:], strict=True)]
    chunks = product(range(start // sizes[0], -(-stop // sizes[0])), *others)
    return (chunk for chunk in chunks if not _file(path, array, chunk).exists())


def lost_chunk(path: Path, array: Any, chunk: Chunk, reason: str) -> InputError:
    return InputError(
        f"{_file(path, array, chunk)} is missing, and {reason}: "
        "copy the folder again, or write it with write_empty_chunks on"
    )


def unwritten_chunks(path: Path, group: Any) -> dict[str, frozenset[Chunk]]:
    """Return each array's absent chunks, unless the rest of the folder shows that one was lost."""
    found = {}
    for name in *_NEVER_BLANK, "variant_contig", "call_genotype", "call_DS":
        if (array := group.get(name)) is None:
            continue
        chunks = [*absent_chunks(path, array)]
        for chunk, reason in _objections(group, name, chunks):
            raise lost_chunk(path, array, chunk, reason)
        if chunks and name.startswith("call"):
            message = "%s: %d chunks of %s have no file, so they are taken as unwritten and read as all %s"
            log.warning(message, path.name, len(chunks), name, _fill(array))
        found[name] = frozenset(chunks)
    return found


def _objections(group: Any, name: str, chunks: list[Chunk]) -> Iterator[tuple[Chunk, str]]:
    if not chunks:
        return
    array = group[name]
    if name in _NEVER_BLANK:
        yield chunks[0], "no fill value can stand for it"
    elif name == "variant_contig":
        is_filler = np.r_[False, array[:] == _fill(array), False]
        if np.count_nonzero(np.diff(is_filler)) > 2:
            yield chunks[0], "the fill value would split a chromosome in two"
    else:
        for _, neighbours in groupby(chunks, key=lambda chunk: chunk[0]):
            regions = {chunk: _region(array, chunk) for chunk in neighbours}
            rows = next(iter(regions.values()))[0]
            calls = group["call_genotype"][rows]
            objection = _against_calls if name == "call_genotype" else _against_dosages
            for chunk, region in regions.items():
                if reason := objection(group, calls, region):
                    yield chunk, reason


def _against_calls(group: Any, calls: np.ndarray, region: tuple[slice, ...]) -> str:
    rows, samples, copies = region
    if "call_genotype_mask" in group and (group["call_genotype_mask"][region] & (calls[:, samples, copies] >= 0)).any():
        return "call_genotype_mask has missing calls there"
    if "variant_AC" in group and "variant_AN" in group:
        # AC and AN go stale when samples are dropped, so AC is believed only where AN fits.
        stated = np.maximum(group["variant_AC"][rows].reshape(len(calls), -1), 0).sum(axis=1)
        is_current = group["variant_AN"][rows].ravel() == np.sum(calls >= 0, axis=(1, 2))
        if (is_current & (stated > np.sum(calls > 0, axis=(1, 2)))).any():
            return "variant_AC counts more alleles than the other chunks hold"
    inside, outside = calls[:, samples], np.delete(calls, samples, axis=1)
    n_common = np.sum(np.sum(outside > 0, axis=(1, 2)) > COMMON * np.sum(outside >= 0, axis=(1, 2)))
    is_telling = min(inside.shape[1], outside.shape[1]) >= LEAST_SAMPLES and n_common >= LEAST_COMMON_VARIANTS
    return (
        "alleles that are common in the other samples would be absent there" if is_telling and not inside.any() else ""
    )


def _against_dosages(group: Any, calls: np.ndarray, region: tuple[slice, ...]) -> str:
    is_contradicted = _fill(group["call_DS"]) == 0 and not any(part.start for part in region[2:])
    return "call_genotype has alternate alleles there" if is_contradicted and (calls[:, region[1]] == 1).any() else ""


def _fill(array: Any) -> Any:
    """bio2zarr gives no fill value, and zarr then writes and reads as if it were 0."""
    return array.fill_value or 0


def _region(array: Any, chunk: Chunk) -> tuple[slice, ...]:
    sizes = array.shards or array.chunks
    return tuple(slice(place * size, (place + 1) * size) for place, size in zip(chunk, sizes, strict=True))


def _file(path: Path, array: Any, chunk: Chunk) -> Path:
    return path / array.path / array.metadata.encode_chunk_key(chunk)
