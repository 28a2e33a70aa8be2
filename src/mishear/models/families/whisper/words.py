"""Whisper's loss for each word, along what its greedy decoder writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mishear.models.base import Reading
from mishear.models.decoding.jacobi import SHARPNESS, greedy, token_limit
from mishear.models.decoding.words import Tokens
from mishear.models.families.whisper.network import Memory, Padding
from mishear.models.families.whisper.spelling import Spelling

if TYPE_CHECKING:
    from mishear.models.families.whisper.views import WhisperView


@dataclass
class Anchored:
    """A target with the padding of its clean clip, which a small change hardly alters."""

    spelling: Spelling
    padding: Sequence[Memory]
    written: Tokens
    """At the last step. As a first guess it saves runs of the decoder, and decides nothing."""

    @property
    def meant(self) -> Tokens:
        return self.spelling.tokens[:-1]


@dataclass(frozen=True)
class WhisperWords:
    view: "WhisperView"

    @property
    def batch_samples(self) -> int:
        return self.view.batch_samples // 2  # Each clip brings a padding of its own.

    @property
    def device(self) -> torch.device:
        return self.view.device

    def anchored(self, target: Spelling, clean: Tensor) -> Anchored:
        return Anchored(target, self.view.network.padding_of([clean]), target.tokens[:-1])

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Anchored | Spelling]) -> Reading:
        view, speller = self.view, self.view.reader.speller
        view.check_length(max(map(len, clips)))
        pairs = zip(clips, targets, strict=True)
        aims = [self.anchored(t, clip) if isinstance(t, Spelling) else t for clip, t in pairs]
        starts = [view.computed_frames(len(clip)) for clip in clips]
        heard = view.network.encode(clips, Padding(_joined([aim.padding for aim in aims]), starts))

        def force(guesses: Sequence[Tokens]) -> Tensor:
            return view.reader.logits(heard, [(*each, speller.end) for each in guesses])

        limits = [token_limit(len(aim.meant), speller.most_tokens) for aim in aims]
        with torch.no_grad():
            _, written = greedy(force, [aim.written for aim in aims], limits, [speller.end])
        for aim, tokens in zip(aims, written, strict=True):
            aim.written = tokens
        meant = [aim.meant for aim in aims]
        losses = speller.wording.losses(SHARPNESS * force(written), written, meant)
        return Reading(losses, list(map(speller.read, written)))

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)


def _joined(paddings: Sequence[Sequence[Memory]]) -> Sequence[Memory]:
    if len(paddings) == 1:
        return paddings[0]
    layers = (zip(*each, strict=True) for each in zip(*paddings, strict=True))
    return [(torch.cat(keys), torch.cat(values)) for keys, values in layers]
