"""The figures' common style, and their way into files and pages."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gwas_mcei.errors import InputError
from gwas_mcei.files.atomic import staged

FIGURE_FORMATS = ("png", "pdf", "svg")
DPI = 300
# Okabe and Ito's colours, which colour-blind readers tell apart, then darker ones for many groups.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#882255", "#222222")
GREY = "#8a94a0"
_STYLE = {
    "text.parse_math": False,  # A trait or label may hold a dollar sign.
    "figure.dpi": DPI,
    "font.size": 7.5,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Or each title is placed by a layout pass over the ticks.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "pdf.fonttype": 42,
}


@contextmanager
def figure_style(figure_format: str) -> Iterator[None]:
    """Draw in the project's style, whatever the user's matplotlibrc says."""
    if figure_format not in FIGURE_FORMATS:
        raise InputError(f"unknown figure format {figure_format!r}; choose from {', '.join(FIGURE_FORMATS)}")
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        with figure_style("png"):
            self.savefig(picture, format="png", dpi=130)
        return picture.getvalue()


def new_figure(
    width: float, height: float, *, left: float = 0.55, right: float = 0.1, top: float = 0.25
) -> tuple[Figure, Axes]:
    """Return a figure with one panel. Sizes are in inches; fixed margins spare a layout pass."""
    figure = NotebookFigure((width, height))
    return figure, figure.add_axes((left / width, 0.45 / height, 1 - (left + right) / width, 1 - (0.45 + top) / height))


def shorten(text: str, length: int = 40) -> str:
    """Return users' text on one line, cut to fit a figure."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= length else text[: length - 1] + "…"


def save_figure(figure: Figure, path: Path, *, page_dpi: int = 200) -> str:
    """Save a figure in the format of its suffix, and return a small copy as a data URL."""
    return draw_figure(figure, path, page_dpi=page_dpi)()


def draw_figure(figure: Figure, path: Path, *, page_dpi: int) -> Callable[[], str]:
    """Do the part of `save_figure` that needs Python's lock, and return the rest for another thread."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels, size = bytes(canvas.buffer_rgba()), canvas.get_width_height()
    if path.suffix != ".png":
        with staged(path) as draft:
            figure.savefig(draft)

    def compress() -> str:
        image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
        if path.suffix == ".png":
            with staged(path) as draft:
                image.save(draft, dpi=(DPI, DPI), compress_level=3)
        small = image.resize((image.width * page_dpi // DPI, image.height * page_dpi // DPI), Image.Resampling.HAMMING)
        data = io.BytesIO()
        small.save(data, "webp", quality=70, method=2)
        return "data:image/webp;base64," + base64.b64encode(data.getvalue()).decode()

    return compress
