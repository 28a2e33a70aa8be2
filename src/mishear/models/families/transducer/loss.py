"""The chance that a transducer writes some tokens, summed over all ways to time them.

The moves are the greedy decoder's. At each frame it chooses the next token or the blank, and how
many frames to move on. A blank moves at least one, and any move past the last frame is the end.
An RNN-T is the case in which the choice is always to stay.
"""

import torch
from torch import Tensor
from torch.nn import functional

_NEVER = -1e9  # A log-probability; a true -inf would give NaN gradients.


def log_chances(blanks: Tensor, tokens: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of writing the target's first n tokens and no more, for each n; and
    that of coming to choose at each frame with them written, as [frames, n + 1].

    All are log-probabilities at a frame, with n tokens written: `blanks` is [frames, n + 1];
    `tokens` is [frames, n], of the next token; `moves` is [frames, n + 1, longest move + 1].
    """
    blanks, tokens, moves = blanks.double(), tokens.double(), moves.double()
    moves = functional.pad(moves, (0, max(0, 2 - moves.shape[-1])), value=_NEVER)
    by_blank, by_token = blanks[..., None] + moves, tokens[..., None] + moves[:, :-1]
    by_blank = torch.cat([by_blank[..., :2].logsumexp(-1, keepdim=True), by_blank[..., 2:]], -1)
    staying = functional.pad(by_token[..., 0].cumsum(1), (1, 0))

    # What has arrived at this frame and at the next few: [n + 1, longest move].
    arrived = torch.full_like(by_blank[0], _NEVER)
    arrived[0, 0] = 0
    visits = []
    for stay, blank, token in zip(staying, by_blank, by_token[..., 1:], strict=True):
        here = (stay + (arrived[:, 0] - stay).logcumsumexp(0))[:, None]
        written = functional.pad(here[:-1] + token, (0, 0, 1, 0), value=_NEVER)
        waiting = functional.pad(arrived[:, 1:], (0, 1), value=_NEVER)
        arrived = torch.stack([waiting, here + blank, written]).logsumexp(0)
        visits.append(here.T)
    return arrived.logsumexp(1).float(), torch.cat(visits).float()
