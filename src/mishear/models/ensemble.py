"""Several recognisers as one: a goal is reached when they all reach it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models import traits
from mishear.models.base import Reading, Recogniser, SearchOptions, SearchView
from mishear.models.decoding.settings import decode_keys, with_decoding
from mishear.storage.digests import content_digest
from mishear.text import normalise

SEPARATOR = " | "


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

    def encode_target(self, text: str, samples: int) -> tuple[Any, ...]:
        # An untargeted search starts from a transcript, in which the members may disagree.
        texts = [part.strip() for part in text.split(SEPARATOR.strip())]
        if len(texts) != len(self.members):
            texts = [text] * len(self.members)
        pairs = zip(self.members, texts, strict=True)
        return tuple(member.encode_target(own, samples) for member, own in pairs)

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

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        readings = [
            view(clips, [target[index] for target in targets])
            for index, view in enumerate(self.views)
        ]
        transcripts = zip(*(reading.transcripts for reading in readings), strict=True)
        losses = torch.stack([reading.losses for reading in readings]).sum(0)
        return Reading(losses, [_joined(each) for each in transcripts])

    def passes(self, samples: int) -> float:
        return sum(view.passes(samples) for view in self.views)


def _joined(transcripts: Iterable[str]) -> str:
    readings = list(transcripts)
    return readings[0] if len(set(readings)) == 1 else normalise(SEPARATOR.join(readings))
