"""The README's plot: how loud an example must be to survive each channel."""

from pathlib import Path
from statistics import fmean, median

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from rows import Row, Rows
from suites import CHANNELS

from mishear.report.plots import COLOURS, new_figure, tidy

_LABELS = {
    "none": "no channel",
    "parakeet-rooms": "rooms (Parakeet)",
    "whisper-rooms": "rooms (Whisper)",
}
_KEPT, _LOST, _INK = COLOURS[0], COLOURS[1], COLOURS[6]
_OUTCOMES = {
    "holds, and keeps its sentence": {"marker": "o", "color": _KEPT},
    "holds, but loses its sentence": {"marker": "o", "color": _LOST, "markerfacecolor": "none"},
    "does not hold": {"marker": "x", "color": COLOURS[7]},
}


def draw(rows: Rows, path: Path) -> None:
    """A mark for each clip at its suite's own budget, and a bar at their median."""
    columns = {
        suite: [row for row in rows.of(suite) if row["budget"] in CHANNELS[suite].budgets]
        for suite in CHANNELS
    }
    columns = {suite: group for suite, group in columns.items() if group}
    if not columns:
        return
    figure = new_figure(8, 3.6)
    axes = figure.subplots()
    for place, group in enumerate(columns.values()):
        _column(axes, place, [row for row in group if row["nmr_db"] is not None])
    labels = [
        f"{_LABELS.get(suite, suite)}\n{fmean(row['exact'] for row in group):.0%} exact"
        for suite, group in columns.items()
    ]
    axes.set_xticks(range(len(columns)), labels)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylabel="nmr_db: dB over the masking threshold")
    axes.axhline(0, color=_INK, linewidth=0.8, linestyle=":")
    marks = [Line2D([], [], linestyle="", label=name, **style) for name, style in _OUTCOMES.items()]
    marks.append(Line2D([], [], color=_INK, label="median"))
    figure.legend(handles=marks, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    tidy(axes)
    figure.savefig(path, dpi=130)


def _column(axes: Axes, place: int, group: list[Row]) -> None:
    kept, lost, failed = _OUTCOMES.values()
    for index, row in enumerate(group):
        style = (kept if row["keeps_sentence"] else lost) if row["success"] else failed
        axes.plot(place + 0.06 * (index - (len(group) - 1) / 2), row["nmr_db"], **style)
    if group:
        axes.hlines(median(row["nmr_db"] for row in group), place - 0.3, place + 0.3, color=_INK)
