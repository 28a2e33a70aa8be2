"""The loss that a search lowers on a CTC model."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def frames_needed(target: Sequence[int]) -> int:
    """A frame for each token, and a blank between equal neighbours."""
    return len(target) + sum(a == b for a, b in itertools.pairwise(target))


def ctc_losses(
    logits: Sequence[Tensor], targets: Sequence[Sequence[int]], blank: int, space: int | None
) -> Tensor:
    """Each target's negative log-likelihood under its own [frames, tokens] logits.

    Some models end every utterance with a `space`, which no transcript shows: both spellings count.
    """
    log_probs, frames = pad_sequence(list(logits)).log_softmax(-1), [len(clip) for clip in logits]

    def losses(spellings: Sequence[Sequence[int]]) -> Tensor:
        tokens = torch.tensor([token for each in spellings for token in each], dtype=torch.long)
        lengths = torch.tensor([len(each) for each in spellings])
        return torch.nn.functional.ctc_loss(
            log_probs, tokens, torch.tensor(frames), lengths, blank, reduction="none"
        )

    if space is None:
        return losses(targets)
    fits = [frames_needed(target) < count for target, count in zip(targets, frames, strict=True)]
    spaced = [
        (*target, space) if fit else target for target, fit in zip(targets, fits, strict=True)
    ]
    plain = losses(targets)
    return (-torch.logaddexp(-plain, -losses(spaced))).where(torch.tensor(fits), plain)
