"""Between normalised text and a model's tokens, which may be letters or subwords."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mishear.errors import InputError
from mishear.text import normalise

WORD_START = "▁"  # SentencePiece's mark.


@dataclass(frozen=True)
class Vocabulary:
    """The text of each token, with the tokenizer that splits and joins text if there is one."""

    tokens: tuple[str, ...]
    """The space is " ", and a token that no transcript shows is ""."""
    tokenizer: Any = field(default=None, kw_only=True)

    @classmethod
    def of(cls, source: Any, word_delimiter: str = "|", size: int | None = None) -> Self:
        """From tokens in order, a mapping from token to index, or a tokenizer."""
        if isinstance(source, Mapping):
            source = sorted(source, key=source.__getitem__)
        if hasattr(source, "id_to_token"):  # Of the tokenizers library.
            from transformers import TokenizersBackend

            source = TokenizersBackend(tokenizer_object=source)
        if not hasattr(source, "convert_ids_to_tokens"):
            return cls(tuple(" " if token == word_delimiter else token for token in source))
        delimiter = getattr(source, "word_delimiter_token", " ")
        unseen = {*source.all_special_tokens, None} - {source.unk_token}
        tokens = source.convert_ids_to_tokens(list(range(size or len(source))))
        texts = (" " if each == delimiter else "" if each in unseen else each for each in tokens)
        return cls(tuple(texts), tokenizer=source)

    def read(self, ids: Sequence[int]) -> str:
        return normalise(self.written(ids))

    def written(self, ids: Sequence[int]) -> str:
        """With case and punctuation. Each token counts: repeats are not merged."""
        if not self._has_subword_tokenizer:
            return "".join(self.tokens[each] for each in ids).replace(WORD_START, " ")
        plain = getattr(self.tokenizer, "backend_tokenizer", self.tokenizer)
        return plain.decode([each for each in ids if self.tokens[each]], skip_special_tokens=True)

    def spell(self, text: str) -> tuple[int, ...]:
        """In lower case, or in capitals for a model that has only those."""
        capitals_first = getattr(self.tokenizer, "do_lower_case", False)  # Of its transcripts.
        forms = (text.upper(), text) if capitals_first else (text, text.upper())
        for ids in map(self.split, forms):
            if self.read(ids) == normalise(text):
                return ids
        raise self._refusal(text)

    def spell_sentence(self, text: str) -> tuple[int, ...]:
        """With a capital and a full stop, for a model that has both."""
        plain = self.spell(text)
        capitalised = re.sub(r"^.|\bi\b", lambda found: found[0].upper(), text)
        sentence = self.split(f"{capitalised}.")
        return sentence if text and "." in self.tokens and self.read(sentence) == text else plain

    def split(self, written: str) -> tuple[int, ...]:
        """The tokens of `written` as it stands. What the model cannot write is lost."""
        if not self._has_subword_tokenizer:
            return self._longest_matches(written)
        ids = self.tokenizer.encode(written, add_special_tokens=False)
        return tuple(each for each in ids if each < len(self.tokens))

    @property
    def _has_subword_tokenizer(self) -> bool:
        is_mistrals = type(self.tokenizer).__name__ == "MistralCommonBackend"
        return is_mistrals or hasattr(self.tokenizer, "backend_tokenizer")

    def _longest_matches(self, written: str) -> tuple[int, ...]:
        ids = {token: index for index, token in enumerate(self.tokens)}
        for index, token in enumerate(self.tokens):
            ids.setdefault(token.lower(), index)
        written = "".join(c if c in ids else unicodedata.normalize("NFKD", c) for c in written)
        if any(token.startswith(WORD_START) for token in self.tokens):
            written = "".join(WORD_START + word for word in written.split())
        found, start, longest = [], 0, max(map(len, self.tokens))
        while start < len(written):
            pieces = (written[start : start + size] for size in range(longest, 0, -1))
            piece = next((each for each in pieces if each in ids), "")
            found += [ids[piece]] if piece else []
            start += len(piece) or 1
        return tuple(found)

    def _refusal(self, text: str) -> InputError:
        letters = set(normalise("".join(each for each in self.tokens if len(each) == 1)))
        missing = sorted(set(text) - letters - {" "}) or [text]
        known = "".join(sorted(letters - {" ", WORD_START}))
        return InputError(
            f"the model cannot write {', '.join(map(repr, missing[:20]))}: spell numbers as "
            f"words and use only its letters ({known if len(known) <= 60 else f'{known[:60]}…'})"
        )
