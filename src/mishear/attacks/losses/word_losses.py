"""The views of a search that spends its change on the words that are the easiest to make wrong."""

from collections.abc import Sequence
from dataclasses import replace

from mishear.models.base import Recogniser, SearchOptions, SearchView
from mishear.models.decoding.view import DecodingView
from mishear.models.words import by_word
from mishear.verdicts.goals import Goal


def word_views(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    """A model with one loss for the sentence keeps it, and is asked itself what it reads."""
    if options.precision == "auto":  # bfloat16 rounds away a change 50 dB under the speech.
        options = replace(options, precision="float32")
    cheapest = model.search_views(options)[0]
    words = by_word(cheapest) or DecodingView(cheapest, model)
    return [words] if isinstance(words, DecodingView) else [words, DecodingView(words, model)]
