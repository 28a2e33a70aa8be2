"""Success against audibility: how many examples work within each limit on the change."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mishear.report.flatten import Row
from mishear.report.plots import COLOURS, Plot, chart, panel, step_curves
from mishear.report.rows import ATTACK_KEYS, channel_key, grouped, judged, kept, varying, witnessed

MAX_PLOTS = 6
# A measure's axis label, and the sign that makes it grow with audibility.
_AXES = {"nmr_db": ("Highest NMR allowed (dB)", 1), "snr_db": ("Lowest SNR allowed (dB)", -1)}


def success_plots(rows: Sequence[Row]) -> list[Plot]:
    """A plot for each condition, or more where its attacks outnumber the colours."""
    keys = varying(rows, ATTACK_KEYS)
    conditions = grouped(judged(rows), ["condition"])
    parts = [
        (condition, attacks[first : first + len(COLOURS)])
        for (condition,), group in conditions.items()
        for attacks in [list(grouped(group, keys).items())]
        for first in range(0, len(attacks), len(COLOURS))
    ]
    plots = []
    for condition, attacks in parts[:MAX_PLOTS]:
        groups = [group for _, group in attacks]
        panels = [_panel(measure, groups, "Success") for measure in _AXES]
        if any(map(witnessed, groups)):
            strict = [[{**row, "success": kept(row)} for row in group] for group in groups]
            panels.append(_panel("nmr_db", strict, "Success, sentence kept"))
        where = f"Condition “{condition}”. " if len(conditions) > 1 else ""
        caption = (
            f"{where}The share of examples that succeed within each limit on the change. "
            "A curve that rises further left is a quieter attack. Where curves coincide, their "
            f"colours take turns. {channel_key([row for group in groups for row in group])}"
        )
        names = [", ".join(filter(None, name)) for name, _ in attacks]
        plots.append(chart(panels, caption, list(zip(COLOURS, names, strict=False))))
    return plots


def success_within(rows: Sequence[Row], measure: str, limits: np.ndarray) -> np.ndarray:
    """The share of `rows` that succeed, and are no more audible than each limit."""
    sign = _AXES[measure][1]
    # An example that needed no change has no finite measure, and is within every limit.
    levels = [
        -np.inf if row.get(measure) is None else sign * row[measure]
        for row in rows
        if row["success"]
    ]
    return np.searchsorted(np.sort(levels), sign * limits, side="right") / len(rows)


def _panel(measure: str, attacks: Sequence[Sequence[Row]], counted: str) -> Axes:
    label, sign = _AXES[measure]
    known = [row[measure] for rows in attacks for row in rows if row.get(measure) is not None]
    limits = np.linspace(min(known, default=0) - 2, max(known, default=0) + 2, 600)[::sign]
    axes = panel()
    step_curves(axes, limits, [success_within(rows, measure, limits) for rows in attacks], COLOURS)
    axes.set(xlabel=label, ylabel=counted, xlim=(limits[0], limits[-1]), ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes
