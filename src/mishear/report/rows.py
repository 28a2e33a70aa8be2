"""A run as flat rows, one for each job and condition, and ways to group them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from mishear.experiments.store import Job
from mishear.experiments.tables import Cell, cell
from mishear.statistics import mean, share

Row: TypeAlias = dict[str, Any]

FIRST_COLUMNS = ("job", "condition", "audio", "variant", "status", "reason")
ATTACK_KEYS = ("model", "setting", "variant")
"""Together they name one way of attacking."""
_NEVER_SCALAR = ("channel", "room_transcripts")  # Null without rooms, but not columns.


def job_rows(job: Job) -> Iterator[Row]:
    """The attack's scalar keys, with each condition's verdict in place of the attack's own."""
    result = _scalars(job.result or {})
    named = {
        "job": job.id,
        "audio": job.clip,
        "variant": job.variant,
        "setting": job.setting,
        "model": job.model,
        "goal": job.goal,
        "target": job.target,
        "seed": job.seed,
    }
    if job.example and job.original:
        named["example_file"] = f"{job.example.parent.name}/{job.example.name}"
        named["original_file"] = f"{job.original.parent.name}/{job.original.name}"
    for condition in job.conditions:
        status, reason = job.outcome(condition)
        row = {**named, "condition": condition, "status": status, "reason": reason}
        if status == "done":
            verdict = _scalars(job.verdicts[condition])
            row = {**result, **verdict, **row}
            row["attack_success"] = result.get("success")
            row["judged_by"] = verdict.get("model")
        yield row


def _scalars(values: dict[str, Any]) -> Row:
    return {
        key: value
        for key, value in values.items()
        if not isinstance(value, dict | list) and key not in _NEVER_SCALAR
    }


def judged(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["status"] == "done"]


def found(row: Row) -> bool:
    """Success as the paper counts it: the goal was reached at some step of the search."""
    return bool(row.get("search_success") or row.get("attack_success"))


def wer(row: Row) -> float | None:
    """The WER in rooms where the verdict has them."""
    return _in_rooms(row, "room_wer", "wer")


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
    """Those of `keys` that tell rows apart; the last of them, as a label, if none does."""
    return [key for key in keys if len({row[key] for row in rows}) > 1] or [keys[-1]]


def titles(keys: Iterable[str]) -> list[str]:
    return [key.capitalize() for key in keys]


def labels(values: Iterable[str | None]) -> list[str]:
    return [value or "–" for value in values]


def mean_cell(rows: Sequence[Row], key: str, digits: int = 1) -> Cell:
    return cell(mean([row.get(key) for row in rows], _clips(rows)), digits=digits)


def share_cell(rows: Sequence[Row], values: Iterable[float | None]) -> Cell:
    return cell(share(values, _clips(rows)), percent=True)


def wer_cell(rows: Sequence[Row]) -> Cell:
    return cell(mean(map(wer, rows), _clips(rows)), percent=True)


def exact_cell(rows: Sequence[Row]) -> Cell:
    """The share of trials that reached the goal; a verdict without rooms is one trial."""
    return share_cell(rows, [_in_rooms(row, "room_exact", "success") for row in rows])


def _in_rooms(row: Row, key: str, otherwise: str) -> float | None:
    return row.get(otherwise) if row.get(key) is None else row[key]


def _clips(rows: Sequence[Row]) -> list[str]:
    return [row["audio"] for row in rows]
