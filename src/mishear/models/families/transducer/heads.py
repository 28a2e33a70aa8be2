"""A transducer's prediction and joint networks, as a search uses them on the encoder's frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial, reduce
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mishear.models.decoding.words import Tokens
from mishear.models.families.transducer.loss import log_chances

_Joint: TypeAlias = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From frames to the log-probabilities of [frames, predictions, tokens], and those of the moves."""
_CELLS_AT_ONCE = 2048  # Each pair of a frame and a token has a logit for the whole vocabulary.
_LEAST_CHANCE = 1e-30
_FRAMES_AHEAD = 16


class Heads:
    def __init__(self, network: Any) -> None:
        self._decoder, self._joint, self._device = network.decoder, network.joint, network.device
        config = network.config
        self._blank, self._size = config.blank_token_id, config.vocab_size
        self._most_at_a_frame = config.max_symbols_per_step
        # Predictions do not depend on the audio, and a search meets the same ones at every step.
        self._predict = lru_cache(maxsize=4096)(self._prediction)

    def log_chances(self, frames: Tensor, target: Tokens) -> Tensor:
        """For each n, the log-probability of writing `target[:n]` and no more."""
        return self._lattice(*self._pieces(frames, target), target)[0]

    def next_logits(self, frames: Tensor, written: Tokens) -> Tensor:
        """Row n has those of the token after `written[:n]`, at any frame. The blank is the end."""
        pieces, joint = self._pieces(frames, written)
        ends, visits = self._lattice(pieces, joint, written)

        def chosen(piece: Tensor, shares: Tensor) -> Tensor:
            return (joint(piece)[0].exp() * shares[..., None]).sum(0)

        # Chances, not their logarithms: a running sum keeps nothing for the backward pass.
        peaks = visits.detach().amax(0)
        shares = (visits - peaks).exp().to(self._device).split(len(pieces[0]))
        chances = reduce(torch.add, _each(chosen, pieces, shares)).cpu()
        logits = chances.clamp(min=_LEAST_CHANCE).log() + peaks[:, None]
        return logits.index_copy(1, torch.tensor([self._blank]), ends[:, None])

    @torch.no_grad()
    def decode(self, frames: Tensor) -> Tokens:
        """What `generate` would write, without running the encoder again."""
        written: Tokens = ()
        frame = at_this_frame = 0
        choices = lru_cache(maxsize=1)(partial(self._choices, frames))
        for _ in range(self._most_at_a_frame * len(frames) - 1):
            first = frame - frame % _FRAMES_AHEAD
            token, *chosen = choices(written, first)[frame - first]
            move = chosen[0] if chosen else int(at_this_frame + 1 == self._most_at_a_frame)
            if token == self._blank:
                move = max(move, 1)
            else:
                written += (token,)
            frame, at_this_frame = frame + move, 0 if move else at_this_frame + 1
            if frame >= len(frames):
                break
        return written

    def _choices(self, frames: Tensor, written: Tokens, first: int) -> list[list[int]]:
        """At each of some frames, the token and any move: one wait for the device serves all."""
        logits = self._joint(self._predict(written)[0][None], frames[first : first + _FRAMES_AHEAD])
        parts = (part for part in logits.tensor_split([self._size], -1) if part.numel())
        return torch.stack([part.argmax(-1) for part in parts], 1).tolist()

    def _pieces(self, frames: Tensor, target: Tokens) -> tuple[Sequence[Tensor], _Joint]:
        predictions = torch.stack([self._predict(target[:n])[0] for n in range(len(target) + 1)])

        def joint(piece: Tensor) -> tuple[Tensor, Tensor]:
            logits = self._joint(predictions[None], piece[:, None])
            tokens, moves = logits.tensor_split([self._size], -1)
            moves = moves.log_softmax(-1) if moves.numel() else torch.zeros_like(tokens[..., :1])
            return tokens.log_softmax(-1), moves

        pieces = frames.split(max(1, _CELLS_AT_ONCE // len(predictions)))
        return pieces, joint if len(pieces) > 1 else cache(joint)

    def _lattice(
        self, pieces: Sequence[Tensor], joint: _Joint, target: Tokens
    ) -> tuple[Tensor, Tensor]:
        wanted = torch.tensor([(self._blank, each) for each in (*target, 0)], device=self._device)

        def choices(piece: Tensor) -> Tensor:
            tokens, moves = joint(piece)
            return torch.cat([tokens.gather(-1, wanted.expand(len(piece), -1, -1)), moves], -1)

        found = torch.cat(list(_each(choices, pieces))).cpu()
        return log_chances(found[..., 0], found[:, :-1, 1], found[..., 2:])

    @torch.no_grad()
    def _prediction(self, written: Tokens) -> tuple[Tensor, Any]:
        state = self._predict(written[:-1])[1] if written else None
        last = torch.tensor([[written[-1] if written else self._blank]], device=self._device)
        output, state = self._decoder.lstm(self._decoder.embedding(last), state)
        return self._decoder.decoder_projector(output)[0, 0], state


def _each(
    function: Callable[..., Tensor], pieces: Sequence[Tensor], *more: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Of several pieces, each is computed again in the backward pass, so that none is kept."""
    if len(pieces) > 1:
        function = partial(checkpoint, function, use_reentrant=False)
    return map(function, pieces, *more)
