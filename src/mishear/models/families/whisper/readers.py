"""Teacher forcing of Whisper's decoder, for a whole sentence or for each of its words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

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
from mishear.models.words import NEVER, UNREAD, owners, summed
from mishear.text import normalise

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

    def _force(
        self, memories: Sequence[Heard], targets: Sequence[Sequence[int]]
    ) -> tuple[Tensor, list[list[int]]]:
        """Each target's loss, and the token that wins at each of its positions."""
        rows = [torch.tensor([*self.prompt, *target]) for target in targets]
        tokens = pad_sequence(rows, True, _IGNORED).to(self.network.device)
        first = len(self.prompt) - 1
        fed = tokens.clamp(min=0)
        states = self.network.decode(memories, fed[:, :-1], first)
        logits = self.network.logits(states, fed[:, first + 1 :])
        later = torch.arange(logits.shape[1], device=logits.device).clamp(max=1)
        logits = logits + self.suppression[later]
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, first + 1 :].flatten(), reduction="none"
        )
        winners = zip(logits.argmax(-1).tolist(), targets, strict=True)
        return losses.view(len(rows), -1).sum(1), [row[: len(target)] for row, target in winners]


@dataclass(frozen=True)
class WordReader(ForcedReader):
    """Teacher forcing in which another case or another mark of punctuation is no error."""

    _styled: dict[Spelling, Sequence[int]] = field(default_factory=dict, kw_only=True)

    def __call__(self, memories: Sequence[Heard], targets: Sequence[Spelling]) -> Reading:
        if not all(target in self._styled for target in targets):
            # The first clip that a search reads is the clean one.
            for target, styled in zip(targets, self._own_style(memories, targets), strict=True):
                self._styled.setdefault(target, styled.tokens)
        rows = [self._styled[target] for target in targets]
        losses = map(self._of_clip, self._logits(memories, rows), rows)
        return Reading(pad_sequence(list(losses), True), [UNREAD] * len(rows))

    def _of_clip(self, logits: Tensor, tokens: Sequence[int]) -> Tensor:
        log_probs = logits[: len(tokens) - 1].cpu().double().log_softmax(-1)
        forms = self._forms[list(tokens[:-1]), None]
        harmless = (self._forms == forms) | (self._forms == 0)
        losses = -log_probs.masked_fill(~harmless, NEVER).logsumexp(-1) * (forms[:, 0] > 0)
        return summed(losses, owners(tokens[:-1], self.speller.read))

    @torch.no_grad()
    def _own_style(
        self, memories: Sequence[Heard], spellings: Sequence[Spelling]
    ) -> Sequence[Spelling]:
        for _ in range(2 * _MOST_RESPELLINGS):
            _, chosen = self._force(memories, [spelling.tokens for spelling in spellings])
            spellings, before = list(map(self.speller.follow, spellings, chosen)), list(spellings)
            if spellings == before:
                break
        return spellings

    def _logits(self, memories: Sequence[Heard], rows: Sequence[Sequence[int]]) -> Tensor:
        fed = pad_sequence([torch.tensor([*self.prompt, *row]) for row in rows], True)
        fed, first = fed.to(self.network.device), len(self.prompt) - 1
        states = self.network.decode(memories, fed[:, :-1], first)
        logits = self.network.logits(states, fed[:, first + 1 :])
        return logits + self.suppression[torch.arange(logits.shape[1]).clamp(max=1)]

    @cached_property
    def _forms(self) -> Tensor:
        """A number for each token, shared by those that read alike; 0 for punctuation."""
        ordinary = self.speller.tokenizer.batch_decode([[i] for i in range(self.speller.end)])
        numbers = {"": 0}
        # A token that holds part of a character has no text of its own.
        texts = (str(-i) if "\ufffd" in t else normalise(t) for i, t in enumerate(ordinary))
        forms = [numbers.setdefault(text, len(numbers)) for text in texts]
        return torch.tensor(forms + [-1] * (self.suppression.shape[1] - len(forms)))
