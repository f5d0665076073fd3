"""Manhattan, QQ and scatter plots. Points that would hide one another are drawn once, so size costs little."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from scipy.special import betaincinv

from gwas_mcei.plots.figures import COLOURS, GREY, new_figure, shorten
from gwas_mcei.plots.genome import GenomeAxis

LOG_P = "\N{MINUS SIGN}log₁₀ p"
_HEIGHT = 2.6
_MOST_LABELS, _LABEL_GAP = 8, 4


def thin(x: np.ndarray, y: np.ndarray, columns: int = 900, rows: int = 250) -> np.ndarray:
    """Return the index of one point from each occupied cell of a grid over the points."""
    if not len(x):
        return np.empty(0, np.intp)
    cells = np.zeros(len(x), np.int32)
    for values, size in ((x, columns), (y, rows)):
        low = values.min()
        cells = cells * size + ((values - low) * ((size - 1) / ((values.max() - low) or 1))).astype(np.int32)
    shown = np.full(columns * rows, -1)
    shown[cells] = np.arange(len(x))
    return shown[shown >= 0]


def manhattan(
    axis: GenomeAxis,
    neg_log_10_p: np.ndarray,
    *,
    title: str,
    threshold: float,
    leads: Mapping[int, str],
    study_wide: float | None = None,
    max_p: float | None = None,
    width: float = 7.2,
) -> Figure:
    """Draw one scan. `leads` names variants by index, strongest first; as many are labelled as have room.

    A dotted line marks the `study_wide` threshold, and a band stands for the variants whose p is above `max_p`.
    """
    figure, axes = _genome_figure(axis, width, _HEIGHT)
    if max_p:
        axes.axhspan(0, -np.log10(max_p), color=GREY, alpha=0.2, linewidth=0)
    _skyline(axes, axis, neg_log_10_p, COLOURS[0], -np.log10(threshold))
    top = 1.12 * max(neg_log_10_p.max(), -np.log10(threshold))
    key = f"dashed: p = {level(threshold)}"
    if study_wide == threshold:
        key += ", study-wide"
    elif study_wide:
        axes.axhline(-np.log10(study_wide), color=COLOURS[2], linewidth=0.9, linestyle=":")
        key, top = f"{key}; dotted: {level(study_wide)}, study-wide", max(top, -1.05 * np.log10(study_wide))
    axes.set(ylim=(0, top), title=shorten(title, 55))
    axes.set_title(key, loc="right", size=6, color="#5d6977")
    _dots(axes, axis.x[list(leads)], neg_log_10_p[list(leads)], COLOURS[1], size=3.6)
    renderer, taken = FigureCanvasAgg(figure).get_renderer(), list[Bbox]()
    most_texts = len(axes.texts) + _MOST_LABELS
    for index, name in islice(leads.items(), 5 * _MOST_LABELS):
        x, y = float(axis.x[index]), float(neg_log_10_p[index])
        side = "left" if x < 0.08 else "right" if x > 0.92 else "center"
        label = axes.annotate(
            shorten(name, 20), (x, y), (0, 3), textcoords="offset points", ha=side, va="bottom", size=6
        )
        box = label.get_window_extent(renderer).padded(_LABEL_GAP)
        # A label across a stronger lead's peak would be hard to read, and would seem to name it.
        if len(axes.texts) > most_texts or box.count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)
        taken.append(Bbox(axes.transData.transform([(x, 0), (x, y)])).padded(_LABEL_GAP))
    return figure


def mirrored_manhattan(axis: GenomeAxis, scans: Mapping[str, np.ndarray], *, threshold: float) -> Figure:
    """Draw two scans of the same variants, the second upside down."""
    figure, axes = _genome_figure(axis, 9.6, 3.8)
    line = -np.log10(threshold)
    top = 1.15 * max(line, *(values.max() for values in scans.values()))
    for (name, values), sign, colour in zip(scans.items(), (1, -1), COLOURS, strict=False):
        _skyline(axes, axis, sign * values, colour, sign * line)
        axes.text(0.005, sign * 0.95 * top, shorten(name), color=colour, weight="bold", va="center")
    axes.set_ylim(-top, top)
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    return figure


def qq(scans: Mapping[str, np.ndarray], *, title: str = "", size: tuple[float, float] = (_HEIGHT, _HEIGHT)) -> Figure:
    """Draw observed against expected p-values, with the 95% band of independent null tests."""
    figure, axes = new_figure(*size)
    count = max(map(len, scans.values()))
    ranks = np.unique(np.geomspace(1, count, 200).round()).astype(int)
    expected = -np.log10(ranks / (count + 1))
    band = [-np.log10(betaincinv(ranks, count + 1 - ranks, level)) for level in (0.025, 0.975)]
    axes.fill_between(expected, *band, color=GREY, alpha=0.25, linewidth=0)
    axes.plot(expected, expected, color=GREY, linewidth=0.6)
    lines = []
    for number, values in enumerate(scans.values()):
        # Steps of 0.2% keep every one of the first 500 ranks.
        ranks = np.unique(np.geomspace(1, len(values), 2 + int(500 * np.log(len(values)))).round()).astype(int)
        observed = np.sort(values)[len(values) - ranks]
        lines += _dots(axes, -np.log10(ranks / (len(values) + 1)), observed, COLOURS[number % len(COLOURS)])
    if len(scans) > 1:
        axes.legend(lines, [shorten(name, 28) for name in scans], loc="upper left", markerscale=2)
    axes.yaxis.set_major_locator(whole_ticks())
    axes.set(xlabel=f"Expected {LOG_P}", ylabel=f"Observed {LOG_P}", title=title, xlim=0, ylim=0)
    return figure


def scatter(x: np.ndarray, y: np.ndarray, *, names: tuple[str, str], title: str) -> Figure:
    """Draw one statistic of two scans, with the line on which they would be equal."""
    figure, axes = new_figure(3.2, 3.2, left=0.65)
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    shown = thin(x, y, 400, 400)
    _dots(axes, x[shown], y[shown], COLOURS[0])
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.set(xlabel=shorten(names[0]), ylabel=shorten(names[1]), title=title, xlim=limits, ylim=limits)
    return figure


def _genome_figure(axis: GenomeAxis, width: float, height: float) -> tuple[Figure, Axes]:
    figure, axes = new_figure(width, height)
    label_chromosomes(axes, axis, width)
    axes.set_ylabel(LOG_P)
    axes.yaxis.set_major_locator(whole_ticks())
    return figure, axes


def label_chromosomes(axes: Axes, axis: GenomeAxis, width: float) -> None:
    """Mark the x axis of a figure that is `width` inches wide, with as many names as have room."""
    if axis.base_pairs:
        first, last = (end / 1e6 for end in axis.base_pairs)
        marks = [mark for mark in MaxNLocator(8).tick_values(first, last) if first <= mark <= last]
        axes.set_xticks([(mark - first) / (last - first) for mark in marks], [f"{mark:.9g}" for mark in marks])
        label = f"Chromosome {shorten(axis.names[0].removeprefix('chr'))}, Mb"
        axes.set(xlim=(-0.005, 1.005), xlabel=label)
        return
    # Plain text, since a tick takes several times as long to make.
    below, free_from = axes.get_xaxis_text1_transform(3.5)[0], -1.0
    for name, start, end in zip(axis.names, axis.edges, axis.edges[1:], strict=False):
        label = shorten(name.removeprefix("chr"), 12)
        middle, half = (start + end) / 2, (0.032 * len(label) + 0.012) / width
        if end > start and middle - half >= free_from:
            axes.text(middle, 0, label, transform=below, ha="center", va="top", size=6.5)
            free_from = middle + half
    axes.set(xlim=(-0.005, 1.005), xticks=[])
    axes.set_xlabel("Chromosome", labelpad=15)


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(7, integer=True, steps=[1, 2, 5, 10])


def level(p: float) -> str:
    """Write a threshold as papers do."""
    return f"{p:.3g}".replace("e-0", "e-")


def _skyline(axes: Axes, axis: GenomeAxis, heights: np.ndarray, colour: str, line: float) -> None:
    shown = thin(axis.x, heights)
    pale = np.searchsorted(np.unique(axis.edges), axis.x[shown]) % 2 == 0
    for part, shade in ((shown[~pale], colour), (shown[pale], tuple(0.5 + 0.5 * np.array(to_rgb(colour))))):
        _dots(axes, axis.x[part], heights[part], shade)
    axes.axhline(line, color=GREY, linewidth=0.6, linestyle="--")


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str | tuple, size: float = 2.4) -> list:
    return axes.plot(x, y, "o", color=colour, markersize=size, rasterized=len(x) > 2000)
