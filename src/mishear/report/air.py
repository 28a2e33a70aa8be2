"""Tables of what `mishear air play` recorded: the paper's Tables 3 and 4."""

from collections.abc import Sequence

from mishear.experiments.tables import Cell, Table
from mishear.overair.store import Play
from mishear.report.flatten import Row, errors
from mishear.report.rows import (
    ATTACK_KEYS,
    error_cell,
    error_name,
    exact_cell,
    grouped,
    labels,
    one_a_job,
    titles,
    varying,
)
from mishear.report.summaries import (
    INTERVALS,
    by_target,
    kept_key,
    kept_measure,
    target_columns,
    target_key,
)

_OF_THE_JOB = ("setting", "method", "search_success", "attack_success", "keeps_sentence")


def tables(plays: Sequence[Play], run_rows: Sequence[Row] = ()) -> list[Table]:
    """`run_rows` add the settings, and the order of targets, of the run that was played."""
    rows = play_rows(plays, run_rows)
    if not rows:
        return []
    keys = ["position", *varying(rows, ATTACK_KEYS)]
    groups = grouped(rows, keys).items()
    measures = {error_name(rows): error_cell, "Exact": exact_cell, **kept_measure(rows)}
    overall = Table(
        "air",
        "Recordings",
        [*titles(keys), "Examples", "Recordings", *measures],
        [
            [*labels(name), *_counts(group), *(measure(group) for measure in measures.values())]
            for name, group in groups
        ],
        f"Exact is the share of recordings that reached the goal. {kept_key(rows)}{INTERVALS}",
    )
    columns = target_columns([*run_rows, *rows])
    if len(columns) < 2:
        return [overall]
    targets = Table(
        "air-targets",
        f"{error_name(rows)} of recordings, by target",
        [*titles(keys), *columns, "All"],
        [[*labels(name), *by_target(group, columns, error_cell)] for name, group in groups],
        target_key(columns) + INTERVALS,
    )
    return [overall, targets]


def play_rows(plays: Sequence[Play], run_rows: Sequence[Row] = ()) -> list[Row]:
    """Each recording as a row that is judged under a condition named after its position."""
    jobs = {row["job"]: row for row in run_rows if row["status"] == "done"}
    place = {job: number for number, job in enumerate(jobs)}
    ordered = sorted(plays, key=lambda play: (play.label, place.get(play.example, len(place))))
    # Verdicts of two models on one example must not be averaged.
    heard = {(play.label, play.example, play.model) for play in plays}
    by_model = len(heard) > len({(label, example) for label, example, _ in heard})
    return [_row(play, jobs.get(play.example, {}), by_model) for play in ordered]


def _row(play: Play, job: Row, by_model: bool) -> Row:
    position = f"{play.label}, {play.model}" if by_model else play.label
    return {
        "job": play.example,
        "condition": f"air {position}",
        "position": position,
        "audio": job.get("audio") or play.original_sha256 or play.example,
        "variant": job.get("variant", play.variant),
        "status": "done",
        "model": job.get("model", play.model),
        "judged_by": play.model,
        "target": job.get("target", play.target),
        "success": play.exact,
        **{key: job.get(key) for key in _OF_THE_JOB},
        **play.model_dump(include={"number", "transcript", "wer", "recording", "level_db"}),
        **errors(play.target or job.get("original_transcript") or "", [play.transcript], play.wer),
    }


def _counts(rows: Sequence[Row]) -> list[Cell]:
    return [Cell(str(len(one_a_job(rows)))), Cell(str(len(rows)))]
