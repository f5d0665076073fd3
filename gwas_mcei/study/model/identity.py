"""Whether a saved model belongs to some genotypes: the same IDs can stand for other people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwas_mcei.compiled import kernel
from gwas_mcei.confounder.model import Confounder
from gwas_mcei.engine.panel import Panel
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.chromosomes import chromosome_codes
from gwas_mcei.genotypes.packing import take_samples, to_dense
from gwas_mcei.genotypes.source import Genotypes
from gwas_mcei.spans import evenly, spans

# A file of one small chromosome must still share enough sentinels to tell people apart.
N_SENTINELS, MOST_COMPARED = 2000, 400
N_STRUCTURE_VARIANTS, MOST_SAMPLES = 1000, 2000
LEAST_SHARED, LEAST_AGREEMENT = 3, 0.6
LEAST_STRUCTURE = 0.05
# The share of one person's calls that may be no better than chance, in files of different quality.
LEAST_NOISE, MOST_NOISE = 0.05, 0.5
FALSE_ALARMS = 1e-4
CHECKED_CALLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Sentinels:
    """The calls of some of the model's variants, each known by its place and alleles."""

    keys: list[str]
    calls: np.ndarray

    @classmethod
    def of(cls, genotypes: Genotypes, panel: Panel | None) -> "Sentinels":
        if panel is None:
            return cls([], np.empty((0, 0), np.uint8))
        chosen = evenly(panel.n_variants, N_SENTINELS)
        return cls(_keys(genotypes.variants.iloc[panel.rows[chosen]]), panel.take(chosen))


def check_belonging(
    sentinels: Sentinels, confounder: Confounder, genotypes: Genotypes, places: np.ndarray, *, model: str
) -> None:
    """Refuse genotypes that contradict the model. `places` gives each model sample's number in them, or -1."""
    variants = genotypes.variants
    near = variants[variants["position"].isin([int(key.split("\t")[1]) for key in sentinels.keys])]
    rows = pd.Series(near.index, _keys(near))
    rows = rows[~rows.index.duplicated(keep=False)].reindex(sentinels.keys)
    if rows.count() >= LEAST_SHARED:
        shared = np.flatnonzero(rows.notna())[evenly(rows.count(), MOST_COMPARED)]
        _check_calls(sentinels.calls[shared], genotypes, rows.iloc[shared].to_numpy(int), places, model)
    elif confounder.dimension and genotypes.n_variants >= N_STRUCTURE_VARIANTS:
        present = np.flatnonzero(places >= 0)
        present = present[evenly(len(present), MOST_SAMPLES)]
        view = genotypes.select_samples(places[present])
        # No variant is shared, but a strong first component must still show in any large set of common variants.
        expected = confounder.kinship_weights[0] * confounder.shares[0]
        counts = _dense(view, evenly(genotypes.n_variants, N_STRUCTURE_VARIANTS))
        standard = _standardised(counts[np.nansum(np.abs(counts - 1) < 0.5, axis=1) > 0.1 * len(present)])
        if expected > 8 / len(present) and len(standard) >= N_STRUCTURE_VARIANTS / 4:
            observed = np.mean((standard @ _standardised(confounder.z[present, :1].T)[0] / len(present)) ** 2)
            if observed - 1 / len(present) < LEAST_STRUCTURE * expected:
                raise InputError(
                    f"{model} does not belong to these genotypes: they show none of its population structure"
                )


def _check_calls(calls: np.ndarray, genotypes: Genotypes, rows: np.ndarray, places: np.ndarray, model: str) -> None:
    """Refuse if any sample's calls at `rows` are much likelier to be another person's than its saved `calls`."""
    present = np.flatnonzero(places >= 0)
    view, evidence, agreement = genotypes.select_samples(places[present]), np.zeros((3, len(present)), "f4"), []
    some = evenly(len(present), 10 * MOST_SAMPLES)
    for part in spans(len(rows), CHECKED_CALLS // genotypes.n_samples + 1):
        own = calls[part] if len(present) == len(places) else take_samples(calls[part], present)
        for saved, seen in zip(to_dense(own, len(present)), view.dense(rows[part]), strict=True):
            saved, seen = np.ascontiguousarray(saved), np.ascontiguousarray(seen)
            correlation = _correlation(saved[some], seen[some])
            _add_evidence(saved, seen if correlation >= 0 else 2 - seen, evidence)
            agreement.append(abs(correlation))
    log_odds, differing, by_chance = evidence
    others = (log_odds > np.log(len(present) / FALSE_ALARMS)) & (differing > MOST_NOISE * by_chance)
    if others.any():
        raise InputError(
            f"{others.sum():,} of the {len(present):,} samples have other calls here than in {model}, "
            f"such as {', '.join(view.samples['iid'][others][:3])}; correct their IDs, or fit again without them"
        )
    if np.median(agreement) < LEAST_AGREEMENT:
        raise InputError(f"{model} does not belong to these genotypes: the same sample IDs have other calls")


@kernel
def _correlation(saved: np.ndarray, seen: np.ndarray) -> float:
    """A missing call takes the mean."""
    first, second = np.nanmean(saved), np.nanmean(seen)
    product = first_squares = second_squares = 0.0
    for sample in range(len(saved)):
        one = 0.0 if np.isnan(saved[sample]) else saved[sample] - first
        other = 0.0 if np.isnan(seen[sample]) else seen[sample] - second
        product += one * other
        first_squares += one * one
        second_squares += other * other
    return product / max(np.sqrt(first_squares * second_squares), 1e-9)


@kernel
def _add_evidence(saved: np.ndarray, seen: np.ndarray, evidence: np.ndarray) -> None:
    """Compare one variant's calls; an uncertain dosage is no call.

    Add for each sample the log likelihood ratio of its being someone else, whether its calls differ, and the
    chance that they would if it were.
    """
    # A cell is a pair of calls, before and now. The last is for the samples that lack one.
    cells, counts, added = np.empty(len(saved), np.uint8), np.zeros(10), np.zeros((10, 3), np.float32)
    for sample in range(len(saved)):
        now = np.rint(seen[sample])
        is_known = (abs(seen[sample] - now) < np.float32(0.2)) & (now >= 0) & (now <= 2) & (saved[sample] >= 0)
        cells[sample] = np.int32(np.float32(3) * saved[sample] + now if is_known else np.float32(9))
    for cell in range(9):
        count, wanted = np.int32(0), np.uint8(cell)
        for sample in range(len(cells)):
            count = np.int32(count + np.int32(cells[sample] == wanted))
        counts[cell] = count
    frequency, differing, expected = (counts[0:3] + counts[3:6] + counts[6:9]) / max(counts[:9].sum(), 1), 0.0, 0.0
    for cell in range(9):
        added[cell, 1], added[cell, 2] = cell // 3 != cell % 3, 1 - frequency[cell // 3]
        differing += counts[cell] * added[cell, 1]
        expected += counts[cell] * added[cell, 2]
    noise = min(max(differing / max(expected, 1), LEAST_NOISE), MOST_NOISE)
    for cell in range(9):
        added[cell, 0] = -np.log(noise + (1 - noise) * (1 - added[cell, 1]) / max(frequency[cell % 3], 1e-30))
    for sample in range(len(saved)):
        for kind in range(3):
            evidence[kind, sample] += added[cells[sample], kind]


def _dense(genotypes: Genotypes, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([genotypes.dense(part) for part in np.array_split(rows, len(rows) // 32 + 1)])


def _keys(variants: pd.DataFrame) -> list[str]:
    codes, chromosomes = chromosome_codes(variants)
    columns = zip(codes, variants["position"], variants["effect_allele"], variants["other_allele"], strict=True)
    return ["\t".join([chromosomes[code], str(position), *sorted(alleles)]) for code, position, *alleles in columns]


def _standardised(values: np.ndarray) -> np.ndarray:
    called = np.maximum(np.sum(~np.isnan(values), axis=1, keepdims=True), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=1, keepdims=True) / called)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-9)
