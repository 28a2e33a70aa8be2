"""The table and the plot that set generated rooms against measured ones."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mishear.channel.compare import COLOURING_KEYS, KEYS, T60_KEYS, Extent, RoomComparison
from mishear.channel.filters import BANDS_HZ
from mishear.experiments.tables import Cell, Table
from mishear.report.plots import COLOURS, new_figure, tidy

_BANDS = [f"{hz} Hz" if hz < 1000 else f"{hz // 1000} kHz" for hz in BANDS_HZ]
_LABELS = (
    *(f"T60 {band} (s)" for band in _BANDS),
    "early decay (s)",
    "direct/reverb. (dB)",
    *(f"colour {band} (dB)" for band in _BANDS),
)
_PANELS = {
    "t60": ("T60 (s)", T60_KEYS),
    "edt": ("Early decay time (s)", ("edt_s",)),
    "colouring": ("Colouring (dB)", COLOURING_KEYS),
    "drr": ("Direct-to-reverberant ratio (dB)", ("drr_db",)),
}


def comparison_table(comparison: RoomComparison) -> Table:
    sources = list(comparison.generated)
    rows: list[list[str | Cell]] = []
    for key, label in zip(KEYS, _LABELS, strict=True):
        extents = [comparison.extent(source, key) for source in sources]
        cells = [Cell(_span(extent, key), f"{extent.inside:4.0%}") for extent in extents]
        rows.append([label, Cell(_span(comparison.measured_extent(key), key)), *cells])
    rows.append(["mean", "", *(Cell(f"{comparison.inside(source):.0%}") for source in sources)])
    return Table(
        "rooms",
        f"Generators against {comparison.responses} measured responses",
        ["measure", "measured", *sources],
        rows,
        "A generator's 1st to 99th percentile, and the share of measured responses inside.",
    )


def comparison_figure(comparison: RoomComparison) -> Figure:
    figure = new_figure(10, 6.5)
    panels = figure.subplot_mosaic([["t60", "edt"], ["colouring", "drr"]], width_ratios=[4, 1])
    for name, (title, keys) in _PANELS.items():
        _draw(panels[name], comparison, keys)
        panels[name].set_ylabel(title)
    handles, labels = panels["t60"].get_legend_handles_labels()
    plain = [label.replace("$", r"\$") for label in labels]  # A path is no formula.
    figure.legend(handles, plain, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle("Generators (1st to 99th percentile, and median) against measured responses")
    return figure


def _span(extent: Extent, key: str) -> str:
    digits = 2 if key.endswith("_s") else 1
    return "–" if np.isnan(extent.low) else f"{extent.low:z.{digits}f}..{extent.high:z.{digits}f}"


def _draw(axes: Axes, comparison: RoomComparison, keys: tuple[str, ...]) -> None:
    tidy(axes)
    places = np.arange(len(keys))
    first, *shifts = np.linspace(-0.3, 0.3, len(comparison.generated) + 1)
    values = [comparison.measured[key] for key in keys]
    across = np.repeat(places, [len(column) for column in values]) + first
    axes.scatter(across, np.concatenate(values), 12, "#222222", alpha=0.5, label="measured")
    for number, (source, shift) in enumerate(zip(comparison.generated, shifts, strict=True)):
        extents = [comparison.extent(source, key) for key in keys]
        low, median, high = np.array([(x.low, x.median, x.high) for x in extents]).T
        colour = COLOURS[number % len(COLOURS)]
        axes.vlines(places + shift, low, high, colour, linewidth=5, label=source)
        axes.scatter(places + shift, median, 25, "white", marker="_", zorder=3)
    axes.set_xlim(-0.5, len(keys) - 0.5)
    axes.set_xticks(places, _BANDS if len(keys) > 1 else [""])
