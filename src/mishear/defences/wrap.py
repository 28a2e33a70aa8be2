"""A recogniser with defences in front of it is a recogniser too."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from mishear.channel.base import Channel, Step
from mishear.defences.catalogue import defence_name, make_defence
from mishear.defences.voting import vote
from mishear.models import traits
from mishear.models.base import Reading, Recogniser, SearchOptions, SearchView
from mishear.models.words import anchored, by_word
from mishear.seeds import stream
from mishear.text import normalise

SEARCH_DRAWS = 3
"""How many draws of a random defence a search averages its loss over."""
_alive: WeakValueDictionary[tuple[object, ...], "Defended"] = WeakValueDictionary()


def defend(model: Any, defences: Sequence[str | Step], seed: int = 0) -> Recogniser:
    """`model` behind `defences`, which are applied in the order given.

    A model that only transcribes can be read behind them, but not searched.
    """
    if not defences:
        return model
    # Searches share the model's batches only if they hold the same object.
    listed = tuple(_listed(defences))
    key = (id(model), seed, *(each if isinstance(each, str) else id(each) for each in listed))
    return _alive.get(key) or _alive.setdefault(key, _defended(model, listed, seed))


def _defended(model: Any, defences: Sequence[str | Step], seed: int) -> "Defended":
    made = [make_defence(defence, model.rate) for defence in defences]
    return Defended(
        model,
        _Front(Channel(tuple(defence.step for defence in made)), seed),
        votes=max(defence.votes for defence in made),
        draws=SEARCH_DRAWS if any(defence.random for defence in made) else 1,
    )


def through_defences(clip: Tensor, rate: int, defences: Sequence[str | Step], seed: int) -> Tensor:
    """What a model of `rate` is given behind them; where they vote, the first draw."""
    return _defended(SimpleNamespace(rate=rate), _listed(defences), seed).heard(clip)[0]


def defence_names(defences: Sequence[str | Step]) -> list[str]:
    """The names that results store. `defend` takes them back."""
    return [defence_name(defence) for defence in _listed(defences)]


def _listed(defences: Sequence[str | Step]) -> Sequence[str | Step]:
    return [defences] if isinstance(defences, str) else defences


@dataclass(frozen=True)
class _Front:
    channel: Channel
    seed: int

    def __call__(self, clip: Tensor, copies: int, purpose: str) -> Tensor:
        # Seeded by the audio: a reading can be repeated, yet no search can fit itself to one draw.
        digest = hashlib.sha256(clip.detach().numpy().tobytes()).hexdigest()
        return self.channel(clip.expand(copies, -1), stream(self.seed, purpose, digest))


@dataclass(frozen=True)
class Defended:
    model: Recogniser
    front: _Front
    votes: int
    draws: int

    @property
    def name(self) -> str:
        return traits.name(self.model)

    @property
    def revision(self) -> str | None:
        return traits.revision(self.model)

    @property
    def rate(self) -> int:
        return self.model.rate

    @property
    def max_samples(self) -> int | None:
        return traits.max_samples(self.model)

    @property
    def language(self) -> str | None:
        return getattr(self.model, "language", None)

    @property
    def weights_sha256(self) -> str:
        return traits.weights_sha256(self.model)

    @property
    def decoding(self) -> dict[str, Any]:
        return traits.decoding(self.model)

    @property
    def family(self) -> str | None:
        return traits.family(self.model)

    @property
    def damped(self) -> bool:
        return traits.has_damped_gradient(self.model)

    @property
    def transcribe_passes(self) -> float:
        return self.votes * self.model.transcribe_passes

    def encode_target(self, text: str, samples: int) -> Any:
        return self.model.encode_target(text, samples)

    def heard(self, clip: Tensor) -> Tensor:
        """The copies that the model reads, and votes on."""
        with torch.no_grad():
            return self.front(clip, self.votes, "transcribe")

    def transcribe(self, clip: Tensor) -> str:
        return vote([normalise(self.model.transcribe(copy)) for copy in self.heard(clip)])

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        views = self.model.search_views(options)
        return [DefendedView(view, self.front, self.draws) for view in views]


@dataclass(frozen=True)
class DefendedView:
    view: SearchView
    front: _Front
    draws: int

    @property
    def batch_samples(self) -> int:
        return self.view.batch_samples // self.draws

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        copies = [copy for clip in clips for copy in self.front(clip, self.draws, "search")]
        reading = self.view(copies, [target for target in targets for _ in range(self.draws)])
        starts = range(0, len(copies), self.draws)
        return Reading(
            reading.losses.unflatten(0, (len(clips), self.draws)).mean(1),
            [vote(reading.transcripts[start : start + self.draws]) for start in starts],
        )

    def passes(self, samples: int) -> float:
        return self.draws * self.view.passes(samples)

    def by_word(self) -> SearchView | None:
        inner = by_word(self.view)
        return inner and replace(self, view=inner)

    def anchored(self, target: Any, clean: Tensor) -> Any:
        if not hasattr(self.view, "anchored"):
            return target
        with torch.no_grad():
            return anchored(self.view, target, self.front(clean, 1, "search")[0])
