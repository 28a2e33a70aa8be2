"""A loss for each word, for a decoder that writes token after token.

It is taken along what the decoder really writes. A word's chance is that of keeping to those tokens
while they can still lead to the word, and of leaving them only for another way to write it. So each
word is judged after the very words that the decoder has before it, right or wrong, and one run of
the decoder serves them all.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import jiwer
import torch
from torch import Tensor
from torch.nn.functional import pad

from mishear.models.vocabulary import Vocabulary
from mishear.models.words import NEVER, owners
from mishear.text import is_unspaced, words

Tokens: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Wording:
    """How a vocabulary's tokens make words."""

    vocabulary: Vocabulary
    ends: Sequence[int]
    """The tokens that stand for writing no more."""

    def losses(self, logits: Tensor, written: Tokens, target: Tokens) -> Tensor:
        """For each word of `target`. Row n of `logits` chooses what follows `written[:n]`."""
        log_probs = logits.cpu().double().log_softmax(-1)  # A sure word fails less often than 1e-7.
        taken = log_probs[range(len(written)), written]
        losses = [log_probs[:0, 0]]
        for start, exits in self._exits(written, target):
            reaching = pad(taken[start : start + len(exits) - 1].cumsum(0), (1, 0))
            leaving = log_probs[start : start + len(exits)].masked_fill(~exits, NEVER)
            losses.append(-(reaching + leaving.logsumexp(1)).logsumexp(0, keepdim=True))
        return torch.cat(losses)

    def _exits(self, written: Tokens, target: Tokens) -> Iterator[tuple[int, Tensor]]:
        """For each word: where it is due, and which tokens settle it as right from there on."""
        read = self.vocabulary.read
        text, heard = read(target), read(written)
        meant, found = words(text, text), words(heard, heard)
        in_target, in_written = owners(target, read), owners(written, read)
        spaced = not is_unspaced(text)
        for place, (word, at) in enumerate(zip(meant, _aligned(meant, found), strict=True)):
            span = self._span(written, in_written, at)
            if right := at < len(found) and found[at] == word:
                spellings = {written[span]}
            else:
                spellings = {target[self._span(target, in_target, place)]}
            if spaced:
                spellings |= self._cases(word, written[: span.start])
            yield span.start, self._ways(written[span.start :], spellings, right, spaced)

    def _span(self, tokens: Tokens, places: Sequence[int], place: int) -> slice:
        """A word's tokens, with the spaces and punctuation before it."""
        start = bisect.bisect_left(places, place)
        stop = bisect.bisect_right(places, places[start]) if start < len(tokens) else start
        while start and self._silent[tokens[start - 1]]:
            start -= 1
        while stop > start and self._silent[tokens[stop - 1]]:
            stop -= 1
        return slice(start, stop)

    def _cases(self, word: str, before: Tokens) -> set[Tokens]:
        read, split = self.vocabulary.read, self.vocabulary.split
        wanted = f"{read(before)} {word}".strip()
        spellings = (split(gap + form) for gap in ("", " ") for form in (word, word.capitalize()))
        return {each for each in spellings if read(before + each) == wanted}

    def _ways(self, ahead: Tokens, spellings: set[Tokens], right: bool, spaced: bool) -> Tensor:
        """[positions in `ahead`, tokens]: where each spelling parts from it, or is whole."""
        lead = next((i for i, token in enumerate(ahead) if not self._silent[token]), len(ahead))
        exits = torch.zeros(
            lead + max(map(len, spellings)) + 1, len(self._silent), dtype=torch.bool
        )
        # What follows another mark of punctuation is unknown: presume that nothing else changes.
        exits[: lead + 1] = self._silent & right
        for offset in range(lead + 1):
            for spelling in spellings:
                shared = _shared(ahead[offset:], spelling)
                if shared < len(spelling):
                    exits[offset + shared, spelling[shared]] = True
                else:
                    exits[offset + shared] |= self._separating if spaced else True
        last = int(exits.any(1).nonzero().max())
        exits[range(last), ahead[:last]] = False
        return exits[: last + 1]

    @cached_property
    def _readings(self) -> tuple[str, list[str]]:
        """Some letters, and what they become when each token follows them."""
        read, tokens = self.vocabulary.read, range(len(self.vocabulary.tokens))
        letters = next(each for each in tokens if read([each]).isalnum())
        return read([letters]), [read([letters, each]) for each in tokens]

    @cached_property
    def _silent(self) -> Tensor:
        """Spaces and punctuation."""
        letters, readings = self._readings
        silent = torch.tensor([each == letters for each in readings])
        return silent.index_fill(0, torch.tensor(self.ends), False)

    @cached_property
    def _separating(self) -> Tensor:
        """The tokens that leave the word before them as it is."""
        letters, readings = self._readings
        separating = torch.tensor([each.partition(" ")[0] == letters for each in readings])
        return separating.index_fill(0, torch.tensor(self.ends), True)


def _aligned(meant: Sequence[str], found: Sequence[str]) -> list[int]:
    """For each word meant, the place of the word found for it, or of the next if it is missing."""
    if not (meant and found):
        return [0] * len(meant)
    (chunks,) = jiwer.process_words(" ".join(meant), " ".join(found)).alignments
    return [
        min(chunk.hyp_start_idx + offset, chunk.hyp_end_idx)
        for chunk in chunks
        for offset in range(chunk.ref_end_idx - chunk.ref_start_idx)
    ]


def _shared(one: Tokens, other: Tokens) -> int:
    """How many tokens both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(one), len(other)))
