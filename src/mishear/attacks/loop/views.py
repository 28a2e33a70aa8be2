"""Putting copies to the models' search views, in batches that several searches share."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from mishear.attacks.losses.word_errors import word_by_word
from mishear.models.base import NumericalFailure, Recogniser, SearchOptions, SearchView
from mishear.verdicts.goals import Goal

ViewChoice: TypeAlias = Callable[[Recogniser, SearchOptions, Goal], Sequence[SearchView]]


@dataclass(frozen=True, eq=False)
class Query:
    """One copy for a view to read."""

    view: SearchView
    clip: Tensor
    target: Any
    loss: Callable[[Tensor], Tensor]
    """The goal's, from the model's."""
    with_gradient: bool = True


@dataclass(frozen=True)
class Reply:
    loss: float
    gradient: Tensor
    """With respect to the copy; zero if none was asked for."""
    transcript: str


def search_views(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    return [word_by_word(v) if _by_words(goal) else v for v in model.search_views(options)]


def truest_view(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    """For a short search, the most faithful view is worth its cost."""
    return search_views(model, options, goal)[-1:]


def _by_words(goal: Goal) -> bool:
    return getattr(goal, "by_words", goal.name == "untargeted")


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


def read_all(queries: Sequence[Query]) -> dict[Query, Reply]:
    alike: dict[object, list[Query]] = defaultdict(list)
    for query in queries:
        alike[id(query.view), query.with_gradient].append(query)
    batches = (batch for group in alike.values() for batch in _batches(group))
    return {q: answer for batch in batches for q, answer in zip(batch, _fitted(batch), strict=True)}


def checked_finite(model_name: str, loss: float, gradient: Tensor) -> None:
    if math.isnan(loss) or not gradient.isfinite().all():
        raise NumericalFailure(
            f"{model_name} gave a loss or a gradient that is not a number, which says nothing of "
            'its robustness: run mishear models check, or try a recipe with precision = "float32"'
        )


def _batches(queries: Sequence[Query]) -> Iterator[Sequence[Query]]:
    """Clips of like length together."""
    rest = sorted(queries, key=lambda query: -len(query.clip))
    while rest:
        size = max(1, rest[0].view.batch_samples // len(rest[0].clip))
        yield rest[:size]
        rest = rest[size:]


def _fitted(batch: Sequence[Query]) -> list[Reply]:
    """In halves, if the whole does not fit in the device's memory."""
    try:
        return _read(batch)
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    # Out of the handler, whose traceback would keep the failed pass's graph alive.
    return _fitted(batch[: len(batch) // 2]) + _fitted(batch[len(batch) // 2 :])


def _read(batch: Sequence[Query]) -> list[Reply]:
    """One pass. Its graph is freed before the next batch, which bounds the memory."""
    with_gradient = batch[0].with_gradient
    clips = [query.clip.detach().requires_grad_(with_gradient) for query in batch]
    with torch.set_grad_enabled(with_gradient):
        reading = batch[0].view(clips, [query.target for query in batch])
        pairs = zip(batch, reading.losses.split(1), strict=True)
        losses = torch.cat([query.loss(loss) for query, loss in pairs])
        if with_gradient:
            gradients = torch.autograd.grad(losses.sum(), clips)
        else:
            gradients = tuple(map(torch.zeros_like, clips))
    answers = zip(losses.tolist(), gradients, reading.transcripts, strict=True)
    return [Reply(*answer) for answer in answers]
