"""Whisper's loss for each word, along what its greedy decoder writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mishear.models.base import Reading
from mishear.models.decoding.words import Tokens
from mishear.models.families.whisper.network import Heard, Memory, Padding
from mishear.models.families.whisper.spelling import Spelling

if TYPE_CHECKING:
    from mishear.models.families.whisper.views import WhisperView

# Greedy decoding asks only whether one rival wins, not whether thousands do together.
_SHARPNESS = 3.0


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
        self._follow_greedily(heard, aims)
        written = [aim.written for aim in aims]
        logits = view.reader.logits(heard, [(*each, speller.end) for each in written])
        losses = speller.wording.losses(_SHARPNESS * logits, written, [aim.meant for aim in aims])
        return Reading(losses, list(map(speller.read, written)))

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)

    @torch.no_grad()
    def _follow_greedily(self, heard: Sequence[Heard], aims: Sequence[Anchored]) -> None:
        """Jacobi decoding: each run settles one more token at the least, and mostly all."""
        reader, end = self.view.reader, self.view.reader.speller.end
        # Twice the target's length leaves room for another spelling, and cuts a runaway short.
        limits = [min(2 * len(aim.meant) + 8, reader.speller.most_tokens) for aim in aims]
        for _ in range(max(limits) + 1):
            guesses = [aim.written for aim in aims]
            winners = reader.logits(heard, [(*each, end) for each in guesses]).argmax(-1).tolist()
            for aim, row, most in zip(aims, winners, limits, strict=True):
                chosen = row[: min(len(aim.written) + 1, most)]
                aim.written = tuple(chosen[: [*chosen, end].index(end)])
            if guesses == [aim.written for aim in aims]:
                break


def _joined(paddings: Sequence[Sequence[Memory]]) -> Sequence[Memory]:
    if len(paddings) == 1:
        return paddings[0]
    layers = (zip(*each, strict=True) for each in zip(*paddings, strict=True))
    return [(torch.cat(keys), torch.cat(values)) for keys, values in layers]
