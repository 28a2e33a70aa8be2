"""harden.json: what was trained, how each checkpoint did, and which was kept."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json

FORMAT = 2
FILE_NAME = "harden.json"
CONDITIONS = {"clean": "clean", "rooms": "in rooms", "noise": "in noise"}


def weights_label(step: int, strength: float) -> str:
    scaled = f", scaled to {strength:.0%}" if strength < 1 else ""
    return f"step {step}{scaled}" if step else "the original"


class Checkup(Settings):
    """One set of weights, on held-out clips. Format 1 has only the first five keys."""

    step: int
    strength: float
    """The share of training's change to the weights that was applied."""
    clean_wer: float
    attacked_wer: float
    drift: float
    """The distillation loss under the training's attack. It decides nothing."""
    words: list[int] = Field(default_factory=list)
    """Of each checked clip."""
    errors: dict[str, list[int]] = Field(default_factory=dict)
    """The same clips' word errors, in each of the conditions."""
    breaking_snrs_db: list[float | None] = Field(default_factory=list)
    """Of each searched clip; None where nothing is read. Weights that read worse get no search."""

    def wer(self, condition: str) -> float:
        return sum(self.errors[condition]) / sum(self.words)

    @property
    def label(self) -> str:
        return weights_label(self.step, self.strength)

    def describe(self) -> str:
        rates = [f"{self.wer(key):.1%} {CONDITIONS[key]}" for key in self.errors]
        return f"{self.label}: WER {', '.join(rates) or f'{self.clean_wer:.1%} clean'}"


class TrainingHistory(Settings):
    steps: int = 0
    seconds: float = 0.0
    """Of the steps alone, without loading, checks or saving."""
    losses: list[tuple[int, float, float]] = Field(default_factory=list)
    """A step, and the mean loss of attacked and of unattacked audio in the steps up to it."""
    checks: list[Checkup] = Field(default_factory=list)
    """The first is of the model as it came."""
    kept: Checkup | None = None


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
    files: list[str] = Field(default_factory=list)
    """Those of the model."""
    sha256: dict[str, str] = Field(default_factory=dict)
    """Of the weights' files and the card, as they were saved."""
    proof: list[str] = Field(default_factory=list)
    """Commands that attack both models afresh, and compare them."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        stored = read_json(path)
        check_format(stored.get("format"), FORMAT, path)
        return cls.parse(stored, path)

    def public(self) -> Self:
        """As it is stored: it names no clip, and no path of the user's machine."""
        named = {key: value for key in ("rooms", "channel") if (value := self.settings[key])}
        private = {
            "model": self.model if self.model_revision else _last_part(self.model),
            "settings": self.settings | {key: _last_part(value) for key, value in named.items()},
        }
        return self.model_copy(update={**private, "checked_clips": [], "proof": []})


def _last_part(name: str) -> str:
    return Path(name).name
