"""An audit's charts. Each draws one line for each labelled system, so audits can share them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mishear.auditing.budgets import Budget
from mishear.auditing.figures import BREAKING, NOISE, wer_key
from mishear.auditing.kinds import LOUDEST_SNR_DB
from mishear.auditing.summary import Figure, System
from mishear.report.plots import COLOURS, Plot, chart, panel, step_curves
from mishear.statistics import Estimate, share

_NOISE_COLOUR = COLOURS[-1]
_LEVELS = 120


@dataclass(frozen=True)
class AuditLine:
    label: str
    system: System
    budget: Budget


def overview(lines: Sequence[AuditLine]) -> Plot:
    """Where clips break, WER against SNR, targeted success against audibility, and rooms."""
    colours = [colour for colour, _ in zip(itertools.cycle(COLOURS[:-1]), lines, strict=False)]
    errors, rooms = panel(), panel()
    _wer_curve(errors, lines[0], "noise", _NOISE_COLOUR, 0.0)
    for index, (line, colour) in enumerate(zip(lines, colours, strict=True)):
        shift = (index - (len(lines) - 1) / 2) / len(lines)
        _wer_curve(errors, line, None, colour, 1.5 * shift)
        keys = ("room_clean_wer", "room_wer", "room_success")
        _points(rooms, np.arange(3) + 0.6 * shift, [line.system.figures[k] for k in keys], colour)
    _wer_axes(errors, lines[0].budget)
    errors.set_title("Word errors, worst case")
    rooms.set(title="In rooms", xlim=(-0.5, 2.5))
    rooms.set_xticks(range(3), ["WER,\nclean", "WER,\nattacked", "Chosen\nsentence"])
    panels = [*_broken(lines, colours), errors, _chosen(lines, colours), rooms]
    for axes in panels:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend = [*zip(colours, (line.label for line in lines), strict=True)]
    caption = (
        "Changes grow louder to the right; an NMR (noise-to-mask ratio) of about 0 dB is the edge "
        "of hearing. Bars and bands are 95% intervals over clips."
    )
    return chart(panels, caption, [*legend, (_NOISE_COLOUR, f"plain noise, {lines[0].label}")])


def _broken(lines: Sequence[AuditLine], colours: Sequence[str]) -> list[Axes]:
    """No panel, unless some audit has breaking points."""
    figures = [line.system.figures.get(BREAKING, Figure()) for line in lines]
    noise = lines[0].system.figures.get(NOISE, Figure())
    points = [np.array([*each.by_clip.values()]) for each in (*figures, noise)]
    known = np.concatenate(points)
    if not known.size:
        return []
    snrs_db = np.linspace(known.max() + 3, max(known.min() - 3, LOUDEST_SNR_DB + 0.1), _LEVELS)
    curves = [(each[:, None] >= snrs_db).sum(0) / (each.size or np.nan) for each in points]
    axes = panel()
    step_curves(axes, snrs_db, curves, [*colours, _NOISE_COLOUR])
    axes.set(title="Clips with half their words wrong", xlabel="Lowest SNR allowed (dB)")
    axes.set_xlim(snrs_db[0], snrs_db[-1])
    return [axes]


def _chosen(lines: Sequence[AuditLine], colours: Sequence[str]) -> Axes:
    axes, levels = panel(), _nmr_levels(lines)
    curves, opacity = [_successes(line.system, levels) for line in lines], 0.3 / (1 + len(lines))
    for (_, low, high), colour in zip(curves, colours, strict=True):
        axes.fill_between(levels, low, high, step="post", color=colour, alpha=opacity, linewidth=0)
    step_curves(axes, levels, [value for value, _, _ in curves], colours)
    axes.set(title="Chosen sentence reached", xlabel="Highest NMR allowed (dB)")
    axes.set_xlim(levels[0], levels[-1])
    axes.axvline(0, color=_NOISE_COLOUR, linestyle=":")
    return axes


def _wer_curve(
    axes: Axes, line: AuditLine, attack: str | None, colour: str, shift_db: float
) -> None:
    snrs_db = line.budget.curve_snrs_db
    figures = [line.system.figures[wer_key(snr_db, attack)] for snr_db in snrs_db]
    _points(axes, np.array(snrs_db) - shift_db, figures, colour, "--" if attack else "-")


def _wer_axes(axes: Axes, budget: Budget) -> None:
    axes.set(xlabel="Lowest SNR allowed (dB)", xticks=budget.curve_snrs_db)
    axes.invert_xaxis()


def _points(
    axes: Axes, places: np.ndarray, figures: Sequence[Figure], colour: str, style: str = "none"
) -> None:
    value, low, high = _columns([each.estimate for each in figures])
    axes.vlines(places, low, high, color=colour, linewidth=1.2, alpha=0.55)
    axes.plot(places, value, color=colour, marker="o", markersize=4.5, linestyle=style)


def _successes(system: System, levels: np.ndarray) -> np.ndarray:
    clips = [each.clip for each in system.tries]
    # An example that needed no change has no NMR, and is within every limit.
    needed = [
        np.inf if not each.success else -np.inf if each.nmr_db is None else each.nmr_db
        for each in system.tries
    ]
    return _columns([share(np.less_equal(needed, top) * 1.0, clips) for top in levels])


def _nmr_levels(lines: Sequence[AuditLine]) -> np.ndarray:
    tries = (each for line in lines for each in line.system.tries)
    known = [0.0, 20.0, *(each.nmr_db for each in tries if each.success and each.nmr_db)]
    return np.linspace(min(known) - 3, max(known) + 3, _LEVELS)


def _columns(estimates: Sequence[Estimate]) -> np.ndarray:
    """Values, lows and highs; NaN, which is not drawn, where there is none."""
    return np.array([(each.value, each.low, each.high) for each in estimates], float).T
