"""Teacher forcing of Whisper's decoder, in the model's own style of writing."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.models.base import Reading
from mishear.models.decoding.teacher_forcing import forced_transcript
from mishear.models.families.whisper.network import (
    Heard,
    WhisperNetwork,
)
from mishear.models.families.whisper.spelling import Speller, Spelling
from mishear.ragged import sent

_MOST_RESPELLINGS = 16
_IGNORED = -100


@dataclass(frozen=True)
class _Try:
    loss: Tensor
    chosen: Sequence[int]
    spelling: Spelling

    def rank(self) -> tuple[bool, float]:
        """A spelling that greedy decoding writes comes first; failing that, the likeliest."""
        return tuple(self.chosen) != self.spelling.tokens, self.loss.item()


@dataclass(frozen=True)
class ForcedReader:
    """Teacher forcing under the rules of `generate`, in the model's own style of writing."""

    network: WhisperNetwork
    prompt: Sequence[int]
    speller: Speller
    suppression: Tensor
    context: int
    """How many tokens of the prompt are the user's."""

    def __call__(self, memories: Sequence[Heard], targets: Sequence[Spelling]) -> Reading:
        spellings = list(targets)
        tries: list[list[_Try]] = [[] for _ in spellings]
        for _ in range(_MOST_RESPELLINGS):
            losses, chosen = self._force(memories, [spelling.tokens for spelling in spellings])
            for past, now in zip(tries, map(_Try, losses.cpu(), chosen, spellings), strict=True):
                past.append(now)
            followed = list(map(self.speller.follow, spellings, chosen))
            if followed == spellings:
                break
            spellings = followed
        best = [min(past, key=_Try.rank) for past in tries]
        read = self.speller.read
        transcripts = [forced_transcript(each.chosen, each.spelling.tokens, read) for each in best]
        return Reading(torch.stack([each.loss for each in best]), transcripts)

    def logits(self, memories: Sequence[Heard], targets: Sequence[Sequence[int]]) -> Tensor:
        """[targets, positions, vocabulary]: what chooses each token, given those before it."""
        fed = pad_sequence([torch.tensor([*self.prompt, *row]) for row in targets], True)
        fed, first = sent(fed, self.network.device), len(self.prompt) - 1
        logits = self.network.logits(memories, fed, first)
        later = torch.arange(logits.shape[1], device=logits.device).clamp(max=1)
        return logits + self.suppression[later]

    def _force(
        self, memories: Sequence[Heard], targets: Sequence[Sequence[int]]
    ) -> tuple[Tensor, list[list[int]]]:
        """Each target's loss, and the token that wins at each of its positions."""
        logits = self.logits(memories, targets)
        wanted = sent(pad_sequence(list(map(torch.tensor, targets)), True, _IGNORED), logits.device)
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), wanted.flatten(), reduction="none"
        )
        winners = zip(logits.argmax(-1).tolist(), targets, strict=True)
        return losses.view(len(targets), -1).sum(1), [row[: len(target)] for row, target in winners]
