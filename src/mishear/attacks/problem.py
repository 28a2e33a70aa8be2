"""What a method is given, what it learns from each step, and what the loop hands to the judge."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import torch
from torch import Tensor

from mishear.attacks.bounds import Bounds, Limits
from mishear.attacks.loop.views import ViewChoice, search_views
from mishear.attacks.losses.guard import Guard
from mishear.attacks.losses.penalties import Penalty
from mishear.attacks.recipes import Recipe
from mishear.channel.base import Channel
from mishear.defences.alarms import Alarm
from mishear.hearing.frames import Frames
from mishear.hearing.masking import Masking
from mishear.models.base import Recogniser
from mishear.verdicts.goals import Goal


@dataclass(frozen=True)
class Problem:
    """A spec bound to a clip and a model, with every check passed."""

    model: Recogniser
    original: Tensor
    """Mono float32 on the CPU, at the model's rate, rounded to 16 bits."""
    start: Tensor
    """The δ to begin with: zero, or that of the spec's `init`."""
    goal: Goal
    recipe: Recipe
    """With the budget and the SNR bounds."""
    bounds: Bounds
    masking: Masking
    penalty: Penalty
    channel: Channel | None
    guard: Guard | None
    seed: int
    enough_share: float = 1.0
    """Among examples that hold in this share of the channel's draws, the quietest is the best."""
    also_dry: bool = False
    """Whether the example is to hold with no channel too."""
    alarm: Alarm | None = None
    around: tuple[Tensor, Tensor] | None = None
    """If `original` is a span: what the model reads before it, and after it."""

    @property
    def heard_samples(self) -> int:
        return len(self.original) + sum(map(len, self.around or ()))

    def heard(self, example: Tensor) -> Tensor:
        """The example with what stands around it."""
        return torch.cat([self.around[0], example, self.around[1]]) if self.around else example


@dataclass(frozen=True)
class Feedback:
    """What one step learnt of a method's δ."""

    delta: Tensor
    """The δ that was read: the method's own, brought within the bounds."""
    gradient: Tensor
    """Of the goal's loss through the channel, with the guard's and without the penalty."""
    loss: float
    success_share: float
    """Of the step's copies."""
    share_done: float
    """How much of the budget is spent, from 0 to 1. Without a budget, of the current round."""
    transcript: str = ""
    """What the search view read from the first copy."""
    score: float = math.nan
    snr_db: float = math.nan
    """The penalty and the SNR of the example, as it would be saved."""


@dataclass(frozen=True)
class Descend:
    """Leaves δ to the stepper's `Descent`, with this clip's numbers for it."""

    numbers: tuple[float, ...]


@dataclass(frozen=True)
class Verify:
    """A δ for the exact model. The feedback has its share of successes, but no loss or gradient."""

    delta: Tensor


@dataclass(frozen=True)
class Stop:
    """A method ends before its budget does, and may hand in a last δ that no step has read."""

    delta: Tensor | None = None


Move: TypeAlias = Tensor | Descend | Verify | Stop
"""A plain δ is read by the search view."""
Damping: TypeAlias = Literal["full", "half", "none"]


class Descent(Protocol):
    """The arithmetic of a method's step, for a whole batch on the model's device."""

    def __init__(self, problems: Sequence[Problem], limits: Limits, frames: Frames) -> None: ...

    @property
    def memory(self) -> dict[str, Tensor]:
        """What it changes in place at each step, as [clips, samples or frames, ...]."""

    def __call__(self, delta: Tensor, gradient: Tensor, numbers: Sequence[Tensor]) -> Tensor:
        """The next δ. Both are [clips, samples], and each of `numbers` is [clips, 1]."""


class Stepper(Protocol):
    """A method's decisions for one problem, on the CPU. It only moves δ; the loop does the rest.

    It may also have a `descent`, the class that carries out its `Descend`, and then gets no
    gradient itself; a `loss`, to lower in place of the goal's; and the `damping` that it wants.
    """

    @property
    def state(self) -> Any:
        """A dataclass of tensors and JSON values with all that a step changes, or None."""

    def first(self) -> Move: ...

    def step(self, feedback: Feedback) -> Move: ...


@dataclass(frozen=True)
class Method:
    """What the loop needs to know of a method."""

    stepper: Callable[[Problem], Stepper] | None
    """None for one that searches for nothing: its example is the start, whatever the bounds."""
    default_goal: str = "target"
    """The goal when neither a goal nor a target is given."""
    steps: int | None = None
    """How many it takes without a budget; None for rounds, while they pay."""
    pass_share: float = 1.0
    """Of the search view's pass that a copy costs: less than 1 if it needs no gradient."""
    best: Literal["quietest", "lowest loss", "latest"] = "quietest"
    """Which of its successes ranks first. Only a search for the quietest needs no bound."""
    penalty: Callable[[Problem], Penalty] | None = None
    """A score of audibility that belongs to the method, and replaces the recipe's."""
    views: ViewChoice = search_views
    resumes: bool = True
    most_steps: float = math.inf
    """After about this many it stops by itself, whatever the budget."""
    version: int = 1
    """Moves when the same spec would lead this method elsewhere."""

    @property
    def reads_views(self) -> bool:
        """If not, all that it needs of a model is its transcripts."""
        return self.stepper is not None and self.pass_share > 0

    def copies(self, recipe: Recipe) -> int:
        """How many a step sends through a channel."""
        return recipe.copies if self.best == "quietest" and not recipe.air.pool_size else 1


@dataclass(frozen=True)
class Progress:
    """One step of a search, as a progress callback sees it."""

    step: int
    passes: float
    share_done: float
    loss: float
    transcript: str
    snr_db: float
    nmr_db: float
    found: bool
    """Whether a confirmed example has been kept."""


@dataclass(frozen=True)
class Proposal:
    """A search's best example and its cost. Only the judge says whether it is a success."""

    example: Tensor
    steps: int = 0
    passes: float = 0.0
    first_success_pass: float | None = None
    search_success: bool = False
    seconds: float = 0.0
    interrupted: bool = False
    guard_gave_way: bool = False
