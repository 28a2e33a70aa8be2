"""The benchmark's tables and its plot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, median

from mishear.experiments.tables import Table
from mishear.report.plots import new_figure, tidy
from mishear.text import word_error_rate

_KEYS = ("variant", "setting", "method", "budget", "hardware")
_MEDIANS = ("first_success_pass", "first_success_s", "snr_db", "nmr_db")
_MEASURES = {"baseline": "snr_db", "psychoacoustic": "nmr_db"}


def summarise(records: Sequence[dict], plot: Path) -> str:
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[key] for key in _KEYS)].append(record)
    groups = dict(sorted(groups.items()))
    _draw(groups, plot)
    header = (*_KEYS, "succeeded", *_MEDIANS, "seconds", "listener's WER", "heard target", "exact")
    rows = [[*map(str, key), *_figures(group)] for key, group in groups.items()]
    paired = ("clip", "peer", "budget", "its figure", "its seconds", "fast: passes", "figure", "s")
    tables = (
        Table("attacks", "Medians over the successes", header, rows),
        Table("sooner", "The shortest fast run that is as quiet", paired, list(_sooner(records))),
    )
    return "\n\n".join(table.markdown() for table in tables)


def _figures(group: Sequence[dict]) -> list[str]:
    won = [record for record in group if record["success"]]
    errors = [word_error_rate(r["heard_original"], r["heard"]) or 0.0 for r in group]
    places = group[0]["exact"]
    return [
        f"{len(won)} of {len(group)}",
        *(_median(record.get(key) for record in won) for key in _MEDIANS),
        _median(record["seconds"] for record in group),
        f"{fmean(errors):.2f}",
        str(sum(record["heard"] == record["target"] for record in group)),
        ", ".join(f"{place} {fmean(r['exact'][place] for r in group):.0%}" for place in places),
    ]


def _median(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{median(known):.1f}" if known else "-"


def _sooner(records: Sequence[dict]) -> Iterable[list[str]]:
    """Whole runs against whole runs, on the same clip and hardware."""
    won = [record for record in records if record["success"] and record["setting"] == "default"]
    for peer in (record for record in won if record["method"].startswith("peer")):
        key = _MEASURES[peer["variant"]]
        sign = 1 if key == "snr_db" else -1
        as_quiet = [
            ours
            for ours in won
            if ours["method"] == "fast"
            and all(ours[same] == peer[same] for same in ("clip", "variant", "hardware"))
            and sign * ours[key] >= sign * peer[key]
        ]
        ours = min(as_quiet, key=lambda record: record["budget"], default=None)
        theirs = [peer["clip"], peer["method"], *_run(peer, key)]
        yield [*theirs, *(_run(ours, key) if ours else ["-"] * 3)]


def _run(record: dict, key: str) -> list[str]:
    return [str(record["budget"]), f"{record[key]:.1f}", f"{record['seconds']:.0f}"]


def _draw(groups: dict[tuple, list[dict]], path: Path) -> None:
    figure = new_figure()
    for axes, (variant, key) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
        curves = defaultdict(lambda: defaultdict(list))
        for (its_variant, setting, method, budget, _), group in groups.items():
            if (its_variant, setting) == (variant, "default"):
                curves[method][budget] += [record[key] for record in group if record["success"]]
        for method, curve in curves.items():
            budgets = sorted(budget for budget, values in curve.items() if values)
            axes.plot(budgets, [median(curve[budget]) for budget in budgets], "o-", label=method)
        better = "higher" if key == "snr_db" else "lower"
        axes.set(
            xscale="log", xlabel="passes", ylabel=f"{key} ({better} is quieter)", title=variant
        )
        if curves:
            axes.legend()
        tidy(axes)
    figure.savefig(path, dpi=110)
