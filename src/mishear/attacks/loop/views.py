"""The search views of a model, and reading a batch of copies with them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch import Tensor

from mishear.attacks.losses.word_errors import word_by_word
from mishear.models.base import (
    NumericalFailure,
    Recogniser,
    SearchOptions,
    SearchView,
    search_dtype,
)
from mishear.ragged import Ragged, sent
from mishear.verdicts.goals import Goal

ViewChoice: TypeAlias = Callable[[Recogniser, SearchOptions, Goal], Sequence[SearchView]]
_REFUTATIONS_TO_LEAVE_A_VIEW, _REFUTATIONS_TO_STOP_ROUNDING = 3, 6


@dataclass(frozen=True)
class Aim:
    """What a view is to read a copy for."""

    view: SearchView
    target: Any
    loss: Callable[[Tensor], Tensor]
    """The goal's, from the model's."""


@dataclass(frozen=True)
class Heard:
    losses: dict[int, float]
    transcripts: dict[int, str]
    """Both by the row of the copy."""
    gradient: Tensor
    """Of each copy's loss, with respect to that copy; zero where none was taken."""


def search_views(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    return [word_by_word(v) if _by_words(goal) else v for v in model.search_views(options)]


def truest_view(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    """For a short search, the most faithful view is worth its cost."""
    return search_views(model, options, goal)[-1:]


def _by_words(goal: Goal) -> bool:
    return getattr(goal, "by_words", goal.name == "untargeted")


@dataclass(frozen=True)
class ViewOrder:
    """The views that one search goes through, as the exact model refutes each."""

    own: Sequence[SearchView]
    unrounded: Callable[[], SearchView] | None
    """The last of them in float32, where they round unasked. It may cost a copy of the weights."""

    def __getitem__(self, at: int) -> SearchView:
        if at < len(self.own):
            return self.own[at]
        return self.unrounded() if self.unrounded else self.own[-1]  # Resumed on other hardware.

    def misleads(self, at: int, refuted: int, *, ever_reached: bool) -> bool:
        """Whether the view at `at` has been refuted too often in a row, and a truer one is left."""
        if at < len(self.own) - 1:
            return refuted >= _REFUTATIONS_TO_LEAVE_A_VIEW
        # A search whose successes exist only in its rounding makes δ ever quieter, and finds none.
        may_be_rounding = self.unrounded is not None and at < len(self.own) and not ever_reached
        return may_be_rounding and refuted >= _REFUTATIONS_TO_STOP_ROUNDING


class SharedViews:
    """Searches share a batch only if they hold the very same view."""

    def __init__(self) -> None:
        self._made: dict[object, tuple[Recogniser, Sequence[SearchView]]] = {}

    def of(
        self, choice: ViewChoice, model: Recogniser, options: SearchOptions, goal: Goal
    ) -> Sequence[SearchView]:
        key = (choice, id(model), options, _by_words(goal))
        if key not in self._made:  # Holding the model keeps its id unique.
            self._made[key] = model, choice(model, options, goal)
        return self._made[key][1]

    def in_order(
        self, choice: ViewChoice, model: Recogniser, options: SearchOptions, goal: Goal
    ) -> ViewOrder:
        def unrounded() -> SearchView:
            return self.of(choice, model, replace(options, precision="float32"), goal)[-1]

        own = self.of(choice, model, options, goal)
        rounds = search_dtype(options.precision, device_of(own[-1])) != torch.float32
        return ViewOrder(own, unrounded if rounds and options.precision == "auto" else None)


def device_of(view: SearchView) -> torch.device:
    """A view that names a device takes its clips there."""
    return getattr(view, "device", None) or torch.device("cpu")


def read(copies: Ragged, aims: Mapping[int, Aim], *, with_gradient: bool = True) -> Heard:
    """Read the rows that `aims` has, in as few passes as fit the device. All views share one."""
    there = Ragged(copies.values.detach(), copies.lengths).to(
        device_of(next(iter(aims.values())).view)
    )
    gradient = Ragged(torch.zeros_like(there.values), there.lengths)
    clips, gradients = there.rows(), gradient.rows()
    losses, transcripts = {}, {}
    waiting = list(_batches(aims, there.lengths))
    while waiting:
        rows = waiting.pop()
        try:
            found = _one_pass([clips[i] for i in rows], [aims[i] for i in rows], with_gradient)
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise
            waiting += [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
            continue
        for row, (loss, transcript, its_gradient) in zip(rows, found, strict=True):
            losses[row], transcripts[row] = loss, transcript
            if its_gradient is not None:
                gradients[row].copy_(its_gradient)
    return Heard(losses, transcripts, sent(gradient.values, copies.values.device))


def checked_finite(model_name: str, *values: float) -> None:
    if any(map(math.isnan, values)):
        raise NumericalFailure(
            f"{model_name} gave a loss or a gradient that is not a number, which says nothing of "
            'its robustness: run mishear models check, or try a recipe with precision = "float32"'
        )


def _batches(aims: Mapping[int, Aim], lengths: Sequence[int]) -> Iterator[list[int]]:
    """Rows of one view and of like length together."""
    by_view = defaultdict(list)
    for row in sorted(aims, key=lambda row: -lengths[row]):
        by_view[id(aims[row].view)].append(row)
    for rest in by_view.values():
        batch_samples = aims[rest[0]].view.batch_samples
        while rest:
            size = max(1, batch_samples // lengths[rest[0]])
            yield rest[:size]
            rest = rest[size:]


def _one_pass(
    clips: Sequence[Tensor], aims: Sequence[Aim], with_gradient: bool
) -> list[tuple[float, str, Tensor | None]]:
    """Its graph is freed before the next one, which bounds the memory."""
    gradients: Sequence[Tensor | None] = [None] * len(clips)
    with torch.set_grad_enabled(with_gradient):
        clips = [clip.detach().requires_grad_(with_gradient) for clip in clips]
        reading = aims[0].view(clips, [aim.target for aim in aims])
        losses = _goal_losses([aim.loss for aim in aims], reading.losses)
        if with_gradient:
            gradients = torch.autograd.grad(losses, clips, torch.ones_like(losses))
    return list(zip(losses.tolist(), reading.transcripts, gradients, strict=True))


def _goal_losses(each: Sequence[Callable[[Tensor], Tensor]], model_losses: Tensor) -> Tensor:
    if len(each) == 1:
        return each[0](model_losses)
    if together := getattr(each[0], "together", None):  # A batch has one kind of stepper.
        return together(each, model_losses)
    return torch.cat([loss(its) for loss, its in zip(each, model_losses.split(1), strict=True)])
