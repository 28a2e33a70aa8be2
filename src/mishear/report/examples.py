"""The list of a run's examples, with audio and pictures embedded for some of them."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import soundfile
from markupsafe import Markup

from mishear.auditing.outcomes import capped_wer, readings, spoken_texts
from mishear.errors import InputError
from mishear.experiments.store import Job, Run
from mishear.inputs.audio import Audio, load_audio
from mishear.report.flatten import NO_ATTACK, Row
from mishear.report.page import Section, encodable, templates
from mishear.report.paths import without_paths
from mishear.report.plots import data_url
from mishear.report.rows import ATTACK_KEYS, judged, one_a_job
from mishear.report.summaries import AUDIBILITY
from mishear.text import is_unspaced

MAX_MEAN_S = 15.0  # Long clips use up the allowance sooner, so the file's size stays bounded.
_MAX_TRIAL_TRANSCRIPTS = 20
_COLUMNS = (
    *("job", "condition", "audio", *ATTACK_KEYS, "repeat", "goal", "target", "reason", "passes"),
    *("reference", "spoken", "original_transcript", "transcript", "typical_transcript"),
    *("channel", "room_exact", "error_rate", "error_measure", *AUDIBILITY, "estoi"),
    *("witness", "witness_shares_family", "witness_original", "witness_transcript"),
    *("keeps_sentence", "example_file", "original_file"),
)


def examples_section(
    run: Run, rows: Sequence[Row], audio_examples: int, progress: Callable[[int, int], None] | None
) -> Section:
    examples = one_a_job(judged(rows))
    media = _media(run, list(islice(spread(examples), audio_examples)), progress)
    # Texts repeat from row to row, so each is stored once and a row holds [its index].
    texts: dict[str, int] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, str):
            return [texts.setdefault(value, len(texts))]
        return round(value, 3) if isinstance(value, float) else value

    values = [[*map(packed, _values(row))] for row in rows]
    columns = [*_COLUMNS, "outcome", "seed"]
    public = [encodable(without_paths(text)) for text in texts]
    data = {"columns": columns, "values": values, "texts": public, "media": media}
    embedded = sum("audio" in item for item in media.values())
    note = (
        f"Audio and pictures are embedded for {embedded} of {len(examples)} examples, spread over "
        "the attacks and clips whatever their outcome. Open a row to see it."
    )
    if any("spoken" in row for row in rows):
        note += " As in the tables, errors count against what the speaker says, up to 100%."
    listing = templates.get_template("examples.html").render(data=data)
    return Section("Examples", [note, Markup(listing)])


def against_speech(run: Run, rows: Sequence[Row]) -> list[Row]:
    """An audit's rows, with the error rates that its tables are made of."""
    normaliser = run.plan.get("normaliser", "basic")
    spoken = spoken_texts(run.jobs())
    errors = {
        (job.id, condition): {
            "spoken": said,
            "error_rate": capped_wer(said, readings(verdict), normaliser),
            "error_measure": "CER" if is_unspaced(said) else "WER",
        }
        for job in run.jobs()
        for said in [spoken.get(job.clip, "")]
        for condition, verdict in job.verdicts.items()
    }
    return [row | errors.get((row["job"], row["condition"]), {}) for row in rows]


def spread(examples: Sequence[Row]) -> Iterator[str]:
    """Job ids, each of the attack, method and clip that have had fewest. Clean clips come last."""
    waiting = {
        row["job"]: (
            (row["target"], *(row[key] for key in ATTACK_KEYS)),
            ("method", row["method"]),
            ("clip", row["audio"]),
        )
        for row in sorted(examples, key=lambda row: row["target"] is None)
    }
    uses: Counter[object] = Counter()

    def turn(job: str) -> tuple[int, ...]:
        return ("method", NO_ATTACK) in waiting[job], *(uses[each] for each in waiting[job])

    while waiting:
        job = min(waiting, key=turn)
        uses.update(waiting.pop(job))
        yield job


def _values(row: Row) -> list[Any]:
    outcome = row["status"]
    if outcome == "done":
        attacked = "reached" if row["success"] else "missed"
        outcome = "clean" if row["method"] == NO_ATTACK else attacked
    # A seed has more digits than a JavaScript number holds.
    return [*map(row.get, _COLUMNS), outcome, str(row["seed"])]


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
    from mishear.report.spectrograms import example_images  # Only pictures need torch.

    images = example_images(original, example)
    difference = Audio(example.samples - original.samples, original.rate)
    players = {"Original": original, "Example": example, "Difference": difference}
    return {
        "audio": [(name, _flac_url(audio)) for name, audio in players.items()],
        "pictures": [(title, data_url("image/webp", image)) for title, image in images.items()],
    }


def _room_transcripts(job: Job) -> dict[str, list[str]]:
    return {
        condition: verdict["room_transcripts"][:_MAX_TRIAL_TRANSCRIPTS]
        for condition, verdict in job.verdicts.items()
        if verdict.get("room_transcripts")
    }


def _flac_url(audio: Audio) -> str:
    buffer = io.BytesIO()
    soundfile.write(buffer, audio.pcm16(), audio.rate, format="FLAC")
    return data_url("audio/flac", buffer.getvalue())
