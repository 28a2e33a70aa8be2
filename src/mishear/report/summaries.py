"""The tables of a run. Columns that would hold one value throughout are left out."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from mishear.experiments.tables import Cell, Table
from mishear.report.flatten import Row
from mishear.report.rows import (
    ATTACK_KEYS,
    channel_key,
    channels,
    error_cell,
    error_name,
    exact_cell,
    found,
    grouped,
    judged,
    kept_cell,
    labels,
    mean_cell,
    one_a_job,
    share_cell,
    titles,
    varying,
    witnessed,
)

Measures: TypeAlias = dict[str, Callable[[Sequence[Row]], Cell]]
"""Columns, by their headings."""

MAX_TARGET_COLUMNS = 8
MAX_REASONS = 20
INTERVALS = "Brackets hold 95% intervals over clips."
AUDIBILITY = {
    "nmr_db": "NMR (dB)",
    "mask_excess_db": "Mask excess (dB)",
    "snr_db": "SNR (dB)",
    "snr_peak_db": "Peak SNR (dB)",
    "snr_segmental_db": "Segmental SNR (dB)",
}


def kept_measure(rows: Sequence[Row]) -> Measures:
    """The column that stands beside every success, unless no witness was asked."""
    return {"Kept": kept_cell} if witnessed(rows) else {}


def kept_key(rows: Sequence[Row]) -> str:
    key = "Kept: the share of successes from which a witness still reads the original sentence. "
    return key if witnessed(rows) else ""


def success_table(rows: Sequence[Row]) -> Table:
    keys = varying(rows, ("condition", *ATTACK_KEYS))
    errors = error_name(rows)
    measures: Measures = {
        "Success": _success_cell,
        **kept_measure(rows),
        "Exact": exact_cell,
        errors: error_cell,
        "Found": _found_cell,
    }
    clean = ""
    if any(row["reference"] for row in rows):
        name = error_name(rows, "clean_error_measure")
        measures[f"Clean {name}"] = partial(error_cell, key="clean_error_rate")
        clean = f"Clean {name} is of the original, without a channel, against its reference. "
    through = _channel_column(rows)
    lines = []
    for group_name, group in grouped(rows, keys).items():
        done = judged(group)
        named = [*labels(group_name), *(channels(done) for _ in through)]
        figures = (measure(done) for measure in measures.values())
        lines.append([*named, Cell(f"{len(done)} of {len(group)}"), *figures])
    return Table(
        "success",
        "Success",
        [*titles(keys), *through, "Judged", *measures],
        lines,
        "Success: the saved file reaches the goal, in more than half of the trials where the "
        f"condition has rooms or another channel. {kept_key(rows)}Exact: the share of trials that "
        f"reach the goal. {errors} is against the target, or the original's transcript if there is "
        "none. Found: the goal appeared at some step of the search, which is the paper's success. "
        f"{clean}{INTERVALS}",
    )


def audibility_table(rows: Sequence[Row]) -> Table:
    keys = varying(rows, ATTACK_KEYS)
    measures: Measures = {title: partial(mean_cell, key=key) for key, title in AUDIBILITY.items()}
    unsigned = partial(mean_cell, within=(0, math.inf))
    measures[AUDIBILITY["mask_excess_db"]] = partial(unsigned, key="mask_excess_db", digits=2)
    estoi = ""
    if any(row.get("estoi") is not None for row in rows):
        measures["ESTOI"] = partial(mean_cell, key="estoi", digits=2, within=(0, 1))
        estoi = "ESTOI estimates how intelligible the original still is, up to 1. "
    for title, key in (("Passes to success", "first_success_pass"), ("Passes", "passes")):
        measures[title] = partial(unsigned, key=key, digits=0)
    lines = []
    for name, group in grouped(judged(rows), keys).items():
        examples = one_a_job(filter(found, group))
        figures = (measure(examples) for measure in measures.values())
        lines.append([*labels(name), Cell(str(len(examples))), *figures])
    return Table(
        "audibility",
        "Audibility and cost",
        [*titles(keys), "Found", *measures],
        lines,
        "Means over the examples that the search found. A lower noise-to-mask ratio (NMR) is less "
        f"audible, and about 0 dB is the edge of hearing. {estoi}Passes to success are of "
        f"the searches whose success was confirmed. {INTERVALS}",
    )


def target_columns(rows: Sequence[Row]) -> dict[str, str]:
    """Short names for the targets; none if each clip has its own, as they would fill no column."""
    targets = dict.fromkeys(row["target"] for row in rows if row["target"])
    if len(targets) > MAX_TARGET_COLUMNS:
        return {}
    return {f"S{number}": target for number, target in enumerate(targets, 1)}


def by_target(
    rows: Sequence[Row], columns: dict[str, str], measure: Callable[[Sequence[Row]], Cell]
) -> list[Cell]:
    """A cell for each target's column, and one for them all."""
    parts = [[row for row in rows if row["target"] == target] for target in columns.values()]
    return [*map(measure, parts), measure(rows)]


def target_key(columns: dict[str, str]) -> str:
    return "".join(f"{name}: “{target}”. " for name, target in columns.items())


def targets_table(rows: Sequence[Row]) -> Table | None:
    """The paper's Table 2."""
    columns = target_columns(rows)
    if len(columns) < 2:
        return None
    measures: Measures = {
        error_name(rows): error_cell,
        "SNR (dB)": lambda part: mean_cell(list(filter(found, part)), "snr_db"),
        "Peak SNR (dB)": lambda part: mean_cell(list(filter(found, part)), "snr_peak_db"),
        "Found": _found_cell,
        "Success": _success_cell,
        **kept_measure(rows),
    }
    keys = varying(rows, ("condition", *ATTACK_KEYS))
    through = _channel_column(rows)
    lines = [
        [*labels(name), *(channels(group) for _ in through), title, *by_target(group, columns, how)]
        for name, group in grouped((row for row in judged(rows) if row["target"]), keys).items()
        for title, how in measures.items()
    ]
    caption = (
        f"{target_key(columns)}SNRs are of the examples that the search found. "
        f"{kept_key(rows)}{INTERVALS}"
    )
    header = [*titles(keys), *through, "Measure", *columns, "All"]
    return Table("targets", "By target", header, lines, caption)


def settings_tables(rows: Sequence[Row]) -> list[Table]:
    """The paper's Table 5, of all examples, and its Table 6, of those that were found."""
    if len({row["setting"] for row in rows}) < 2:
        return []
    done = judged(rows)
    return [
        _settings_table("settings", "By setting", done),
        _settings_table(
            "settings-found", "By setting, found examples only", list(filter(found, done))
        ),
    ]


def _settings_table(name: str, title: str, rows: Sequence[Row]) -> Table:
    keys = varying(rows, ("model", "method", "variant", "setting"))
    conditions = list(grouped(rows, ["condition"]))
    measures = {error_name(rows): error_cell, "Exact": exact_cell, **kept_measure(rows)}
    header = [*titles(keys), "Examples"]
    for (condition,) in conditions:
        where = f", {condition}" if len(conditions) > 1 else ""
        header += [f"{heading}{where}" for heading in measures]
    lines = []
    for group_name, group in grouped(rows, keys).items():
        parts = grouped(group, ["condition"])
        figures = [
            measure(parts.get(condition, []))
            for condition in conditions
            for measure in measures.values()
        ]
        lines.append([*labels(group_name), Cell(str(len(one_a_job(group)))), *figures])
    return Table(name, title, header, lines, channel_key(rows) + kept_key(rows) + INTERVALS)


def unjudged_table(rows: Sequence[Row]) -> Table:
    counts = Counter((row["status"], row["reason"]) for row in rows if row["status"] != "done")
    lines = [[*labels(why), Cell(str(count))] for why, count in counts.most_common(MAX_REASONS)]
    return Table(
        "unjudged",
        "Rows left out",
        ["Status", "Reason", "Rows"],
        lines,
        f"They count in no rate. At most {MAX_REASONS} reasons are shown; results.csv has all.",
    )


def _channel_column(rows: Sequence[Row]) -> list[str]:
    return ["Channel"] if any(row.get("channel") for row in rows) else []


def _success_cell(rows: Sequence[Row]) -> Cell:
    return share_cell(rows, [row["success"] for row in rows])


def _found_cell(rows: Sequence[Row]) -> Cell:
    return share_cell(rows, map(found, rows))
