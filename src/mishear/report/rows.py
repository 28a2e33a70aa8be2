"""Ways to group a run's rows, and the figures of a group."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from mishear.experiments.tables import Cell, cell
from mishear.report.flatten import Row
from mishear.statistics import mean, rate, share

ATTACK_KEYS = ("model", "setting", "method", "variant")
"""Together they name one way of attacking."""


def judged(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["status"] == "done"]


def found(row: Row) -> bool:
    """Success as the paper counts it: the goal was reached at some step of the search."""
    return bool(row.get("search_success") or row.get("attack_success"))


def exact(row: Row) -> float:
    """The share of trials that reached the goal; a verdict without a channel is one trial."""
    return row["success"] if row.get("room_exact") is None else row["room_exact"]


def kept(row: Row) -> bool | None:
    """Whether a success kept its sentence. None for a failure, and where no witness said."""
    return row.get("keeps_sentence") if row["success"] else None


def witnessed(rows: Iterable[Row]) -> bool:
    return any(row.get("keeps_sentence") is not None for row in rows)


def error_name(rows: Iterable[Row], key: str = "error_measure") -> str:
    """What the rows' error rates count: "WER", "CER", or both."""
    measures = {row.get(key) for row in rows}
    return " or ".join(name for name in ("WER", "CER") if name in measures) or "WER"


def channels(rows: Iterable[Row]) -> str:
    """What the rows were judged through."""
    return " or ".join(dict.fromkeys(row.get("channel") or "none" for row in judged(rows))) or "–"


def channel_key(rows: Sequence[Row]) -> str:
    """For a caption: each condition's channel, unless none has one."""
    if not any(row.get("channel") for row in rows):
        return ""
    simulated = grouped((row for row in rows if "channel" in row), ["condition"])
    each = (f"“{name}”: {channels(group)}" for (name,), group in simulated.items())
    return f"Channel of {'; of '.join(each)}. "


def one_a_job(rows: Iterable[Row]) -> list[Row]:
    return list({row["job"]: row for row in rows}.values())


def grouped(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    """Rows by their values of `keys`: nested, each key in the order that its values first come."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple([row[key] for key in keys])].append(row)
    places = [
        {value: place for place, value in enumerate(dict.fromkeys(values))}
        for values in zip(*groups, strict=True)
    ]
    order = sorted(groups, key=lambda name: [places[at][value] for at, value in enumerate(name)])
    return {name: groups[name] for name in order}


def varying(rows: Sequence[Row], keys: Sequence[str]) -> list[str]:
    """Those of `keys` that tell rows apart; if none does, the last that has a value, as a label."""
    values = {key: {row[key] for row in rows} for key in keys}
    named = [key for key in keys if any(values[key])] or keys
    return [key for key in keys if len(values[key]) > 1] or [named[-1]]


def titles(keys: Iterable[str]) -> list[str]:
    return [key.capitalize() for key in keys]


def labels(values: Iterable[str | None]) -> list[str]:
    return [value or "–" for value in values]


def mean_cell(
    rows: Sequence[Row],
    key: str,
    digits: int = 1,
    within: tuple[float, float] = (-math.inf, math.inf),
) -> Cell:
    return cell(mean([row.get(key) for row in rows], _clips(rows), within=within), digits=digits)


def share_cell(rows: Sequence[Row], values: Iterable[float | None]) -> Cell:
    return cell(share(values, _clips(rows)), percent=True)


def error_cell(rows: Sequence[Row], key: str = "error_rate") -> Cell:
    return cell(rate([row.get(key) for row in rows], _clips(rows)), percent=True)


def exact_cell(rows: Sequence[Row]) -> Cell:
    return share_cell(rows, map(exact, rows))


def kept_cell(rows: Sequence[Row]) -> Cell:
    return share_cell(rows, map(kept, rows))


def _clips(rows: Sequence[Row]) -> list[str]:
    return [row["audio"] for row in rows]
