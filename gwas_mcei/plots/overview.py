"""Pictures of all of a scan's traits at once."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gwas_mcei.plots.associations import label_chromosomes
from gwas_mcei.plots.figures import COLOURS, GREY, new_figure, shorten
from gwas_mcei.plots.genome import GenomeAxis

SIZE = (3.2, 2.3)
_BINS, _MOST_LABELS, _FULL_SIZE = 40, 30, 30


def histogram(values: np.ndarray, *, label: str, mark: float | None = None) -> Figure:
    """Draw how many traits have each value, with a line at the `mark`."""
    figure, axes = new_figure(*SIZE)
    axes.stairs(*np.histogram(values, min(_BINS, 2 * int(len(values) ** 0.5) + 2)), fill=True, color=COLOURS[0])
    if mark is not None:
        axes.axvline(mark, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel=label, ylabel="Traits", xmargin=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def loci(
    axis: GenomeAxis,
    rows: np.ndarray,
    neg_log_10_p: np.ndarray,
    shared: np.ndarray,
    *,
    traits: Sequence[str],
    labels: Mapping[int, str],
) -> Figure:
    """Draw a row for each trait and a dot for each of its loci.

    `shared` marks the loci of several traits. `labels` names dots by index, strongest first, as far as there is room.
    """
    names = [shorten(name, 34) for name in traits]
    left, top = (
        0.2 + 0.058 * max(map(len, names)),
        0.15 + 0.05 * max(len(shorten(text, 20)) for text in labels.values()),
    )
    width, height = 9.8, top + 0.45 + max(0.2 * len(names), 0.9)
    figure, axes = new_figure(width, height, left=left, right=1.0, top=top)
    label_chromosomes(axes, axis, width - left - 0.35)
    for start, end in list(pairwise(axis.edges))[1::2][:60]:
        axes.axvspan(start, end, color="#f0f3f6", linewidth=0, zorder=0)
    x, placed = axis.x, list[float]()
    for index, text in labels.items():
        if len(placed) < _MOST_LABELS and all(abs(x[index] - other) > 0.1 / (width - left - 1) for other in placed):
            placed.append(x[index])
            axes.text(x[index], -0.75, shorten(text, 20), rotation=90, ha="center", va="bottom", size=6)
    axes.vlines(placed, -0.6, len(names) - 0.4, color=GREY, linewidth=0.3, zorder=1)
    axes.hlines(range(len(names)), 0, 1, color="#dde2e8", linewidth=0.4, zorder=1)
    colours = np.where(shared, COLOURS[1], COLOURS[0])
    axes.scatter(x, rows, _area(neg_log_10_p), colours, edgecolors="white", linewidths=0.4, zorder=2)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines.left.set_visible(False)
    keys = [("One trait", COLOURS[0], 8), ("Several", COLOURS[1], 8)]
    keys += [(f"p {'≤' if log == _FULL_SIZE else '='} 1e-{log}", GREY, log) for log in (6, 15, _FULL_SIZE)]
    dots = [
        Line2D([], [], marker="o", linestyle="", color=colour, markersize=_area(log) ** 0.5) for _, colour, log in keys
    ]
    axes.legend(dots, [key[0] for key in keys], loc="lower left", bbox_to_anchor=(1, 0), labelspacing=0.7, fontsize=7)
    return figure


def _area(neg_log_10_p: np.ndarray | int) -> np.ndarray:
    return 2.8 * np.clip(neg_log_10_p, 3, _FULL_SIZE)
