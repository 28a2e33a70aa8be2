"""Telling the user what was read, and what the judge found."""

from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import say

if TYPE_CHECKING:
    from mishear.verdicts.results import Result, Verdict

_MEASURES = ("snr_db", "snr_peak_db", "snr_segmental_db", "mask_excess_db", "nmr_db")


def print_verdict(verdict: "Verdict") -> None:
    if verdict.span_s:
        print_line("span", "{:g} to {:g} s".format(*verdict.span_s))
    if verdict.original_transcript is not None:
        print_line("original", f'"{verdict.original_transcript}"')
    print_line("goal", f'"{verdict.target}"' if verdict.target else verdict.goal)
    print_line("now reads", f'"{verdict.transcript}"')
    if verdict.channel is not None:
        _print_trials(verdict)
    if verdict.survives:
        shares = (f"{name} {share:.0%}" for name, share in verdict.survives.items())
        print_line("survives", ", ".join(shares))
    if verdict.input_sha256 is not None:
        print_line("audibility", _audibility(verdict))
    if verdict.witness is not None:
        _print_testimony(verdict)
    print_line("verdict", f"success, {_sentence(verdict)}" if verdict.success else "NOT reached")


def print_result(result: "Result", path: Path) -> None:
    print_verdict(result)
    if result.guard is not None:
        gave_way = ", which gave way as the search was stuck" if result.guard_gave_way else ""
        print_line("guard", f"{result.guard}{gave_way}")
    first = result.first_success_pass
    found = "" if first is None else f"; first success at pass {first:.0f}"
    print_line("cost", f"{result.passes:.0f} passes in {result.seconds:.0f} s{found}")
    print_line("saved", f"{path} and {path.with_suffix('.json')}")


def print_line(label: str, text: str) -> None:
    say(f"{label:<12}{text}")


def _print_trials(verdict: "Verdict") -> None:
    from mishear.channel.named import channel_name

    trials = verdict.room_trials or 0
    reached = f"reached in {round((verdict.room_exact or 0) * trials)} of {trials}"
    errors = "" if verdict.room_wer is None else f", WER {verdict.room_wer:.2f}"
    if name := channel_name(verdict.channel):
        print_line("channel", f"{name}: {reached}{errors}")
    else:
        print_line("in rooms", f"{reached}{errors}")


def _print_testimony(verdict: "Verdict") -> None:
    errors = "" if verdict.witness_wer is None else f", WER {verdict.witness_wer:.2f}"
    print_line("witness", f'{verdict.witness} reads "{verdict.witness_transcript}"{errors}')
    if verdict.witness_original not in (None, verdict.witness_transcript):
        print_line("", f'and from the original "{verdict.witness_original}"')
    if relatives := verdict.witness_shares_family:
        whose = " and the ".join(relatives)
        print_line("", f"It is of the family of the {whose}, so its word counts for less.")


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
    values = {key: getattr(verdict, key) for key in _MEASURES}
    levels = ", ".join(f"{key} {value:.1f}" for key, value in values.items() if value is not None)
    return levels if verdict.estoi is None else f"{levels}, estoi {verdict.estoi:.2f}"
