"""Telling the user what was read, and what the judge found."""

from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import note

if TYPE_CHECKING:
    from mishear.inputs.audio import Audio
    from mishear.results import Result, Verdict


def note_conversion(path: Path, audio: "Audio", rate: int) -> None:
    changes = []
    if audio.source_channels > 1:
        changes.append(f"mixed {audio.source_channels} channels to mono")
    if audio.rate != rate:
        changes.append(f"resampled from {audio.rate} Hz to {rate} Hz")
    if changes:
        note(f"{path}: {' and '.join(changes)}")


def print_verdict(verdict: "Verdict") -> None:
    if verdict.original_transcript is not None:
        print_line("original", f'"{verdict.original_transcript}"')
    print_line("goal", f'"{verdict.target}"' if verdict.target else verdict.goal)
    print_line("now reads", f'"{verdict.transcript}"')
    if verdict.room_exact is not None and verdict.room_trials is not None:
        reached = round(verdict.room_exact * verdict.room_trials)
        errors = "" if verdict.room_wer is None else f", WER {verdict.room_wer:.2f}"
        print_line("in rooms", f"reached in {reached} of {verdict.room_trials}{errors}")
    if verdict.input_sha256 is not None:
        print_line("audibility", _audibility(verdict))
    print_line("verdict", "success" if verdict.success else "NOT reached")


def print_result(result: "Result", path: Path) -> None:
    print_verdict(result)
    first = result.first_success_pass
    found = "" if first is None else f"; first success at pass {first:.0f}"
    print_line("cost", f"{result.passes:.0f} passes in {result.seconds:.0f} s{found}")
    print_line("saved", f"{path} and {path.with_suffix('.json')}")


def print_line(label: str, text: str) -> None:
    print(f"{label:<12}{text}")


def _audibility(verdict: "Verdict") -> str:
    if verdict.snr_db is None:
        return "the same as the original"
    keys = ("snr_db", "snr_peak_db", "snr_segmental_db", "mask_excess_db", "nmr_db")
    values = {key: getattr(verdict, key) for key in keys}
    return ", ".join(f"{key} {value:.1f}" for key, value in values.items() if value is not None)
