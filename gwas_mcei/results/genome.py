"""Variants laid along one axis, a chromosome after another."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from gwas_mcei.genotypes.chromosomes import canonical

NO_POSITION = "?"


def chromosome_order(label: str) -> tuple[bool, list[str | int]]:
    """Return a sort key that puts 2 before 10, numbers before names, and X and Y before MT."""
    name = canonical(label)
    words = re.split(r"(\d+)", name)
    return name in ("MT", "0"), [int(word) if place % 2 else word for place, word in enumerate(words)]


@dataclass(frozen=True, eq=False)
class GenomeAxis:
    """Each variant's place from 0 to 1, and the chromosomes' names and edges."""

    x: np.ndarray
    names: list[str]
    edges: np.ndarray


def genome_axis(chromosome: pl.Series, position: np.ndarray) -> GenomeAxis:
    """Lay out variants. Those without a position go in a last group; if none has one, rows stand in for positions."""
    names = sorted(chromosome.unique().cast(pl.String), key=chromosome_order)
    group = chromosome.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
    place, unplaced = position.astype(np.float64), position <= 0
    if unplaced.all():
        place[np.argsort(group, kind="stable")] = np.arange(len(place))
    elif unplaced.any():
        group[unplaced], place[unplaced] = len(names), np.arange(unplaced.sum())
        names.append(NO_POSITION)
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    np.minimum.at(low, group, place)
    np.maximum.at(high, group, place)
    span = np.where(high >= low, high - low + 1, 0)
    width = span.copy()
    if unplaced.any() and not unplaced.all():
        width[-1] = 0.03 * span[:-1].sum()
    gap = np.where(span > 0, 0.08 * width.sum() / len(names), 0)
    edges = np.append(0, np.cumsum(width + gap))
    place -= low[group]
    place *= (width / np.maximum(span, 1))[group]
    place += (edges[:-1] + gap / 2)[group]
    return GenomeAxis((place / edges[-1]).astype(np.float32), names, edges / edges[-1])
