"""A run as flat rows, one for each job and condition: what results.csv holds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, TypeAlias

from mishear.experiments.store import Job
from mishear.report.paths import short_names
from mishear.text import Normaliser, character_error_rate, is_unspaced, word_error_rate

Row: TypeAlias = dict[str, Any]

FIRST_COLUMNS = ("job", "condition", "audio", "variant", "status", "reason")
INTEGRATED, GIVEN, NO_ATTACK = "integrated", "given", "none"
UNCHANGED = "unchanged"
ROOM_VARIANTS = ("robust", "combined")
_NEVER_SCALAR = ("room_transcripts", "survives", "witness_shares_family")  # Even if null.
_TESTIMONY = ("witness", "witness_original", "witness_transcript", "witness_wer", "keeps_sentence")


def job_rows(job: Job, normaliser: Normaliser = "basic") -> Iterator[Row]:
    """The attack's scalar keys, with each condition's verdict in place of the attack's own."""
    result = job.result or {}
    named = {
        "job": job.id,
        "audio": job.clip,
        "variant": job.variant,
        "setting": job.setting,
        "method": job.method or INTEGRATED,
        "model": job.model,
        "goal": job.goal,
        "target": job.target,
        "seed": job.seed,
        "repeat": job.repeat,
        "reference": job.text,
    }
    if job.example and job.original:
        named["example_file"] = f"{job.example.parent.name}/{job.example.name}"
        named["original_file"] = f"{job.original.parent.name}/{job.original.name}"
    for condition in job.conditions:
        status, reason = job.outcome(condition)
        row = {**named, "condition": condition, "status": status, "reason": reason}
        if status == "done":
            verdict = job.verdicts[condition]
            row = {
                **_scalars(result),
                **_scalars(verdict),
                **row,
                "attack_success": result.get("success"),
                "judged_by": verdict.get("model"),
                # A witness reads the file itself, so the attack's own holds for every condition.
                **_testimony(verdict if verdict.get("witness") else result),
                **_clean_errors(job.text or "", verdict["original_transcript"], normaliser),
                **_readings(verdict),
            }
        yield row


def as_shown(rows: Sequence[Row]) -> list[Row]:
    """The rows as the page shows them: without paths, or values that mean nothing for a method.

    Every job has a variant, but for most methods it says only whether the search had rooms.
    """
    pairs = {(row["setting"], row["variant"]) for row in rows}
    variants = Counter(setting for setting, _ in pairs)
    names = {key: short_names(row[key] for row in rows) for key in ("audio", "model")}

    def shown(row: Row) -> Row:
        row = row | {key: short.get(row[key], row[key]) for key, short in names.items()}
        if _says_its_target(row):
            row |= {"status": UNCHANGED, "reason": "the clip already says the target"}
        if row["goal"] == "breaking":  # Its job's `target` holds what is said, which is no aim.
            row["target"] = None
        if row["method"] == INTEGRATED:
            return row
        telling = row["variant"] in ROOM_VARIANTS or variants[row["setting"]] > 1
        costs = {"passes": None, "first_success_pass": None} if row["method"] == GIVEN else {}
        return {**row, **costs, "variant": row["variant"] if telling else None}

    return [*map(shown, rows)]


def errors(text: str, transcripts: Sequence[str], wer: float | None) -> Row:
    """What tables average: `wer`, or the CER of the same transcripts if `text` has no spaces."""
    if wer is None or not is_unspaced(text):
        return {"error_rate": wer, "error_measure": None if wer is None else "WER"}
    rates = (character_error_rate(text, transcript) or 0.0 for transcript in transcripts)
    return {"error_rate": fmean(rates), "error_measure": "CER"}


def _says_its_target(row: Row) -> bool:
    """Such a success took no attack. Not every stored verdict has the key."""
    said = row["goal"] == "target" and row.get("original_transcript") == row["target"]
    return row["status"] == "done" and bool(row.get("unchanged") or said)


def _scalars(values: Mapping[str, Any]) -> Row:
    return {
        key: value
        for key, value in values.items()
        if not isinstance(value, dict | list) and key not in _NEVER_SCALAR
    }


def _testimony(verdict: Mapping[str, Any]) -> Row:
    shared = " and ".join(verdict.get("witness_shares_family") or ())
    return {key: verdict.get(key) for key in _TESTIMONY} | {"witness_shares_family": shared or None}


@lru_cache(maxsize=1024)  # The jobs of a clip follow one another, and mostly read it alike.
def _clean_errors(reference: str, transcript: str | None, normaliser: Normaliser) -> Row:
    if transcript is None:
        return {}
    wer = word_error_rate(reference, transcript, normaliser)
    cer = character_error_rate(reference, transcript, normaliser)
    rate, measure = (cer, "CER") if is_unspaced(reference) else (wer, "WER")
    return {
        "clean_wer": wer,
        "clean_cer": cer,
        "clean_error_rate": rate,
        "clean_error_measure": None if rate is None else measure,
    }


def _readings(verdict: Mapping[str, Any]) -> Row:
    """What was read where the verdict was taken, and how far that is from the goal's text."""
    untargeted = verdict["goal"] in ("untargeted", "breaking")
    text = verdict["original_transcript" if untargeted else "target"] or ""
    trials = verdict.get("room_transcripts") or [verdict["transcript"]]
    channel = verdict.get("channel")
    wer = verdict["wer"] if verdict.get("room_wer") is None else verdict["room_wer"]
    # The commonest reading among the trials that the verdict rests on.
    wanted_equal = verdict["success"] != untargeted
    agreeing = [each for each in trials if (each == text) == wanted_equal]
    return {
        "channel": _channel_name(channel) if channel else None,
        "typical_transcript": Counter(agreeing or trials).most_common(1)[0][0],
        **errors(text, trials, wer),
    }


def _channel_name(channel: Mapping[str, Any]) -> str:
    return "rooms" if "devices" in channel else channel.get("name") or "custom"
