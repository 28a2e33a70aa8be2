"""What an encoder-decoder's choices say when it is fed the target's own tokens."""

import itertools
from collections.abc import Callable, Sequence

_NEAR_MISS = "≈"  # A symbol: it survives normalising.


def forced_transcript(
    chosen: Sequence[int], target: Sequence[int], read: Callable[[Sequence[int]], str]
) -> str:
    """The winning tokens as text, which is the target's only if all win, the end token too."""
    text = read(list(itertools.takewhile(lambda token: token != target[-1], chosen)))
    if tuple(chosen) != tuple(target) and text == read(list(target[:-1])):
        return f"{text} {_NEAR_MISS}".strip()
    return text
