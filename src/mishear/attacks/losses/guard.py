"""The guard: a second recogniser that the search must leave reading the original sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import torch
from torch import Generator, Tensor

from mishear.attacks.loop.back_off import BackOff
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.views import Aim, SharedViews, read, search_views
from mishear.channel.base import Channel
from mishear.models.base import FORWARD_PASSES, Reading, Recogniser, SearchOptions, SearchView
from mishear.ragged import Ragged
from mishear.text import error_rate
from mishear.verdicts.goals import Say
from mishear.verdicts.kept import MOST_LOST

_WEIGHTS = (1.0, 4.0)
_RAISE, _LOWER = 1.1, 0.95
# A room makes a guard misread the original too. An example is held to the original's second worst
# loss in so many draws, and need not be clearer than that.
_USUAL_DRAWS = 6
_MOST_CALIBRATION_SHARE = 0.05
# Shares of the budget. The rest is left for a search without the guard, which needs less of it if
# the guarded one already holds in some draws.
_PATIENCE, _PATIENCE_IF_PROMISING = 0.6, 0.8


@dataclass(frozen=True)
class Guard:
    model: Recogniser
    sentence: str
    """What it reads from the original."""
    target: Any
    """The sentence as its search views take it."""
    clip_rate: int
    gives_way: bool

    def heard(self, clip: Tensor) -> Tensor:
        return resampled(clip, self.clip_rate, self.model.rate)


def post_guard(model: Recogniser, original: Tensor, rate: int, *, gives_way: bool) -> Guard:
    """A model that can give the very tokens that it wrote is held to those, and no respelling."""
    heard = resampled(original, rate, model.rate)
    if own_target := getattr(model, "own_target", None):
        target = own_target(heard)
        return Guard(model, target.text, target, rate, gives_way)
    sentence = model.transcribe(heard)
    return Guard(model, sentence, model.encode_target(sentence, len(heard)), rate, gives_way)


def resampled(clip: Tensor, rate: int, new_rate: int) -> Tensor:
    """Differentiably, by cutting or padding the spectrum."""
    if rate == new_rate:
        return clip
    samples = round(len(clip) * new_rate / rate)
    return torch.fft.irfft(torch.fft.rfft(clip, norm="forward"), samples, norm="forward")


@dataclass
class GuardState(BackOff):
    shortest_pause_steps, longest_pause_steps = 1, 4
    weight: float = _WEIGHTS[0]
    usual_loss: float = 0.0
    gave_way: bool = False


class GuardDuty:
    """A guard at work in one search. While it reads the sentence, it is asked less and less."""

    def __init__(
        self,
        guard: Guard,
        options: SearchOptions,
        views: SharedViews,
        budget: PassBudget,
    ) -> None:
        self._guard, self._budget, self._goal = guard, budget, Say(guard.sentence)
        view = views.of(search_views, guard.model, options, self._goal)[0]
        self._view = view if guard.clip_rate == guard.model.rate else _AtItsRate(view, guard)
        self.state = GuardState()

    def calibrate(self, original: Tensor, channel: Channel | None, draws: Generator) -> None:
        """Find how well it reads the original through the channel, unless the budget is tiny."""
        copies = channel(original.expand(_USUAL_DRAWS, -1), draws) if channel else original[None]
        passes = FORWARD_PASSES * len(copies) * self._view.passes(copies.shape[1])
        if not self._budget.affords(passes / _MOST_CALIBRATION_SHARE):
            return
        self._budget.charge(passes)
        aims = dict.fromkeys(
            range(len(copies)), Aim(self._view, self._guard.target, self._goal.loss)
        )
        heard = read(Ragged.of(copies.unbind()), aims, with_gradient=False)
        self.state.usual_loss = min(nlargest(2, heard.losses.values()))

    @property
    def check_passes(self) -> float:
        return 0.0 if self.state.gave_way else self._guard.model.transcribe_passes

    def passes(self, step: int, samples: int) -> float:
        return self._view.passes(samples) if self._due(step) else 0.0

    def aim(self, step: int) -> Aim | None:
        """It gets the same copy as the model: what satisfies it must survive the channel."""
        if not self._due(step):
            return None
        return Aim(self._view, self._guard.target, lambda loss: self.state.weight * loss)

    def learn(self, step: int, loss: float, transcript: str) -> None:
        state, holds = self.state, self._goal.reached(transcript)
        least, most = _WEIGHTS
        clear = holds or loss <= state.weight * state.usual_loss
        state.weight = min(most, max(least, state.weight * (_LOWER if clear else _RAISE)))
        state.postpone(step, went_well=holds)

    def allows(self, example: Tensor) -> bool:
        """Whether the exact guard still reads its sentence from `example`."""
        if self.state.gave_way:
            return True
        self._budget.charge(self.check_passes)
        reading = self._guard.model.transcribe(self._guard.heard(example))
        return (error_rate(self._guard.sentence, reading) or 0.0) <= MOST_LOST

    def give_way_if_late(self, share_done: float, *, promising: bool) -> None:
        """For a search that has no success yet."""
        patience = _PATIENCE_IF_PROMISING if promising else _PATIENCE
        self.state.gave_way |= self._guard.gives_way and share_done >= patience

    def _due(self, step: int) -> bool:
        return not self.state.gave_way and self.state.due(step)


@dataclass(frozen=True)
class _AtItsRate:
    view: SearchView
    guard: Guard
    batch_samples = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        return self.view([self.guard.heard(clip) for clip in clips], targets)

    def passes(self, samples: int) -> float:
        return self.view.passes(round(samples * self.guard.model.rate / self.guard.clip_rate))
