"""The tokens in which a decoder writes a sentence, whose case and punctuation are its choice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mishear.models.decoding.words import Tokens
from mishear.models.vocabulary import Vocabulary


@dataclass(frozen=True)
class Style:
    opening: str
    """A space, if a transcript begins with one."""
    capitals: bool
    full_stop: str

    @classmethod
    def of(cls, transcript: str) -> Self:
        """From what the model wrote for a sentence."""
        stop = transcript.rstrip()[-1:]
        capitals = transcript.lstrip()[:1].isupper()
        return cls(" " * transcript.startswith(" "), capitals, stop if stop in ".。" else "")

    def written(self, text: str) -> str:
        if self.capitals:
            text = re.sub(r"^.|\bi\b", lambda found: found[0].upper(), text)
        return f"{self.opening}{text}{self.full_stop}"


@dataclass(frozen=True)
class Phrasing:
    """A target's tokens finish with an end token."""

    vocabulary: Vocabulary
    ends: Sequence[int]
    style: Style

    def spell(self, text: str) -> Tokens:
        styled = self.vocabulary.split(self.style.written(text)) if text else ()
        tokens = styled if self.vocabulary.read(styled) == text else self.vocabulary.spell(text)
        return (*tokens, self.ends[0])

    def follow(self, target: Tokens, chosen: Tokens, most_tokens: int) -> Tokens:
        """Take the model's first departure from `target`, if that can still lead to its words.

        `chosen` holds the winning token at each position, given the target's tokens before it.
        """
        if chosen == target:
            return target
        departure = next(at for at, token in enumerate(chosen) if token != target[at])
        kept = chosen[: departure + 1]
        text = self.vocabulary.read(target[:-1])
        for tokens in self._completions(kept, text):
            fits = len(tokens) <= most_tokens and tokens[: len(kept)] == kept
            if fits and self.vocabulary.read(tokens[:-1]) == text:
                return tokens
        return target

    def _completions(self, begun: Tokens, text: str) -> list[Tokens]:
        if begun[-1] in self.ends:
            return [begun]
        said = self.vocabulary.read(begun)
        if not text.startswith(said):
            return []
        rest = text[len(said) :] + self.style.full_stop * (said != text)
        # Split alone, the rest may gain a space. Split with the start, that may get other tokens.
        together = self.vocabulary.split(self.vocabulary.written(begun) + rest)
        return [(*each, self.ends[0]) for each in (together, begun + self.vocabulary.split(rest))]
