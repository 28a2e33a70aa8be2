"""The tokens in which Whisper writes a sentence, whose case and punctuation are its own choice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mishear.errors import InputError
from mishear.models.decoding.words import Wording
from mishear.models.vocabulary import Vocabulary
from mishear.text import normalise

_UNSPACED = frozenset({"zh", "yue", "ja", "th", "lo", "my"})
_FULL_STOPS = {"zh": "。", "yue": "。", "ja": "。"}


@dataclass(frozen=True)
class Spelling:
    text: str
    """Normalised."""
    tokens: tuple[int, ...]
    """All that follows the prompt, the end token too."""
    fixed: bool = False
    """Whether to keep these tokens even where the model prefers another style."""


@dataclass(frozen=True)
class Speller:
    tokenizer: Any
    language: str
    end: int
    suppressed: frozenset[int]
    most_tokens: int
    outputs: int
    """How many tokens the model has."""

    @cached_property
    def wording(self) -> Wording:
        return Wording(Vocabulary.of(self.tokenizer, size=self.outputs), [self.end])

    def spell(self, text: str) -> Spelling:
        """The likeliest form: a capital, and a full stop (alone, for silence)."""
        written = re.sub(r"\bi\b", "I", text) if self.language == "en" else text
        written = written[:1].upper() + written[1:]
        if normalise(written) != text:  # Some capitals have no way back: "ß" becomes "SS".
            written = text
        tokens = self._sentence(written if self.language in _UNSPACED else f" {written}")
        barred = [token for token in tokens if token in self.suppressed]
        if barred or self.read(tokens) != text:
            what = self.tokenizer.decode(barred[:10]).strip() or text
            raise InputError(f"Whisper's decoder never writes {what!r}: spell symbols as words")
        if len(tokens) >= self.most_tokens:
            raise InputError(
                f"the target takes {len(tokens)} tokens and this Whisper writes at most "
                f"{self.most_tokens - 1}: shorten it, or raise a max_length or max_new_tokens that "
                "is set lower than the model allows"
            )
        return Spelling(text, (*tokens, self.end))

    def follow(self, spelling: Spelling, chosen: Sequence[int]) -> Spelling:
        """Adopt the model's first departure from `spelling`, if it can still lead to the text.

        `chosen` holds the winning token at each position, given the spelling's tokens before it.
        """
        pairs = enumerate(zip(chosen, spelling.tokens, strict=True))
        departure = next((index for index, (won, meant) in pairs if won != meant), None)
        if departure is None or spelling.fixed:
            return spelling
        tokens = list(chosen[: departure + 1])
        said = self.read(tokens)
        if not spelling.text.startswith(said):
            return spelling
        if tokens[-1] == self.end:
            tokens.pop()
        elif rest := spelling.text[len(said) :]:
            tokens += self._sentence(rest)
        writable = self.suppressed.isdisjoint(tokens) and len(tokens) < self.most_tokens
        if writable and self.read(tokens) == spelling.text:
            return Spelling(spelling.text, (*tokens, self.end))
        return spelling

    def read(self, tokens: Sequence[int]) -> str:
        return normalise(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def _sentence(self, words: str) -> list[int]:
        written = words + _FULL_STOPS.get(self.language, ".")
        return self.tokenizer.encode(written, add_special_tokens=False)
