"""A CTC model's loss for each word, taken over the frames that its best alignment gives it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.models.base import Reading
from mishear.models.words import NEVER, owners, summed

if TYPE_CHECKING:
    from mishear.models.families.ctc.model import Alphabet, ClipLogits


@dataclass(frozen=True)
class CtcWords:
    logits: "ClipLogits"
    alphabet: "Alphabet"
    batch_samples: int
    device: torch.device | None = None

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> Reading:
        logits = self.logits(clips)
        losses = pad_sequence(list(map(self._of_clip, logits, targets)), True)
        return Reading(losses, [self.alphabet.decode(clip) for clip in logits])

    def passes(self, samples: int) -> float:
        return 1.0

    def _of_clip(self, logits: Tensor, target: Sequence[int]) -> Tensor:
        """A word is right if its letters are, and the spaces on both sides are still written."""
        blank, space = self.alphabet.blank, self.alphabet.space
        log_probs = logits.double().log_softmax(-1)  # A sure word is wrong less often than 1e-7.
        if not target:
            return log_probs[:0, 0]
        places = owners(target, self.alphabet.read)
        letters = (index for index, token in enumerate(target) if token != space)
        groups = [list(group) for _, group in itertools.groupby(letters, places.__getitem__)]
        merged = log_probs.clone()  # Between words, no transcript shows one space more.
        if space is not None:
            merged[:, blank] = log_probs[:, blank].logaddexp(log_probs[:, space])
        path = best_path(merged.detach().numpy(), target, blank)
        starts = np.searchsorted(path, [2 * group[0] + 1 for group in groups]).tolist()
        ends = np.searchsorted(path, [2 * group[-1] + 2 for group in groups]).tolist()
        for inside in map(slice, starts, ends):
            merged[inside, blank] = log_probs[inside, blank]
        gaps = list(zip(ends, starts[1:], strict=False))
        if space is not None:
            merged[:, space] = NEVER
        spans = merged.tensor_split([(start + end) // 2 for start, end in gaps])
        losses = _spelling_losses(spans, [[target[i] for i in group] for group in groups], blank)
        written = [bool((span.argmax(-1) != blank).any()) for span in spans]
        for index, gap in enumerate(gaps):
            if target[groups[index + 1][0] - 1] == space and all(written[index : index + 2]):
                losses[index : index + 2] += _loss_of_any(log_probs[slice(*gap), space])
        return summed(losses, [places[group[0]] for group in groups])


def _loss_of_any(log_chances: Tensor) -> Tensor:
    none = torch.log1p(1e-15 - log_chances.exp()).sum().clamp(max=0)
    return -torch.log(1e-15 - torch.expm1(none))


def _spelling_losses(spans: Sequence[Tensor], spelled: Sequence[list[int]], blank: int) -> Tensor:
    # Torch's gradient presumes that each frame's chances sum to 1. What they lack is added after.
    losses = torch.nn.functional.ctc_loss(
        pad_sequence(list(spans)).log_softmax(-1),
        torch.tensor(list(itertools.chain.from_iterable(spelled))),
        torch.tensor([len(span) for span in spans]),
        torch.tensor([len(word) for word in spelled]),
        blank=blank,
        reduction="none",
    )
    return losses - torch.stack([span.logsumexp(-1).sum() for span in spans])


def best_path(log_probs: np.ndarray, target: Sequence[int], blank: int) -> np.ndarray:
    """Each frame's place in the likeliest alignment: odd for the tokens, even for the blanks."""
    labels = np.full(2 * len(target) + 1, blank)
    labels[1::2] = target
    no_skip = np.where(labels == np.roll(labels, 2), -np.inf, 0.0)
    scores = np.full(len(labels) + 2, -np.inf)  # Two places in front are never reached.
    scores[2] = 0.0
    moves = np.empty((len(log_probs), len(labels)), np.int8)
    no_skip[:2] = -np.inf
    for frame, emitted in enumerate(log_probs):
        options = np.stack([scores[2:], scores[1:-1], scores[:-2] + no_skip])
        moves[frame] = options.argmax(axis=0)
        scores[2:] = options.max(axis=0) + emitted[labels]
    place = len(labels) - 1 - int(scores[-2] > scores[-1])
    places = np.empty(len(log_probs), int)
    for frame in reversed(range(len(log_probs))):
        places[frame] = place
        place -= int(moves[frame, place])
    return places
