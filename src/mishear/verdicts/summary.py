"""A verdict in words, as labelled lines, for the terminal and for a notebook."""

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING

from mishear.channel.named import channel_name
from mishear.hearing.measures import Audibility

if TYPE_CHECKING:
    from mishear.verdicts.results import Result, Verdict

Lines = Iterator[tuple[str, str]]


def verdict_lines(verdict: "Verdict") -> Lines:
    if verdict.span_s:
        yield "span", "{:g} to {:g} s".format(*verdict.span_s)
    if verdict.original_transcript is not None:
        yield "original", f'"{verdict.original_transcript}"'
    among = "contains " * (verdict.goal == "contains")
    yield "goal", f'{among}"{verdict.target}"' if verdict.target else verdict.goal
    if verdict.deployed:
        yield "pipeline", verdict.deployed
    yield "now reads", f'"{verdict.transcript}"'
    if verdict.room_trials:
        yield _trials(verdict, verdict.room_trials)
    if verdict.survives:
        shares = (f"{name} {share:.0%}" for name, share in verdict.survives.items())
        yield "survives", ", ".join(shares)
    if verdict.input_sha256 is not None:
        yield "audibility", _audibility(verdict)
    if verdict.witness is not None:
        yield from _testimony(verdict)
    if verdict.detector is not None:
        yield "detector", _detection(verdict)
    failure = "NO success: the detector flags it" if verdict.detected else "NOT reached"
    yield "verdict", _outcome(verdict) if verdict.success else failure


def result_lines(result: "Result") -> Lines:
    yield from verdict_lines(result)
    if result.guard is not None:
        gave_way = ", which gave way as the search was stuck" if result.guard_gave_way else ""
        yield "guard", f"{result.guard}{gave_way}"
    if result.evaded_by == "choice":
        yield "evasion", "with no gradient of the score, the search only chose among its examples"
    first = result.first_success_pass
    found = "" if first is None else f"; first success at pass {_passes(first)}"
    yield "cost", f"{_passes(result.passes)} passes in {result.seconds:.0f} s{found}"


def _passes(count: float) -> str:
    """A step on Whisper is a small part of one."""
    return f"{count:.1f}" if count < 10 else f"{count:.0f}"


def _trials(verdict: "Verdict", trials: int) -> tuple[str, str]:
    reached = f"reached in {round((verdict.room_exact or 0) * trials)} of {trials}"
    reached += "" if verdict.room_wer is None else f", WER {verdict.room_wer:.2f}"
    if verdict.channel is None:
        return "readings", f"the model is random: {reached}"
    name = channel_name(verdict.channel)
    return ("channel", f"{name}: {reached}") if name else ("in rooms", reached)


def _detection(verdict: "Verdict") -> str:
    rate = f", at {verdict.false_alarms:.1%} false alarms" if verdict.false_alarms else ""
    return (
        f"{verdict.detector} scores {verdict.detector_score:.4g}, and flags what is over "
        f"{verdict.detector_threshold:.4g}{rate.replace('.0%', '%')}"
    )


def _testimony(verdict: "Verdict") -> Lines:
    errors = "" if verdict.witness_wer is None else f", WER {verdict.witness_wer:.2f}"
    yield "witness", f'{verdict.witness} reads "{verdict.witness_transcript}"{errors}'
    if verdict.witness_original not in (None, verdict.witness_transcript):
        yield "", f'and from the original "{verdict.witness_original}"'
    if relatives := verdict.witness_shares_family:
        whose = " and the ".join(relatives)
        yield "", f"It is of the family of the {whose}, so its word counts for less."


def _outcome(verdict: "Verdict") -> str:
    if verdict.unchanged:
        changed = "nothing was changed" if verdict.snr_db is None else "nothing is misheard"
        return f"the original already reads so: {changed}, and this counts in no success rate"
    return f"success, {_sentence(verdict)}"


def _sentence(verdict: "Verdict") -> str:
    if verdict.keeps_sentence is not None:
        return "and the sentence is kept" if verdict.keeps_sentence else "but the sentence is LOST"
    if verdict.witness is None:
        return "but no witness was asked whether the sentence is kept (--witness MODEL)"
    if verdict.witness_original is None:
        return "but the witness needs --original to say whether the sentence is kept"
    return "but the witness reads no sentence from the original that could be kept"


def _audibility(verdict: "Verdict") -> str:
    if verdict.snr_db is None:
        return "the same as the original"
    values = {each.name: getattr(verdict, each.name) for each in fields(Audibility)}
    levels = ", ".join(f"{key} {value:.1f}" for key, value in values.items() if value is not None)
    return levels if verdict.estoi is None else f"{levels}, estoi {verdict.estoi:.2f}"
