"""What is asked of a training. The flags of `mishear harden` and its keywords both become this."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from mishear.inputs.settings import Settings
from mishear.text import Normaliser

DEFAULT_MINUTES = 30.0
MAY_CHANGE = {"minutes", "steps", "max_wer_rise", "check_every", "precision"}
"""The keys that may differ when a training is resumed."""

_Decibels = Annotated[float, Field(ge=0, le=100)]


class TrainingSettings(Settings):
    """docs/hardening.md explains each key."""

    minutes: float | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, ge=1)
    max_wer_rise: float = 0.03
    snr_db: Annotated[tuple[_Decibels, _Decibels], AfterValidator(lambda x: tuple(sorted(x)))] = (
        30.0,
        55.0,
    )
    attack_steps: int = Field(default=3, ge=1)
    damped: bool | None = None
    """None leaves it to the model's family."""
    channel: Any = None
    rooms: str | None = None
    lora: bool = False
    lora_rank: int = Field(default=16, ge=1, le=1024)
    learning_rate: float | None = Field(default=None, gt=0)
    batch: int | None = Field(default=None, ge=1, le=4096)
    check_every: int = Field(default=2000, ge=1)
    check_clips: int = Field(default=48, ge=1)
    search_clips: int = Field(default=6, ge=1)
    normaliser: Normaliser = "basic"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: int = 0

    def share_done(self, steps: int, seconds: float) -> float:
        """Of the budget. With both limits, the first to be reached ends the training."""
        by_steps = steps / self.steps if self.steps else 0.0
        if self.steps and not self.minutes:
            return by_steps
        return max(by_steps, seconds / 60 / (self.minutes or DEFAULT_MINUTES))
