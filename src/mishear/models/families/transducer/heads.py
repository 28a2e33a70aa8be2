"""A transducer's prediction and joint networks, as a search uses them on the encoder's frames."""

from functools import lru_cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mishear.models.families.transducer.loss import log_chances

Tokens: TypeAlias = tuple[int, ...]
_CELLS_AT_ONCE = 2048  # Each pair of a frame and a token has a logit for the whole vocabulary.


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
        predictions = torch.stack([self._predict(target[:n])[0] for n in range(len(target) + 1)])
        wanted = torch.tensor([(self._blank, each) for each in (*target, 0)], device=self._device)
        choices: Any = partial(self._choices, predictions, wanted)
        pieces = frames.split(max(1, _CELLS_AT_ONCE // len(predictions)))
        if len(pieces) > 1:
            choices = partial(checkpoint, choices, use_reentrant=False)
        found = torch.cat([choices(piece) for piece in pieces]).cpu()
        return log_chances(found[..., 0], found[:, :-1, 1], found[..., 2:])

    @torch.no_grad()
    def decode(self, frames: Tensor) -> Tokens:
        """What `generate` would write, without running the encoder again."""
        written: Tokens = ()
        frame = at_this_frame = 0
        for _ in range(self._most_at_a_frame * len(frames) - 1):
            logits = self._joint(self._predict(written)[0][None], frames[frame][None])[0]
            token = int(logits[: self._size].argmax())
            if len(logits) > self._size:
                move = int(logits[self._size :].argmax())
            else:
                move = int(at_this_frame + 1 == self._most_at_a_frame)
            if token == self._blank:
                move = max(move, 1)
            else:
                written += (token,)
            frame, at_this_frame = frame + move, 0 if move else at_this_frame + 1
            if frame >= len(frames):
                break
        return written

    def _choices(self, predictions: Tensor, wanted: Tensor, frames: Tensor) -> Tensor:
        """[frames, predictions]: the log-probabilities of the blank, the token and each move."""
        logits = self._joint(predictions[None], frames[:, None])
        tokens, moves = logits.tensor_split([self._size], -1)
        chosen = tokens.log_softmax(-1).gather(-1, wanted.expand(len(frames), -1, -1))
        moves = moves.log_softmax(-1) if moves.numel() else torch.zeros_like(chosen[..., :1])
        return torch.cat([chosen, moves], -1)

    @torch.no_grad()
    def _prediction(self, written: Tokens) -> tuple[Tensor, Any]:
        state = self._predict(written[:-1])[1] if written else None
        last = torch.tensor([[written[-1] if written else self._blank]], device=self._device)
        output, state = self._decoder.lstm(self._decoder.embedding(last), state)
        return self._decoder.decoder_projector(output)[0, 0], state
