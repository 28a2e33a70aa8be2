"""Views that give each word of the target a loss of its own, as [clips, words].

With them a search can spend its change on the words that are the easiest to make wrong. A word's
loss is minus the log of the chance that it is read right.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.attacks.loop.views import search_views
from mishear.attacks.losses.word_errors import best_path
from mishear.defences.wrap import DefendedView
from mishear.models.base import Reading, Recogniser, SearchOptions, SearchView
from mishear.models.families.ctc.model import CtcView
from mishear.models.families.whisper.network import Heard
from mishear.models.families.whisper.spelling import Spelling
from mishear.models.families.whisper.views import ForcedReader, WhisperView
from mishear.text import normalise
from mishear.verdicts.breaking import UNREAD, words
from mishear.verdicts.goals import Goal

_NEVER = -1e4  # A log-probability; a true -inf would give NaN gradients.
_MOST_RESPELLINGS = 32


def cheapest_view(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    """For a method that asks the exact model itself. Other models keep their one loss a clip."""
    by_word = _by_word(model.search_views(options)[0])
    return [_Unread(by_word or search_views(model, options, goal)[0])]


def _by_word(view: SearchView) -> SearchView | None:
    if isinstance(view, DefendedView):
        inner = _by_word(view.view)
        return inner and replace(view, view=inner)
    if isinstance(view, WhisperView):
        return replace(view, reader=_WhisperWords(**vars(view.reader)))
    return _CtcWords(view) if isinstance(view, CtcView) else None


@dataclass(frozen=True)
class _Unread:
    view: SearchView

    @property
    def batch_samples(self) -> int:
        return self.view.batch_samples

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        return _unread(self._losses(clips, targets))

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)

    def _losses(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Tensor:
        return self.view(clips, targets).losses


@dataclass(frozen=True)
class _CtcWords(_Unread):
    view: CtcView

    def _losses(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Tensor:
        return pad_sequence(list(map(self._of_clip, self.view.logits(clips), targets)), True)

    def _of_clip(self, logits: Tensor, target: Sequence[int]) -> Tensor:
        """A word is right if its letters are, and the spaces on both sides are still written."""
        blank, space = self.view.alphabet.blank, self.view.alphabet.space
        log_probs = logits.double().log_softmax(-1)  # A sure word is wrong less often than 1e-7.
        if not target:
            return log_probs[:0, 0]
        owners = _owners(target, self.view.alphabet.read)
        letters = (index for index, token in enumerate(target) if token != space)
        groups = [list(group) for _, group in itertools.groupby(letters, owners.__getitem__)]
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
            merged[:, space] = _NEVER
        spans = merged.tensor_split([(start + end) // 2 for start, end in gaps])
        losses = _spelling_losses(spans, [[target[i] for i in group] for group in groups], blank)
        written = [bool((span.argmax(-1) != blank).any()) for span in spans]
        for index, gap in enumerate(gaps):
            if target[groups[index + 1][0] - 1] == space and all(written[index : index + 2]):
                losses[index : index + 2] += _loss_of_any(log_probs[slice(*gap), space])
        return _summed(losses, [owners[group[0]] for group in groups])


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


@dataclass(frozen=True)
class _WhisperWords(ForcedReader):
    """Teacher forcing in which another case or another mark of punctuation is no error."""

    _styled: dict[Spelling, Sequence[int]] = field(default_factory=dict, kw_only=True)

    def __call__(self, memories: Sequence[Heard], targets: Sequence[Spelling]) -> Reading:
        if not all(target in self._styled for target in targets):
            # The first clip that a search reads is the clean one.
            for target, styled in zip(targets, self._own_style(memories, targets), strict=True):
                self._styled.setdefault(target, styled.tokens)
        rows = [self._styled[target] for target in targets]
        losses = map(self._of_clip, self._logits(memories, rows), rows)
        return _unread(pad_sequence(list(losses), True))

    def _of_clip(self, logits: Tensor, tokens: Sequence[int]) -> Tensor:
        log_probs = logits[: len(tokens) - 1].cpu().double().log_softmax(-1)
        forms = self._forms[list(tokens[:-1]), None]
        harmless = (self._forms == forms) | (self._forms == 0)
        losses = -log_probs.masked_fill(~harmless, _NEVER).logsumexp(-1) * (forms[:, 0] > 0)
        return _summed(losses, _owners(tokens[:-1], self.speller.read))

    @torch.no_grad()
    def _own_style(
        self, memories: Sequence[Heard], spellings: Sequence[Spelling]
    ) -> Sequence[Spelling]:
        for _ in range(_MOST_RESPELLINGS):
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


def _owners(tokens: Sequence[int], read: Callable[[Sequence[int]], str]) -> list[int]:
    """The place of the word that each token is part of."""
    whole = read(tokens)
    return [max(len(words(read(tokens[: i + 1]), whole)), 1) - 1 for i in range(len(tokens))]


def _summed(losses: Tensor, owners: Sequence[int]) -> Tensor:
    totals = losses.new_zeros(max(owners, default=0) + 1)
    return totals.index_add(0, torch.tensor(owners, dtype=torch.long), losses)


def _unread(losses: Tensor) -> Reading:
    return Reading(losses, [UNREAD] * len(losses))
