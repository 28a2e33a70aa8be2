"""A CTC model's loss for each word, taken over the frames that its best alignment gives it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mishear.models.base import Reading
from mishear.models.families.ctc.alignment import Span, best_paths, cut, spelling_losses
from mishear.models.words import NEVER, owners
from mishear.ragged import Ragged

if TYPE_CHECKING:
    from mishear.models.families.ctc.model import Alphabet, ClipLogits


@dataclass(frozen=True)
class _Word:
    place: int
    tokens: Sequence[int]
    span: Span
    """Up to the middle of the gaps on both sides."""
    letters: slice
    gap: Span | None
    """Before the next word, if a space is to be written there."""


@dataclass(frozen=True)
class CtcWords:
    logits: "ClipLogits"
    alphabet: "Alphabet"
    batch_samples: int
    device: torch.device | None = None

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> Reading:
        logits = self.logits(clips)
        losses = self._losses(Ragged.of(logits), targets)
        return Reading(losses, [self.alphabet.decode(clip) for clip in logits])

    def passes(self, samples: int) -> float:
        return 1.0

    def _losses(self, logits: Ragged, targets: Sequence[Sequence[int]]) -> Tensor:
        """A word is right if its letters are, and the spaces on both sides are still written."""
        blank, space = self.alphabet.blank, self.alphabet.space
        log_probs = logits.values.double().log_softmax(-1)  # A sure word errs less than 1e-7.
        if not any(targets):
            return log_probs[:, :0, 0]
        merged = log_probs.clone()  # Between words, no transcript shows one space more.
        if space is not None:
            merged[..., blank] = log_probs[..., blank].logaddexp(log_probs[..., space])
        paths = best_paths(Ragged(merged, logits.lengths), targets, blank)
        found = [word for row, path in enumerate(paths) for word in self._words(row, path, targets)]
        in_word = np.zeros(merged.shape[:2], bool)
        for word in found:
            in_word[word.span[0], word.letters] = True
        blanks = torch.where(torch.from_numpy(in_word), log_probs[..., blank], merged[..., blank])
        merged[..., blank] = blanks
        if space is not None:
            merged[..., space] = NEVER
        frames, inside = cut(merged, [word.span for word in found])
        losses = spelling_losses(frames, inside, [word.tokens for word in found], blank)
        # Torch's gradient presumes that each frame's chances sum to 1. What they lack comes after.
        losses = losses - (frames.logsumexp(-1) * inside).sum(1)
        if space is not None:
            written = ((frames.argmax(-1) != blank) & inside).any(1).tolist()
            losses = _with_spaces(losses, log_probs[..., space], found, written)
        width = max(word.place for word in found) + 1
        places = torch.tensor([word.span[0] * width + word.place for word in found])
        return losses.new_zeros(len(targets) * width).index_add(0, places, losses).view(-1, width)

    def _words(self, row: int, path: np.ndarray, targets: Sequence[Sequence[int]]) -> list[_Word]:
        target, space = targets[row], self.alphabet.space
        places = owners(target, self.alphabet.read)
        letters = (index for index, token in enumerate(target) if token != space)
        groups = [list(group) for _, group in itertools.groupby(letters, places.__getitem__)]
        starts = np.searchsorted(path, [2 * group[0] + 1 for group in groups]).tolist()
        ends = np.searchsorted(path, [2 * group[-1] + 2 for group in groups]).tolist()
        gaps = [(row, *gap) for gap in zip(ends, starts[1:], strict=False)]
        cuts = [0, *((start + end) // 2 for _, start, end in gaps), len(path)]
        spaced = [target[group[0] - 1] == space for group in groups[1:]] + [False]
        return [
            _Word(
                places[group[0]],
                [target[index] for index in group],
                (row, cuts[at], cuts[at + 1]),
                slice(starts[at], ends[at]),
                gaps[at] if spaced[at] else None,
            )
            for at, group in enumerate(groups)
        ]


def _with_spaces(
    losses: Tensor, log_chances: Tensor, found: Sequence[_Word], written: Sequence[bool]
) -> Tensor:
    """Two words that are both written are wrong unless some frame between them has a space."""
    gaps = {at: word.gap for at, word in enumerate(found) if word.gap and all(written[at : at + 2])}
    if not gaps:
        return losses
    frames, inside = cut(log_chances, list(gaps.values()))
    none = (torch.log1p(1e-15 - frames.exp()) * inside).sum(1).clamp(max=0)
    of_any, before = -torch.log(1e-15 - torch.expm1(none)), torch.tensor(list(gaps))
    return losses.index_add(0, before, of_any).index_add(0, before + 1, of_any)
