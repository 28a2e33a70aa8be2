"""The frames that a CTC model gives each word, and its loss over them, for a batch at a time."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mishear.ragged import Ragged

Span = tuple[int, int, int]
"""A clip's row, and a start and an end in its frames."""


def best_paths(log_probs: Ragged, targets: Sequence[Sequence[int]], blank: int) -> list[np.ndarray]:
    """Each frame's place in the likeliest alignment: odd for the tokens, even for the blanks."""
    labels = np.full((len(targets), 2 * max(map(len, targets)) + 1), blank)
    for row, target in zip(labels, targets, strict=True):
        row[1 : 2 * len(target) : 2] = target
    no_skip = np.where(labels == np.roll(labels, 2, 1), -np.inf, 0.0)
    no_skip[:, :2] = -np.inf
    emitted = np.take_along_axis(log_probs.values.detach().numpy(), labels[:, None], 2)
    scores = np.full((len(labels), labels.shape[1] + 2), -np.inf)  # None reach the first two.
    scores[:, 2] = 0.0
    moves, lengths = np.empty(emitted.shape, np.int8), np.array(log_probs.lengths)[:, None]
    for frame in range(emitted.shape[1]):
        options = np.stack([scores[:, 2:], scores[:, 1:-1], scores[:, :-2] + no_skip])
        moves[:, frame] = options.argmax(axis=0)
        np.copyto(scores[:, 2:], options.max(axis=0) + emitted[:, frame], where=frame < lengths)
    ends = (2 * len(target) for target in targets)
    return [
        _traced(its[:length], end - int(last[end + 1] > last[end + 2]))
        for its, length, last, end in zip(moves, log_probs.lengths, scores, ends, strict=True)
    ]


def _traced(moves: np.ndarray, place: int) -> np.ndarray:
    places = np.empty(len(moves), int)
    for frame in reversed(range(len(moves))):
        places[frame] = place
        place -= int(moves[frame, place])
    return places


def cut(frames: Tensor, spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
    """From [clips, frames, ...] to [spans, longest, ...], and which of those frames are real."""
    rows, starts, ends = np.array(spans).T[..., None]
    places = starts + np.arange(max(1, (ends - starts).max()))
    inside = places < ends
    flat = torch.from_numpy(rows * frames.shape[1] + places * inside)
    return frames.flatten(0, 1)[flat], torch.from_numpy(inside)


def spelling_losses(
    frames: Tensor, inside: Tensor, spelled: Sequence[Sequence[int]], blank: int
) -> Tensor:
    """Of each span that `cut` gave, with its frames' chances scaled to sum to 1."""
    return torch.nn.functional.ctc_loss(
        frames.log_softmax(-1).transpose(0, 1),
        torch.tensor(list(itertools.chain.from_iterable(spelled)), dtype=torch.long),
        inside.sum(1),
        torch.tensor([len(word) for word in spelled]),
        blank=blank,
        reduction="none",
    )
