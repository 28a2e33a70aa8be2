"""Several recognisers as one: a goal is reached when they all reach it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from mishear.errors import InputError
from mishear.models import traits
from mishear.models.base import Reading, Recogniser, SearchOptions, SearchView
from mishear.models.decoding.settings import decode_keys, with_decoding
from mishear.models.words import anchored, by_word
from mishear.storage.digests import content_digest
from mishear.text import normalise, words

SEPARATOR = " | "


@dataclass(frozen=True)
class Targets:
    each: tuple[Any, ...]
    word_counts: tuple[int, ...]
    """Of each member's own text; empty where all have the same."""


class Ensemble:
    """Its transcript is the members' common reading, or else their readings joined by " | "."""

    def __init__(self, members: Sequence[Recogniser]) -> None:
        if len({member.rate for member in members}) != 1:
            rates = ", ".join(f"{member.name} takes {member.rate} Hz" for member in members)
            raise InputError(f"models that are used together need one sample rate: {rates}")
        self.members = tuple(members)
        self.name = " + ".join(member.name for member in members)
        self.rate = members[0].rate
        revisions = [member.revision for member in members]
        self.revision = " + ".join(each or "-" for each in revisions) if any(revisions) else None
        languages = (getattr(member, "language", None) for member in members)
        self.language: str | None = next(filter(None, languages), None)
        limits = [member.max_samples for member in members if member.max_samples is not None]
        self.max_samples = min(limits, default=None)
        kinds = {traits.family(member) for member in members}
        self.family = kinds.pop() if len(kinds) == 1 else None
        keys = dict.fromkeys(key for member in members for key in decode_keys(member))
        self.decode_keys = (*keys, "members") if keys else ()

    @property
    def weights_sha256(self) -> str:
        return content_digest([traits.weights_sha256(member) for member in self.members])

    @property
    def damped(self) -> bool:
        return all(map(traits.has_damped_gradient, self.members))

    @property
    def decoding(self) -> dict[str, Any]:
        each = [traits.decoding(member) for member in self.members]
        return {"members": each} if any(each) else {}

    def with_decoding(self, settings: Mapping[str, Any]) -> "Ensemble":
        """Each member takes the settings that its decoder has, and its own from "members"."""
        each = settings.get("members", [{}] * len(self.members))
        listed = isinstance(each, list) and all(isinstance(own, Mapping) for own in each)
        if not listed or len(each) != len(self.members):
            raise InputError(
                f"the decoder's members must list {len(self.members)} sets of settings"
            )
        members = []
        for member, own in zip(self.members, each, strict=True):
            shared = {key: settings[key] for key in decode_keys(member) if key in settings}
            members.append(with_decoding(member, {**own, **shared}))
        return Ensemble(members)

    @property
    def transcribe_passes(self) -> float:
        return sum(member.transcribe_passes for member in self.members)

    def encode_target(self, text: str, samples: int) -> Targets:
        # An untargeted search starts from a transcript, in which the members may disagree.
        texts = [part.strip() for part in text.split(SEPARATOR.strip())]
        counts = tuple(len(words(each, text)) for each in texts)
        if len(texts) != len(self.members):
            texts, counts = [text] * len(self.members), ()
        pairs = zip(self.members, texts, strict=True)
        return Targets(tuple(member.encode_target(own, samples) for member, own in pairs), counts)

    def transcribe(self, clip: Tensor) -> str:
        return _joined(member.transcribe(clip) for member in self.members)

    def search_views(self, options: SearchOptions) -> list[SearchView]:
        """The members move on together; one that has run out of views stays on its last."""
        offers = [member.search_views(options) for member in self.members]
        return [
            EnsembleView([views[min(level, len(views) - 1)] for views in offers])
            for level in range(max(map(len, offers)))
        ]


@dataclass(frozen=True)
class EnsembleView:
    views: Sequence[SearchView]

    @property
    def batch_samples(self) -> int:
        return min(view.batch_samples for view in self.views) // len(self.views)

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Targets]) -> Reading:
        readings = [
            view(clips, [target.each[index] for target in targets])
            for index, view in enumerate(self.views)
        ]
        transcripts = zip(*(reading.transcripts for reading in readings), strict=True)
        losses = self._losses([reading.losses for reading in readings], targets)
        return Reading(losses, [_joined(each) for each in transcripts])

    def passes(self, samples: int) -> float:
        return sum(view.passes(samples) for view in self.views)

    def by_word(self) -> SearchView | None:
        views = [each for each in map(by_word, self.views) if each is not None]
        return _EnsembleWords(views) if len(views) == len(self.views) else None

    def _losses(self, losses: list[Tensor], targets: Sequence[Targets]) -> Tensor:
        return torch.stack(losses).sum(0)


class _EnsembleWords(EnsembleView):
    """The words of the joined transcript. One that all share is lost only when all lose it."""

    def anchored(self, target: Targets, clean: Tensor) -> Targets:
        pairs = zip(self.views, target.each, strict=True)
        return replace(target, each=tuple(anchored(view, own, clean) for view, own in pairs))

    def _losses(self, losses: list[Tensor], targets: Sequence[Targets]) -> Tensor:
        rows = []
        for target, *own in zip(targets, *losses, strict=True):
            if counts := target.word_counts:  # The separator is a word that is always right.
                pairs = zip(own, counts, strict=True)
                rows.append(torch.cat([pad(row, (0, n + 1 - len(row))) for row, n in pairs])[:-1])
            else:
                rows.append(reduce(_loss_of_either, pad_sequence(own, True)))
        return pad_sequence(rows, True)


def _loss_of_either(one: Tensor, other: Tensor) -> Tensor:
    """Precise both where a word is sure, and where it is hopeless."""
    wrong, both_wrong = -torch.expm1(-one), torch.expm1(-one) * torch.expm1(-other)
    hopeless = -torch.logaddexp(-one, wrong.clamp(min=0.5).log() - other)
    return hopeless.where(both_wrong > 0.5, -torch.log1p(-both_wrong.clamp(max=0.5)))


def _joined(transcripts: Iterable[str]) -> str:
    readings = list(transcripts)
    return readings[0] if len(set(readings)) == 1 else normalise(SEPARATOR.join(readings))
