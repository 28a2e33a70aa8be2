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

from mishear.models.decoding.exits import Exit, word_losses
from mishear.models.vocabulary import Vocabulary
from mishear.models.words import owners
from mishear.text import is_unspaced, words

Tokens: TypeAlias = tuple[int, ...]
# Kinds of token, as bits. A separating one leaves the word before it as it is.
_SILENT, _SEPARATING, _ANY = 1, 2, 4


@dataclass(frozen=True)
class Wording:
    """How a vocabulary's tokens make words."""

    vocabulary: Vocabulary
    ends: Sequence[int]
    """The tokens that stand for writing no more."""

    def losses(self, logits: Tensor, written: Sequence[Tokens], meant: Sequence[Tokens]) -> Tensor:
        """[clips, words meant]. A clip's row n of `logits` chooses what follows n written."""
        exits = [list(self._exits(*pair)) for pair in zip(written, meant, strict=True)]
        return word_losses(logits, exits, self._groups)

    def _exits(self, written: Tokens, target: Tokens) -> Iterator[list[Exit]]:
        """For each word: which tokens settle it as right, from where it is due on."""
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
            yield self._ways(written, span.start, spellings, right, spaced)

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

    def _ways(
        self, written: Tokens, start: int, spellings: set[Tokens], right: bool, spaced: bool
    ) -> list[Exit]:
        """Where each spelling parts from what is written, or is whole."""
        ahead = written[start:]
        lead = next((i for i, token in enumerate(ahead) if not self._silent[token]), len(ahead))
        exits = [Exit(start + at) for at in range(lead + max(map(len, spellings)) + 1)]
        for offset in range(lead + 1):
            # What follows another mark of punctuation is unknown: presume that nothing changes.
            exits[offset].group |= _SILENT if right else 0
            for spelling in spellings:
                shared = _shared(ahead[offset:], spelling)
                if shared < len(spelling):
                    exits[offset + shared].tokens.add(spelling[shared])
                else:
                    exits[offset + shared].group |= _SEPARATING if spaced else _ANY
        while not (exits[-1].group or exits[-1].tokens):
            exits.pop()
        for each in exits[:-1]:
            each.onward = written[each.position]
        return exits

    @cached_property
    def _readings(self) -> tuple[str, list[str]]:
        """Some letters, and what they become when each token follows them."""
        read, tokens = self.vocabulary.read, range(len(self.vocabulary.tokens))
        letters = next(each for each in tokens if read([each]).isalnum())
        return read([letters]), [read([letters, each]) for each in tokens]

    @cached_property
    def _silent(self) -> list[bool]:
        """Spaces and punctuation."""
        letters, readings = self._readings
        return [each == letters and at not in self.ends for at, each in enumerate(readings)]

    @cached_property
    def _groups(self) -> Tensor:
        """[groups, tokens], for each sum of the kinds of token."""
        letters, readings = self._readings
        separating = [each.partition(" ")[0] == letters for each in readings]
        separates = torch.tensor(separating).index_fill(0, torch.tensor(self.ends), True)
        kinds = _ANY + _SEPARATING * separates + _SILENT * torch.tensor(self._silent)
        return (torch.arange(2 * _ANY)[:, None] & kinds).bool()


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
