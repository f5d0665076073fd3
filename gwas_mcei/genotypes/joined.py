"""Several files, such as one a chromosome, read as one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.files import runs_by_part
from gwas_mcei.genotypes.metadata import check_counts, stack_variants
from gwas_mcei.genotypes.packing import is_packed, pack_codes, packed_width, take_samples, to_dense
from gwas_mcei.genotypes.ploidy import joint_ploidy
from gwas_mcei.genotypes.source import UNKNOWN_SEX, Genotypes, Reader

log = logging.getLogger(__name__)


def stack_blocks(blocks: list[np.ndarray], n_samples: int) -> np.ndarray:
    """Join blocks end to end; the result is packed only if all of them are."""
    if not all(map(is_packed, blocks)):
        blocks = [to_dense(block, n_samples) for block in blocks]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks or [np.empty((0, packed_width(n_samples)), "u1")])


@dataclass(frozen=True, eq=False)
class JoinedReader:
    """Reads each row from the file that holds it."""

    parts: tuple[Reader, ...]
    starts: np.ndarray
    n_samples: int

    def read(self, rows: np.ndarray) -> np.ndarray:
        runs = runs_by_part(rows, self.starts)
        return stack_blocks(
            [self.parts[part].read(rows[run] - self.starts[part]) for part, run in runs], self.n_samples
        )


@dataclass(frozen=True, eq=False)
class _Aligned:
    """A file's samples in the joint order. Those that it lacks have the place -1, and missing calls."""

    whole: Reader
    places: np.ndarray

    def read(self, rows: np.ndarray) -> np.ndarray:
        block, absent = take_samples(self.whole.read(rows), np.maximum(self.places, 0)), self.places < 0
        if is_packed(block):
            low_bits = pack_codes(absent[None].astype(np.uint8))
            return block & ~(low_bits << 1) | low_bits
        block[:, absent] = np.nan
        return block


def join_files(parts: Sequence[Genotypes]) -> Genotypes:
    """Join files' variants in the given order. Samples match by IID, or by FID and IID where IIDs repeat."""
    if len(parts) == 1:
        return parts[0]
    check_counts("the list of files", n_variants=sum(part.n_variants for part in parts))
    by_iid = all(part.samples["iid"].is_unique for part in parts)
    keys = [
        pd.Index(part.samples["iid"] if by_iid else part.samples["fid"] + " " + part.samples["iid"]) for part in parts
    ]
    samples, joint = parts[0].samples.copy(), keys[0]
    for part, key in zip(parts[1:], keys[1:], strict=True):
        places = joint.get_indexer(key)
        if (is_new := places < 0).all():
            raise InputError(
                f"{part.files[0]} (with {', '.join(key[:3])}) shares no sample with "
                f"{parts[0].files[0]} (with {', '.join(joint[:3])}): give files of one cohort"
            )
        # Often only the file of X gives sexes.
        sex = samples["sex"].to_numpy()[places[~is_new]]
        samples.loc[places[~is_new], "sex"] = np.where(sex == UNKNOWN_SEX, part.samples["sex"][~is_new], sex)
        samples, joint = pd.concat([samples, part.samples[is_new]], ignore_index=True), joint.append(key[is_new])
    readers = []
    for part, key in zip(parts, keys, strict=True):
        if absent := len(joint) - len(key):
            log.warning(
                "%s lacks %d of the %d samples; their calls there are missing", part.files[0], absent, len(joint)
            )
        readers.append(part.reader if key.equals(joint) else _Aligned(part.reader, key.get_indexer(joint)))
    starts = np.cumsum([0, *(part.n_variants for part in parts[:-1])])
    # Traits come from the file that lists most samples, which is never that of Y.
    fullest = max(parts, key=lambda part: part.n_samples if part.trait_file else 0)
    return Genotypes(
        samples,
        stack_variants([part.variants for part in parts]),
        JoinedReader(tuple(readers), starts, len(samples)),
        files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
        has_dosages=any(part.has_dosages for part in parts),
        trait_file=fullest.trait_file,
        ploidy=joint_ploidy(parts),
    )
