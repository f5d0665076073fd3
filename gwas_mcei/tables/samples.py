"""Matching samples by their IDs."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.plink_text import SID_JOINT
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.tables.column import shown
from gwas_mcei.tables.names import composed
from gwas_mcei.tables.sample_ids import read_sample_ids
from gwas_mcei.tables.text import TableSource

log = logging.getLogger(__name__)

GENOTYPES = "the genotypes"
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_REWRITTEN = re.compile(rf"\d([.,]\d+)?[eE]\+\d\d|\d\d?-{_MONTH}|{_MONTH}-\d\d")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def match_samples(
    wanted: pd.DataFrame, available: pd.DataFrame, *, wanted_from: str, available_from: str, advice: str = ""
) -> np.ndarray:
    """Return for each wanted sample its row in `available`, or -1. Both frames have text columns `fid` and `iid`.

    advice: another remedy for a repeated sample in `available`.
    """
    examples = f"{wanted_from}: {_examples(wanted)}; {available_from}: {_examples(available)}"
    wanted, available = _composed(wanted), _composed(available)
    for frame, source, remedy in (available, available_from, advice), (wanted, wanted_from, ""):
        if not pd.Index(frame["iid"]).is_unique and (repeated := frame.duplicated(["fid", "iid"])).any():
            fault = f"{source}: sample {_examples(frame[repeated])} is repeated; keep one row for each sample{remedy}"
            raise InputError(f"{fault} (IDs in {examples})")

    if len(wanted) and all(wanted[part].tolist() == available[part].tolist() for part in ("iid", "fid")):
        return np.arange(len(wanted))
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
    if not rule and available["iid"].isin(wanted["iid"]).any():
        fault = "IIDs are repeated, and FIDs are absent or differ; give both the same FID and IID"
        raise InputError(f"no samples match between {wanted_from} and {available_from}: {fault} (IDs in {examples})")
    if not rule:
        raise InputError(f"no samples match between {wanted_from} and {available_from} (IDs in {examples})")
    return rows


def rows_of_samples(samples: pd.DataFrame, ids: pd.DataFrame, *, source: str, advice: str = "") -> np.ndarray:
    """Return each genotype sample's row in a table's `ids`, or -1. A row with no SID holds for all SIDs of its IID."""
    if SID_JOINT not in "".join(samples["iid"]):
        return match_samples(samples, ids, wanted_from=GENOTYPES, available_from=source, advice=advice)
    people = samples["iid"].str.partition(SID_JOINT)[0]
    if "sid" in ids:
        has_several = ids["iid"].isin(people[people != samples["iid"]])
        ids = ids.assign(iid=ids["iid"].mask(has_several, ids["iid"] + SID_JOINT + ids["sid"]))
    wanted = pd.DataFrame({"fid": samples["fid"], "iid": samples["iid"].where(samples["iid"].isin(ids["iid"]), people)})
    rows = match_samples(wanted.drop_duplicates(), ids, wanted_from=GENOTYPES, available_from=source, advice=advice)
    return rows[wanted.groupby(["fid", "iid"], sort=False).ngroup()]


def read_sample_list(
    source: TableSource | Sequence[str], genotypes: Genotypes, *, id_column: str | None = None
) -> np.ndarray:
    """Return which genotype samples a list names. It may be empty, but may not name only other samples."""
    if not isinstance(source, TableSource):
        source = pd.DataFrame({"IID": list(source)})
    table, ids = read_sample_ids(source, genotypes.samples, id_column=id_column)
    name, ids = table.origin.name, ids.drop_duplicates()
    if ids.empty:
        log.warning("%s lists no samples", name)
        return np.zeros(genotypes.n_samples, bool)
    rows = rows_of_samples(genotypes.samples, ids, source=name)
    log.info("%s: %d of its %d samples are genotyped", name, len(np.unique(rows[rows >= 0])), len(ids))
    return rows >= 0


def _composed(frame: pd.DataFrame) -> pd.DataFrame:
    accented = [part for part in ("fid", "iid") if not "".join(frame[part]).isascii()]
    return frame.assign(**{part: frame[part].map(composed) for part in accented})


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
