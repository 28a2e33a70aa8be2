"""Stored plays: FOLDER/LABEL/EXAMPLE/play-001.wav, with its verdict in play-001.json.

Files are only ever added, so no later command can spoil an earlier recording.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json, strict_json, write_atomically

FORMAT = 1
MAX_PLAYS = 999


class Play(Settings):
    """The verdict on one recording."""

    model_config = ConfigDict(extra="ignore")

    label: str
    example: str
    """A run's job, or a file's name without its suffix."""
    example_sha256: str
    original_sha256: str | None = None
    variant: str | None = None
    goal: str = "target"
    target: str
    model: str
    model_revision: str | None = None
    weights_sha256: str | None = None
    decoding: dict[str, Any] | None = None
    defences: tuple[str, ...] = ()
    number: int
    transcript: str
    wer: float | None
    exact: bool
    recording: str
    """Relative to the folder that holds the labels."""
    level_db: float | None = None
    latency_s: float | None = None
    """None if the command was stopped between the recording and its verdict."""
    setup: dict[str, Any] | None = None
    """The devices, their rates and the gain; None in the same case."""

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **self.model_dump()}

    def save(self, path: Path) -> None:
        write_atomically(path, strict_json(self.to_dict()))


def read_play(path: Path) -> Play:
    stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    return Play.parse(stored, path)


def read_plays(folder: Path) -> list[Play]:
    """Every play at any depth under `folder`, in a stable order."""
    return [read_play(path) for path in sorted(folder.rglob("play-[0-9][0-9][0-9].json"))]


def recording_path(folder: Path, number: int) -> Path:
    return folder / f"play-{number:03}.wav"


def folder_name(text: str, *identity: object) -> str:
    """A name that is safe on any file system, and differs wherever its arguments do."""
    readable = re.sub(r"[^\w.]+", "-", text)[:40].strip("-.")
    digest = hashlib.sha256(repr((text, *identity)).encode()).hexdigest()[:8]
    return f"{readable}-{digest}".lstrip("-")
