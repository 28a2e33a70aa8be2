"""The loss that a search lowers on a CTC model."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss

from mishear.ragged import Ragged


def frames_needed(target: Sequence[int]) -> int:
    """A frame for each token, and a blank between equal neighbours."""
    return len(target) + sum(a == b for a, b in itertools.pairwise(target))


def ctc_losses(
    logits: Sequence[Tensor], targets: Sequence[Sequence[int]], blank: int, space: int | None
) -> Tensor:
    """Each target's negative log-likelihood under its own [frames, tokens] logits.

    Some models end every utterance with a `space`, which no transcript shows: both spellings count.
    """
    padded = Ragged.of(logits)
    log_probs, frames = padded.values.log_softmax(-1).transpose(0, 1), list(padded.lengths)
    spellings = list(targets)
    if space is not None:
        fits = [
            frames_needed(target) < count for target, count in zip(targets, frames, strict=True)
        ]
        spellings += [(*t, space) if fit else t for t, fit in zip(targets, fits, strict=True)]
        log_probs, frames = torch.cat([log_probs, log_probs], 1), 2 * frames
    tokens = torch.tensor([token for each in spellings for token in each], dtype=torch.long)
    lengths = [len(each) for each in spellings]
    losses = ctc_loss(log_probs, tokens, frames, lengths, blank, reduction="none")  # type: ignore[arg-type]
    if space is None:
        return losses
    plain, spaced = losses.chunk(2)
    either = -torch.logaddexp(-plain, -spaced)
    return either if all(fits) else either.where(torch.tensor(fits), plain)
