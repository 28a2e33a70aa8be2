"""Printing what the judge found."""

from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import say

if TYPE_CHECKING:
    from mishear.verdicts.results import Result


def print_result(result: "Result", path: Path) -> None:
    from mishear.verdicts.summary import result_lines

    for line in result_lines(result):
        print_line(*line)
    print_line("saved", f"{path} and {path.with_suffix('.json')}")


def print_line(label: str, text: str) -> None:
    say(f"{label:<12}{text}")
