"""The chance of each word of a batch, in a number of operations that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mishear.models.arithmetic import in_float64
from mishear.models.words import NEVER
from mishear.ragged import sent


@dataclass
class Exit:
    """The tokens that settle a word as right, at one position of what a decoder writes."""

    position: int
    group: int = 0
    """A row of the table of groups, all of whose tokens do."""
    tokens: set[int] = field(default_factory=set)
    onward: int | None = None
    """The token that leads to the word's next exit, and so settles nothing."""


def word_losses(
    logits: Tensor, words: Sequence[Sequence[Sequence[Exit]]], groups: Tensor
) -> Tensor:
    """[clips, words] on the CPU, padded with zeros. `words[clip][place]` are a word's exits."""
    log_probs = in_float64(logits).log_softmax(-1)  # A sure word fails less often than 1e-7.
    found = [
        (clip, place, depth, each)
        for clip, own in enumerate(words)
        for place, exits in enumerate(own)
        for depth, each in enumerate(exits)
    ]
    if not found:
        return log_probs[:, :0, 0].cpu()
    cells = np.array([cell for *cell, _ in found]).T
    chances = _chances(log_probs, cells[0].tolist(), [each for *_, each in found], groups).cpu()
    shape, index = (len(words), *(cells[1:].max(1) + 1).tolist()), tuple(torch.from_numpy(cells))
    leaving = chances.new_full(shape, -torch.inf)
    leaving[..., 0] = 0  # A place without a word has no loss.
    leaving = leaving.index_put(index, chances[0])
    onward = chances.new_zeros(shape).index_put(index, chances[1])
    return -(pad(onward[..., :-1].cumsum(-1), (1, 0)) + leaving).logsumexp(-1)


def _chances(log_probs: Tensor, clips: list[int], exits: Sequence[Exit], groups: Tensor) -> Tensor:
    """[2, exits]: the log-probabilities of leaving at each, and of going onward."""
    device = log_probs.device
    facts = [(each.position, each.group, each.onward or 0) for each in exits]
    positions, group, onward = sent(facts, device).T
    marks = [
        (row, token, token != each.onward)
        for row, each in enumerate(exits)
        for token in each.tokens | {each.onward}
        if token is not None
    ]
    rows, tokens, settles = sent(torch.tensor(marks, dtype=torch.long).view(-1, 3), device).T
    allowed = sent(groups, device)[group].index_put_((rows, tokens), settles.bool())
    own = log_probs[sent(clips, device), positions]
    return torch.stack(
        [own.where(allowed, NEVER).logsumexp(1), own.gather(1, onward[:, None])[:, 0]]
    )
