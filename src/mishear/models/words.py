"""A loss for each word of a sentence, so that a search can pick the words that break easily.

A search view may have a method `by_word()`. It returns a view whose losses are [clips, words], in
float64: for each word of the target, minus the log of the chance that it is read right. Rows are
padded with zeros. Its transcripts are what the decoder writes when it is left to itself.

That view may have a method `anchored(target, clean)`, which a search calls once with the clean
clip. It returns the target that the view is then given.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from mishear.models.base import SearchView
from mishear.text import words

NEVER = -1e4
"""A log-probability; a true -inf would give NaN gradients."""


def by_word(view: SearchView) -> SearchView | None:
    """None for a view that has only one loss for the whole sentence."""
    return view.by_word() if hasattr(view, "by_word") else None


def anchored(view: SearchView, target: Any, clean: Tensor) -> Any:
    return view.anchored(target, clean) if hasattr(view, "anchored") else target


def owners(tokens: Sequence[int], read: Callable[[Sequence[int]], str]) -> list[int]:
    """The place of the word that each token is part of."""
    whole = read(tokens)
    return [max(len(words(read(tokens[: i + 1]), whole)), 1) - 1 for i in range(len(tokens))]
