"""Whether a saved model belongs to some genotypes: the same IDs can stand for other people."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gwas_mcei.confounder.model import Confounder
from gwas_mcei.errors import InputError
from gwas_mcei.genotypes.groups import chromosome_codes
from gwas_mcei.genotypes.packing import to_dense
from gwas_mcei.genotypes.panel import Panel, evenly
from gwas_mcei.genotypes.source import Genotypes

N_SENTINELS, N_STRUCTURE_VARIANTS, MOST_SAMPLES = 400, 1000, 2000
LEAST_SHARED, LEAST_AGREEMENT = 3, 0.6
LEAST_STRUCTURE = 0.05


@dataclass(frozen=True, eq=False)
class Sentinels:
    """The calls of a few hundred of the model's variants, each known by its place and alleles."""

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
    present = np.flatnonzero(places >= 0)
    present = present[evenly(len(present), MOST_SAMPLES)]
    view, variants = genotypes.select_samples(places[present]), genotypes.variants
    near = variants[variants["position"].isin([int(key.split("\t")[1]) for key in sentinels.keys])]
    rows = pd.Series(near.index, _keys(near))
    rows = rows[~rows.index.duplicated(keep=False)].reindex(sentinels.keys)
    if rows.count() >= LEAST_SHARED:
        saved = to_dense(sentinels.calls[rows.notna().to_numpy()], len(places))[:, present]
        agreement = np.abs(
            np.mean(_standardised(saved) * _standardised(_dense(view, rows.dropna().to_numpy(int))), axis=1)
        )
        if np.median(agreement) < LEAST_AGREEMENT:
            raise InputError(f"{model} does not belong to these genotypes: the same sample IDs have other calls")
    elif confounder.dimension and genotypes.n_variants >= N_STRUCTURE_VARIANTS:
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
