"""The list of a run's examples, with audio and a picture embedded for some of them."""

import io
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import Any

import soundfile
from markupsafe import Markup

from mishear.errors import InputError
from mishear.experiments.store import Job, Run
from mishear.inputs.audio import Audio, load_audio
from mishear.report.page import Section, templates
from mishear.report.plots import data_url, image_bytes
from mishear.report.rows import ATTACK_KEYS, Row, grouped, judged, one_a_job, wer
from mishear.report.summaries import AUDIBILITY

MAX_MEAN_S = 15.0  # Long clips use up the allowance sooner, so the file's size stays bounded.
_MAX_ROOM_TRANSCRIPTS = 20
_COLUMNS = (
    *("job", "condition", "audio", *ATTACK_KEYS, "target", "reason", "transcript"),
    *("original_transcript", "example_file", "original_file", "room_exact", "passes", *AUDIBILITY),
)


def examples_section(
    run: Run, rows: Sequence[Row], audio_examples: int, progress: Callable[[int, int], None] | None
) -> Section:
    media = _media(run, _in_turn(rows)[:audio_examples], progress)
    # Texts repeat from row to row, so each is stored once and a row holds [its index].
    texts: dict[str, int] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, str):
            return [texts.setdefault(value, len(texts))]
        return round(value, 3) if isinstance(value, float) else value

    values = [[*map(packed, _values(row))] for row in rows]
    columns = [*_COLUMNS, "outcome", "wer", "seed"]
    data = {"columns": columns, "values": values, "texts": list(texts), "media": media}
    embedded = sum("audio" in item for item in media.values())
    note = (
        f"Audio and a picture are embedded for {embedded} of {len(one_a_job(judged(rows)))} "
        "examples, taken in turn from each attack and target, whatever their outcome. "
        "Open a row to see it."
    )
    listing = templates.get_template("examples.html").render(data=data)
    return Section("Examples", [note, Markup(listing)])


def _values(row: Row) -> list[Any]:
    outcome = row["status"]
    if outcome == "done":
        outcome = "reached" if row["success"] else "missed"
    # A seed has more digits than a JavaScript number holds.
    return [*map(row.get, _COLUMNS), outcome, wer(row), str(row["seed"])]


def _in_turn(rows: Sequence[Row]) -> list[str]:
    """Job ids: the first of each attack and target, then the second; those with a target lead."""
    groups = grouped(one_a_job(judged(rows)), ("target", *ATTACK_KEYS)).values()
    ordered = sorted(groups, key=lambda group: group[0]["target"] is None)
    return [row["job"] for row in chain.from_iterable(zip_longest(*ordered)) if row]


def _media(
    run: Run, job_ids: Sequence[str], progress: Callable[[int, int], None] | None
) -> dict[str, dict[str, Any]]:
    entries = {entry.id: entry for entry in run.entries}
    media: dict[str, dict[str, Any]] = {}
    allowed_s = MAX_MEAN_S * len(job_ids)
    for number, job_id in enumerate(job_ids, 1):
        job = run.job(entries[job_id])
        try:
            original, example = (load_audio(str(path)) for path in (job.original, job.example))
            media[job_id] = _embedded(original, example)
            allowed_s -= original.duration_s
        except InputError:
            media[job_id] = {"problem": "This example's audio files are missing or damaged."}
        media[job_id]["room_transcripts"] = _room_transcripts(job)
        if progress:
            progress(number, len(job_ids))
        if allowed_s <= 0:
            break
    return media


def _embedded(original: Audio, example: Audio) -> dict[str, Any]:
    from mishear.report.spectrograms import example_figure  # Only pictures need torch.

    picture = image_bytes(example_figure(original, example), "webp", dpi=90)
    difference = Audio(example.samples - original.samples, original.rate)
    players = {"Original": original, "Example": example, "Difference": difference}
    return {
        "audio": [(name, _flac_url(audio)) for name, audio in players.items()],
        "picture": data_url("image/webp", picture),
    }


def _room_transcripts(job: Job) -> dict[str, list[str]]:
    return {
        condition: verdict["room_transcripts"][:_MAX_ROOM_TRANSCRIPTS]
        for condition, verdict in job.verdicts.items()
        if verdict.get("room_transcripts")
    }


def _flac_url(audio: Audio) -> str:
    buffer = io.BytesIO()
    soundfile.write(buffer, audio.pcm16(), audio.rate, format="FLAC")
    return data_url("audio/flac", buffer.getvalue())
