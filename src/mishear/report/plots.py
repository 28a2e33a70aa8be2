"""Figures in one style, drawn without pyplot's global state."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

# Told apart with the common kinds of colour blindness (after Okabe and Ito).
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c8c8c")
_DASH = 3  # In line widths.


@dataclass(frozen=True)
class Plot:
    """Images that stand side by side on a page, and one under another on a phone.

    The legend's labels are set as HTML text, in any script.
    """

    images: Sequence[tuple[str, str]]
    """Pairs of a data URL and what it shows."""
    caption: str
    legend: Sequence[tuple[str, str]] = ()
    """Pairs of a colour and its label."""


def new_figure(width_in: float = 9.0, height_in: float = 3.2) -> Figure:
    return Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")


def tidy(axes: Axes) -> None:
    """Lighten a chart's frame, and put a faint grid behind it."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#808080", alpha=0.22, linewidth=0.8)
    axes.set_axisbelow(True)


def panel() -> Axes:
    """One part of a chart, in a figure of its own."""
    axes = new_figure(3.7, 2.9).subplots()
    tidy(axes)
    return axes


def step_curves(
    axes: Axes, places: ArrayLike, curves: Sequence[ArrayLike], colours: Sequence[str]
) -> None:
    """Draw rising curves so that, where some coincide, their colours take turns."""
    for index, (curve, colour) in enumerate(zip(curves, colours, strict=False)):
        # Rising steps have come equally far wherever they meet, so the dashes never coincide.
        own_turn = (-index * _DASH, (_DASH, (len(curves) - 1) * _DASH))
        axes.step(places, curve, where="post", color=colour, lw=1.3)
        axes.step(places, curve, where="post", color=colour, lw=2.6, ls=own_turn, zorder=3)


def chart(panels: Sequence[Axes], caption: str, legend: Sequence[tuple[str, str]] = ()) -> Plot:
    return Plot([(_png_url(axes.figure), _subject(axes)) for axes in panels], caption, legend)


def _png_url(figure: Any) -> str:
    return data_url("image/png", image_bytes(figure, "png", dpi=200, transparent=True))


def _subject(axes: Axes) -> str:
    return ", ".join(filter(None, [axes.get_title(), axes.get_ylabel(), axes.get_xlabel()]))


def image_bytes(figure: Figure, kind: str, *, dpi: float, transparent: bool = False) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, transparent=transparent)
    return buffer.getvalue()


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
