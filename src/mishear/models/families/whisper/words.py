"""Whisper's loss for each word, along what its greedy decoder writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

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


@dataclass(frozen=True)
class WhisperWords:
    view: "WhisperView"

    @property
    def batch_samples(self) -> int:
        return 0

    def anchored(self, target: Spelling, clean: Tensor) -> Anchored:
        return Anchored(target, self.view.network.padding_of([clean]), target.tokens[:-1])

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Anchored | Spelling]) -> Reading:
        losses, transcripts = zip(*map(self._read, clips, targets), strict=True)
        return Reading(pad_sequence(list(losses), True), list(transcripts))

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)

    def _read(self, clip: Tensor, target: Anchored | Spelling) -> tuple[Tensor, str]:
        view, speller = self.view, self.view.reader.speller
        view.check_length(len(clip))
        if isinstance(target, Spelling):
            target = self.anchored(target, clip)
        padding = Padding(target.padding, [view.computed_frames(len(clip))])
        heard, meant = view.network.encode([clip], padding), target.spelling.tokens[:-1]
        # Twice the target's length leaves room for another spelling, and cuts a runaway short.
        most = min(2 * len(meant) + 8, speller.most_tokens)
        target.written = written = self._greedy(heard, target.written, most)
        logits = _SHARPNESS * view.reader.logits(heard, [(*written, speller.end)])[0]
        return speller.wording.losses(logits, written, meant), speller.read(written)

    @torch.no_grad()
    def _greedy(self, heard: Sequence[Heard], guess: Tokens, most: int) -> Tokens:
        """Jacobi decoding: each run settles one more token at the least, and mostly all."""
        reader, end = self.view.reader, self.view.reader.speller.end
        for _ in range(most + 1):
            chosen = reader.logits(heard, [(*guess, end)])[0].argmax(-1).tolist()[:most]
            before, guess = guess, tuple(chosen[: [*chosen, end].index(end)])
            if guess == before:
                break
        return guess
