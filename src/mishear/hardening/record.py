"""harden.json: what was trained, how each checkpoint did, and which was kept."""

from pathlib import Path
from typing import Any, Literal, Self

from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json

FORMAT = 1
FILE_NAME = "harden.json"


class Checkup(Settings):
    """One set of weights, on held-out clips. It chooses a checkpoint, and proves nothing."""

    step: int
    strength: float
    """The share of training's change to the weights that was applied."""
    clean_wer: float
    attacked_wer: float
    drift: float
    """The distillation loss of attacked clips. Lower is more robust."""

    def describe(self) -> str:
        scaled = f", scaled to {self.strength:.0%}" if self.strength < 1 else ""
        return (
            f"step {self.step}{scaled}: clean WER {self.clean_wer:.1%}; under the training's "
            f"attack, WER {self.attacked_wer:.1%} and distillation loss {self.drift:.3g}"
        )


class TrainingHistory(Settings):
    steps: int = 0
    seconds: float = 0.0
    """Of the steps alone, without loading, checks or saving."""
    losses: list[tuple[int, float, float]] = []  # noqa: RUF012 (pydantic copies it)
    """A step, and the mean loss of attacked and of clean audio in the steps up to it."""
    checks: list[Checkup] = []  # noqa: RUF012
    """The first is of the model as it came."""
    kept: Checkup | None = None

    def allows(self, check: Checkup, max_wer_rise: float) -> bool:
        return check.clean_wer - self.checks[0].clean_wer <= max_wer_rise + 1e-9


class Hardened(TrainingHistory):
    """What a training did. docs/hardening.md lists the keys."""

    format: int = FORMAT
    status: Literal["unfinished", "hardened", "none_kept"] = "unfinished"
    identity: str
    model: str
    model_revision: str | None
    language: str | None
    settings: dict[str, Any]
    training_clips: int
    held_out_clips: int
    held_out_by: Literal["speakers", "clips"]
    checked_clips: list[str]
    without_reference: int
    """How many of those are held to the original model's own reading."""
    processes: int
    files: list[str] = []  # noqa: RUF012
    """Those of the model."""
    proof: list[str] = []  # noqa: RUF012
    """Commands that attack both models afresh, and compare them."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        stored = read_json(path)
        check_format(stored.get("format"), FORMAT, path)
        return cls.parse(stored, path)
