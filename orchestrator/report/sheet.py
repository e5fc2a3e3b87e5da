"""The matplotlib figure that everything is drawn on, and how it becomes a file."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.validation import printable

FORMATS = ("svg", "pdf", "png")
BLUE, RED, GREEN, GREY = "#2563a8", "#c9372c", "#2e8b57", "#8a939f"

# Text stays text, and a figure drawn twice gives the same bytes.
_SETTINGS: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "gossiplab", "savefig.bbox": "standard"}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Sheet(Figure):
    """A figure that pyplot does not keep, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)

    def show(self, warn: bool = True) -> None:
        """Open a window."""
        from matplotlib import pyplot

        canvas = pyplot.figure(figsize=tuple(self.get_size_inches())).canvas
        canvas.figure = self
        self.set_canvas(canvas)
        pyplot.show()


def rendered(figure: Figure, suffix: str, dpi: int = 200) -> bytes:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # Names may be in any script. In SVG the viewer's fonts draw them.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content := io.BytesIO(), format=suffix, dpi=dpi, metadata=_UNDATED.get(suffix))
    return content.getvalue()


def label(text: str, length: int = 60) -> str:
    """Users' text on one line, with no dollar sign to start a formula."""
    shown = printable(text).replace("\n", " ")
    return (shown if len(shown) <= length else shown[: length - 1] + "…").replace("$", r"\$")


def tidy(axes: Axes, x_label: str = "", y_label: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e9ed", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)
    axes.set(xlabel=x_label, ylabel=y_label)
