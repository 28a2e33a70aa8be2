"""The folder of a reproduction, and what its run stores beside the plan.

run/           the one run of all the tables, as `mishear run` writes it
report.html    the claims, the tables and the examples
results.md     the claims and the tables, fit to publish; results.tex has them in LaTeX
tables/        each table by itself
"""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from mishear.errors import InputError
from mishear.experiments.claim import earlier_run
from mishear.experiments.store import Run
from mishear.inputs.settings import Settings
from mishear.reproducing.paper import BETWEEN, FAR, NEAR
from mishear.storage.files import check_format

FORMAT = 1
KEY = "reproduction"
RUN = "run"
MARKDOWN, LATEX = "results.md", "results.tex"
_OUR_NAMES = (f"{RUN}/run.json", "report.html", MARKDOWN, LATEX, "tables", "run.json", "audit.json")


class Office(Settings):
    """The room of the test, where no recording was made in a real one."""

    name: str
    measured: bool
    t60_s: float | None
    positions: tuple[str, ...]
    """The names of their conditions, nearest first."""


class Notes(Settings):
    format: int = FORMAT
    tables: tuple[int, ...] = ()
    claims: tuple[str, ...] = ()
    """With `tables`, all that any command has asked of this folder."""
    clips: dict[str, int] = Field(default_factory=dict)
    """The most that were asked for each of them, by its number or name."""
    office: Office
    about: str = ""

    def clips_of(self, part: int | str, drawn: int) -> int:
        """A table or claim has no more than the last command drew."""
        return min(self.clips.get(str(part), drawn), drawn)


def at_place(place: str, positions: Sequence[str]) -> Sequence[str]:
    """The conditions that a case's place stands for, given the positions from near to far."""
    return {NEAR: positions[:1], BETWEEN: positions[1:-1], FAR: positions[1:][-1:]}.get(
        place, [place]
    )


def notes_of(run: Run) -> Notes | None:
    if not isinstance(stored := run.plan.get(KEY), dict):
        return None
    check_format(stored.get("format"), FORMAT, run.folder)
    return Notes.parse(stored, run.folder)


def earlier_notes(folder: Path) -> Notes | None:
    run = earlier_run(folder / RUN)
    return notes_of(run) if run else None


def check_folder(folder: Path) -> None:
    """Refuse a folder in which anything but a reproduction's own files would be replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write into {folder}: it is a file")
    index_is_lost = (folder / RUN / "jobs").is_dir() and not earlier_run(folder / RUN)
    taken = [name for name in _OUR_NAMES if (folder / name).exists()]
    if taken and not (index_is_lost or earlier_notes(folder)):
        raise InputError(f"{folder} is no reproduction, and holds {taken[0]}: choose another")
