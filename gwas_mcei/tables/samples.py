"""Matching samples by their IDs."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.column import shown
from gwas_mcei.tables.sample_ids import read_sample_ids
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

GENOTYPES = "the genotypes"
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_REWRITTEN = re.compile(rf"\d([.,]\d+)?[eE]\+\d\d|\d\d?-{_MONTH}|{_MONTH}-\d\d")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def match_samples(
    wanted: pd.DataFrame, available: pd.DataFrame, *, wanted_from: str, available_from: str, must_overlap: bool = True
) -> np.ndarray:
    """Return for each wanted sample its row in `available`, or -1. Both frames have text columns `fid` and `iid`."""
    examples = f"{wanted_from}: {_examples(wanted)}; {available_from}: {_examples(available)}"
    for frame, source in (available, available_from), (wanted, wanted_from):
        if not pd.Index(frame["iid"]).is_unique and (repeated := frame.duplicated(["fid", "iid"])).any():
            fault = f"{source}: sample {_examples(frame[repeated])} is repeated; keep one row for each sample"
            raise InputError(f"{fault} (IDs in {examples})")

    rows, rule = np.full(len(wanted), -1), ""
    for name, wanted_keys, available_keys in _keyings(wanted, available):
        if wanted_keys.is_unique and available_keys.is_unique:
            found = available_keys.get_indexer(wanted_keys)
            if (found >= 0).sum() > (rows >= 0).sum():
                rows, rule = found, name
        n_matched = (rows >= 0).sum()
        if n_matched == min(len(wanted), len(available)) or (n_matched and name == "IID"):
            break

    if rule == "IID" and _has_fids(wanted) and _has_fids(available):
        log.warning(
            "FIDs differ between %s and %s; IIDs are unique, so samples match on IID", wanted_from, available_from
        )
    elif rule == "FID_IID":
        log.info("Samples of %s and %s match on names of the form FID_IID", wanted_from, available_from)
    unmatched = np.ones(len(available), bool)
    unmatched[rows[rows >= 0]] = False
    for part in ["iid"] if rule in ("IID", "FID_IID") else ["iid", "fid"]:
        _refuse_rewritten(wanted[part][rows < 0], available[part][unmatched], wanted_from, available_from)
    if not rule and available["iid"].isin(wanted["iid"]).any() and (must_overlap or not _has_fids(available)):
        fault = "IIDs are repeated, and FIDs are absent or differ; give both the same FID and IID"
        raise InputError(f"no samples match between {wanted_from} and {available_from}: {fault} (IDs in {examples})")
    if not rule and must_overlap:
        raise InputError(f"no samples match between {wanted_from} and {available_from} (IDs in {examples})")
    return rows


def read_sample_list(
    source: TableSource | Sequence[str], genotypes: Genotypes, *, must_overlap: bool = True
) -> np.ndarray:
    """Return which genotype samples a list names: by FID and IID or by IID, with or without a header."""
    if not isinstance(source, TableSource):
        source = pd.DataFrame({"IID": list(source)})
    table, ids = read_sample_ids(source)
    rows = match_samples(
        genotypes.samples,
        ids.drop_duplicates(),
        wanted_from=GENOTYPES,
        available_from=table.origin.name,
        must_overlap=must_overlap,
    )
    return rows >= 0


def _has_fids(frame: pd.DataFrame) -> bool:
    return bool((frame["fid"] != "").any())


def _keyings(wanted: pd.DataFrame, available: pd.DataFrame) -> Iterator[tuple[str, pd.Index, pd.Index]]:
    """Yield the ways to match, from the strictest."""

    def joined(frame: pd.DataFrame, joint: str) -> pd.Index:
        return pd.Index(frame["fid"].to_numpy(object) + joint + frame["iid"].to_numpy(object))

    if _has_fids(wanted) and _has_fids(available):
        yield "FID and IID", joined(wanted, "\t"), joined(available, "\t")
    yield "IID", pd.Index(wanted["iid"]), pd.Index(available["iid"])
    yield "FID_IID", joined(wanted, "_"), pd.Index(available["iid"])
    yield "FID_IID", pd.Index(wanted["iid"]), joined(available, "_")


def _examples(frame: pd.DataFrame) -> str:
    head = frame.head(3)
    return ", ".join(shown(f"{fid} {iid}".strip()) for fid, iid in zip(head["fid"], head["iid"], strict=True)) or "none"


def _refuse_rewritten(wanted: pd.Series, available: pd.Series, wanted_from: str, available_from: str) -> None:
    """Refuse unmatched IDs that a program read as numbers or dates: their samples would be lost in silence."""
    if wanted.empty:
        return
    as_numbers = {found[1]: iid for iid in wanted if (found := _WHOLE_NUMBER.fullmatch(iid))}
    for iid in available[~available.isin(wanted)]:
        found = _WHOLE_NUMBER.fullmatch(iid)
        twin = as_numbers.get(found[1]) if found else None
        if twin or _REWRITTEN.fullmatch(iid):
            raise InputError(
                f"{available_from}: ID {shown(iid)} is not in {wanted_from} (unmatched there: "
                f"{shown(twin or wanted.iloc[0])}) and seems to have been read as a number or date; keep IDs as text"
            )
