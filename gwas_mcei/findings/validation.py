"""Cross-validation: folds that keep relatives together, and the accuracy of scores in them."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gwas_mcei.confounder.relatives import Relatives
from gwas_mcei.files.records import Record
from gwas_mcei.outcome.design import Design, orthonormal

# Midway, on a log scale, between second- and third-degree relatives.
CLOSE = 0.177
# A family may fill this much of a fold. In a bred population everyone is joined to everyone by some chain.
LARGEST_FAMILY = 0.75
LEAST_HELD_OUT = 5


def assign_folds(relatives: Relatives, used: np.ndarray, n_folds: int, seed: int) -> tuple[np.ndarray, int]:
    """Return each sample's fold, or -1 outside the `used` mask, and how many close pairs had to be parted.

    Families are joined closest pairs first, and dealt largest first to the fold that has fewest samples.
    """
    close, n = relatives.among(used), int(used.sum())
    order = np.argsort(-close.correlation, kind="stable")[: np.sum(close.correlation > CLOSE)]
    families, most = DisjointSet(range(n)), max(LARGEST_FAMILY * n / n_folds, 2)
    for first, second in zip(close.first[order].tolist(), close.second[order].tolist(), strict=True):
        if families.subset_size(first) + families.subset_size(second) <= most:
            families.merge(first, second)
    members = sorted(map(sorted, families.subsets()))
    shuffled = [members[number] for number in np.random.default_rng(seed).permutation(len(members))]
    own, sizes = np.empty(n, int), np.zeros(n_folds, int)
    for family in sorted(shuffled, key=len, reverse=True):
        own[family] = fold = sizes.argmin()
        sizes[fold] += len(family)
    folds = np.full(len(used), -1)
    folds[used] = own
    return folds, int(np.sum(own[close.first[order]] != own[close.second[order]]))


def accuracy(design: Design, scores: np.ndarray, folds: np.ndarray, z: np.ndarray) -> Record:
    """Return the correlation of held-out scores with the trait, as the mean over folds; each array has its samples.

    Both are taken given the covariates, and for `r_within_ancestry` given z too. A score is NaN if its fold failed.
    """
    own = [members for fold in np.unique(folds) if np.isfinite(scores[members := folds == fold]).all()]
    own = [members for members in own if members.sum() >= LEAST_HELD_OUT]
    family, covariates = design.family, design.covariates
    fitted = family.regress(design.values, covariates, np.zeros(design.n), np.full(covariates.shape[1], np.inf)).fitted
    pair = np.column_stack([family.score(design.values, fitted), scores])
    found = {
        name: [_partial_correlation(pair[members], columns[members]) for members in own]
        for name, columns in {"r": covariates, "r_within_ancestry": np.hstack([covariates, z])}.items()
    }
    if (cases := family.tallies(design.values).get("n_cases")) is not None:
        found["auc"] = [_auc(scores[members], cases[members]) for members in own]
    means = {name: _mean(values) for name, values in found.items()}
    known_r = [each for each in found["r"] if np.isfinite(each)]
    error = float(np.std(known_r, ddof=1) / np.sqrt(len(known_r))) if len(known_r) > 1 else None
    return {"n": design.n, "folds": len(known_r), "r": means.pop("r"), "r_se": error, "auc": None} | means


def _partial_correlation(pair: np.ndarray, columns: np.ndarray) -> float:
    """The columns are fitted within the fold: a fit to all samples would carry the training ones into it."""
    basis = orthonormal(columns)
    values, scores = (pair - basis @ (basis.T @ pair)).T
    if len(pair) < basis.shape[1] + 3 or not values.std() > 1e-9:
        return np.nan
    return float(np.corrcoef(values, scores)[0, 1]) if np.ptp(pair[:, 1]) else 0.0


def _auc(scores: np.ndarray, cases: np.ndarray) -> float:
    if cases.all() or not cases.any():
        return np.nan
    controls = np.sort(scores[~cases])
    below = np.searchsorted(controls, scores[cases]) + np.searchsorted(controls, scores[cases], side="right")
    return float(below.mean() / (2 * len(controls)))


def _mean(values: list[float]) -> float | None:
    known = [each for each in values if np.isfinite(each)]
    return float(np.mean(known)) if known else None
