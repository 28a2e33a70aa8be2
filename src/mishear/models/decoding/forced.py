"""Search views of a decoder that is fed whole sentences, a batch at a time.

A run of the decoder costs little more for a sentence than for a token, so nothing here decodes
token by token.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from mishear.models.base import Reading, SearchView
from mishear.models.decoding.jacobi import SHARPNESS, Force, greedy, token_limit
from mishear.models.decoding.phrasing import Phrasing
from mishear.models.decoding.teacher_forcing import forced_transcript
from mishear.models.decoding.words import Tokens, Wording
from mishear.ragged import sent

_MOST_ROUNDS = 16
_IGNORED = -100


@dataclass(frozen=True)
class ForcedView:
    """The target's loss, in the spelling that the model prefers."""

    hear: Callable[[Sequence[Tensor]], Force]
    phrasing: Phrasing
    wording: Wording
    most_tokens: Callable[[int], int]
    """For a clip of so many samples, the end token included."""
    batch_samples: int
    device: torch.device

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Tokens]) -> Reading:
        force, spellings = self.hear(clips), list(targets)
        limits = [self.most_tokens(len(clip)) for clip in clips]
        rounds = []
        for _ in range(_MOST_ROUNDS):
            losses, chosen = _losses_and_winners(force, spellings)
            rounds.append(list(zip(losses, chosen, spellings, strict=True)))
            followed = list(map(self.phrasing.follow, spellings, chosen, limits))
            if followed == spellings:
                break
            spellings = followed
        # A spelling that greedy decoding writes comes first; failing that, the likeliest.
        best = [
            min(tries, key=lambda each: (each[1] != each[2], each[0].item()))
            for tries in zip(*rounds, strict=True)
        ]
        transcripts = [self._transcript(chosen, spelling) for _, chosen, spelling in best]
        return Reading(torch.stack([loss for loss, *_ in best]), transcripts)

    def passes(self, samples: int) -> float:
        return 1.0

    def by_word(self) -> SearchView:
        return ForcedWords(self, self.batch_samples, self.device)

    def _transcript(self, chosen: Tokens, spelling: Tokens) -> str:
        one_end = [spelling[-1] if each in self.phrasing.ends else each for each in chosen]
        return forced_transcript(one_end, spelling, self.phrasing.vocabulary.read)


def _losses_and_winners(force: Force, targets: Sequence[Tokens]) -> tuple[Tensor, list[Tokens]]:
    logits = force([each[:-1] for each in targets])
    wanted = sent(pad_sequence(list(map(torch.tensor, targets)), True, _IGNORED), logits.device)
    losses = cross_entropy(logits.flatten(0, 1), wanted.flatten(), reduction="none")
    winners = zip(logits.argmax(-1).tolist(), targets, strict=True)
    return losses.view_as(wanted).sum(1).cpu(), [tuple(row[: len(each)]) for row, each in winners]


@dataclass
class Guessed:
    target: Tokens
    written: Tokens
    """At the last step. Starting from it saves runs of the decoder, and decides nothing."""


@dataclass(frozen=True)
class ForcedWords:
    """A loss for each word, along what greedy decoding writes."""

    view: ForcedView
    batch_samples: int
    device: torch.device

    def anchored(self, target: Tokens, clean: Tensor) -> Guessed:
        return Guessed(target, target[:-1])

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Guessed | Tokens]) -> Reading:
        pairs = list(zip(targets, clips, strict=True))
        aims = [aim if isinstance(aim, Guessed) else self.anchored(aim, x) for aim, x in pairs]
        limits = [
            token_limit(len(aim.target), self.view.most_tokens(len(clip)))
            for aim, clip in zip(aims, clips, strict=True)
        ]
        guesses = [aim.written for aim in aims]
        logits, written = greedy(self.view.hear(clips), guesses, limits, self.view.phrasing.ends)
        for aim, tokens in zip(aims, written, strict=True):
            aim.written = tokens
        meant = [aim.target[:-1] for aim in aims]
        losses = self.view.wording.losses(SHARPNESS * logits, written, meant)
        read = self.view.phrasing.vocabulary.read
        return Reading(losses, list(map(read, written)))

    def passes(self, samples: int) -> float:
        return 1.0
