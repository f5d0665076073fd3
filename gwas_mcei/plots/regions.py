"""One locus: its variants coloured by LD, its credible sets, and its genes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gwas_mcei.plots.associations import LOG_P, thin, whole_ticks
from gwas_mcei.plots.figures import COLOURS, GREY, NotebookFigure, shorten

_WIDTH, _LEFT, _RIGHT, _PLOT_HEIGHT = 5.2, 0.55, 0.12, 2.0
_LANES, _LANE_HEIGHT, _LETTER_WIDTH = 5, 0.17, 0.053
# Bins of 0.2 in the order that readers of LocusZoom know, with hues that colour-blind readers tell apart.
_R2_COLOURS = ("#35508f", "#8ecae6", "#1f9e89", "#f2b134", "#d7301f")
_R2_NAMES = ("r² < 0.2", "< 0.4", "< 0.6", "< 0.8", "≥ 0.8")
_UNKNOWN, _LEAD = "#b4bcc6", "#7b3294"
_SET_MARKERS = "osDph"


@dataclass(frozen=True, eq=False)
class Region:
    """Variants between two positions. `r2` is with the one at `lead`, or NaN; `sets` gives each signal's variants."""

    chromosome: str
    limits: tuple[float, float]
    position: np.ndarray
    neg_log_10_p: np.ndarray
    r2: np.ndarray
    lead: int
    lead_name: str
    sets: Mapping[int, np.ndarray]


def regional(region: Region, genes: list[tuple[str, int, int, str]] | None, *, title: str, threshold: float) -> Figure:
    """Draw a region. `genes` gives each one's name, start, end and strand; the first are the first to be named."""
    lanes = _lanes(genes or [], region.limits)
    track = 0 if genes is None else _LANE_HEIGHT * (max(len(lanes), 1) + 0.9)
    height, width = _PLOT_HEIGHT + track + 0.85, 1 - (_LEFT + _RIGHT) / _WIDTH
    figure = NotebookFigure((_WIDTH, height))
    bottom = axes = figure.add_axes((_LEFT / _WIDTH, (0.42 + track) / height, width, _PLOT_HEIGHT / height))
    _variants(axes, region, threshold)
    figure.text(_LEFT / _WIDTH, 1 - 0.06 / height, shorten(title, 70), size=8.5, va="top")
    if genes is not None:
        bottom = figure.add_axes((_LEFT / _WIDTH, 0.42 / height, width, (track - 0.04) / height))
        _genes(bottom, genes, lanes, region)
        axes.set_xticks([])
    for panel in figure.axes:
        panel.set_xlim(*(limit / 1e6 for limit in region.limits))
    bottom.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    bottom.ticklabel_format(axis="x", useOffset=False, style="plain")
    bottom.set_xlabel(f"Chromosome {shorten(region.chromosome.removeprefix('chr'))}, Mb")
    return figure


def _variants(axes: Axes, region: Region, threshold: float) -> None:
    x, y = region.position / 1e6, region.neg_log_10_p
    bins = np.where(np.isnan(region.r2), -1, np.minimum(np.nan_to_num(region.r2) * 5, 4)).astype(int)
    size, keys = 4.0 if len(x) < 400 else 2.8, {}
    for number, colour in enumerate((_UNKNOWN, *_R2_COLOURS), -1):
        own = np.flatnonzero(bins == number)
        own = own[thin(x[own], y[own], 500, 200)]
        (line,) = axes.plot(x[own], y[own], "o", color=colour, markersize=size, rasterized=len(own) > 2000)
        if number >= 0 and bins.max() >= 0:
            keys[_R2_NAMES[number]] = line
    for turn, (signal, own) in enumerate(region.sets.items()):
        ring = {"markersize": size + 3, "markerfacecolor": "none", "markeredgecolor": "#111", "markeredgewidth": 0.6}
        (line,) = axes.plot(x[own], y[own], _SET_MARKERS[turn % len(_SET_MARKERS)], **ring)  # type: ignore[arg-type]
        if turn < 3:
            keys[f"Credible set {signal}" if turn == 0 else str(signal)] = line
    lead = float(x[region.lead]), float(y[region.lead])
    axes.plot(*lead, "D", color=_LEAD, markersize=size + 0.6)
    share = (region.position[region.lead] - region.limits[0]) / (region.limits[1] - region.limits[0])
    side = "left" if share < 0.15 else "right" if share > 0.85 else "center"
    axes.annotate(shorten(region.lead_name, 28), lead, (0, 5), textcoords="offset points", ha=side, size=6.5)
    axes.axhline(line_height := -np.log10(threshold), color=GREY, linewidth=0.6, linestyle="--", zorder=1)
    axes.set(ylim=(0, 1.13 * max(y.max(), line_height)), ylabel=LOG_P)
    axes.yaxis.set_major_locator(whole_ticks())
    _key(axes, keys)


def _key(axes: Axes, keys: Mapping[str, Line2D]) -> None:
    if keys:
        spacing: dict[str, Any] = {"borderaxespad": 0.1, "borderpad": 0, "handlelength": 1, "columnspacing": 0.9}
        axes.legend(
            keys.values(), keys, ncols=len(keys), fontsize=6.5, loc="lower left", bbox_to_anchor=(0, 1), **spacing
        )


def _label(name: str, strand: str) -> str:
    return {"+": "{}→", "-": "←{}"}.get(strand, "{}").format(shorten(name, 24))


def _lanes(genes: list[tuple[str, int, int, str]], limits: tuple[float, float]) -> list[dict[int, float]]:
    """Return, for each lane, the genes that have room there with their names, and the middle of each name."""
    first, last = limits
    per_inch = (last - first) / (_WIDTH - _LEFT - _RIGHT)
    lanes, taken = [dict[int, float]() for _ in range(_LANES)], [list[tuple[float, float]]() for _ in range(_LANES)]
    for number, (name, start, end, strand) in enumerate(genes):
        half = (_LETTER_WIDTH * len(_label(name, strand)) + 0.04) / 2 * per_inch
        middle = float(np.clip((max(start, first) + min(end, last)) / 2, first + half, last - half))
        low, high = min(start, middle - half), max(end, middle + half)
        for lane, spans in zip(lanes, taken, strict=True):
            if all(high < other_low or other_high < low for other_low, other_high in spans):
                lane[number] = middle
                spans.append((low, high))
                break
    return [lane for lane in lanes if lane]


def _genes(axes: Axes, genes: list[tuple[str, int, int, str]], lanes: list[dict[int, float]], region: Region) -> None:
    """Genes that have no room for a name share a grey lane below the rest."""
    rows = dict.fromkeys(range(len(genes)), len(lanes) - 0.35)
    for row, lane in enumerate(lanes):
        for number, middle in lane.items():
            rows[number], label = row, _label(genes[number][0], genes[number][3])
            colour = "#111" if number else _LEAD
            axes.text(middle / 1e6, row - 0.13, label, ha="center", va="bottom", size=5.5, style="italic", color=colour)
    least = 0.002 * (region.limits[1] - region.limits[0])
    bars = [
        [(start / 1e6, row), (max(end, start + least) / 1e6, row)]
        for (_, start, end, _), row in zip(genes, rows.values(), strict=True)
    ]
    colours = [COLOURS[0] if row == int(row) else _UNKNOWN for row in rows.values()]
    axes.add_collection(LineCollection(bars, colors=colours, linewidths=2.6, capstyle="butt"))
    axes.axvline(region.position[region.lead] / 1e6, color=_LEAD, linewidth=0.5, alpha=0.35, zorder=0)
    if not genes:
        axes.text(0.5, 0.5, "No genes here", transform=axes.transAxes, ha="center", va="center", color=GREY)
    axes.set(ylim=(max(len(lanes), 1), -0.9), yticks=[])
    axes.spines.left.set_visible(False)
