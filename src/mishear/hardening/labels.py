"""What a stretch of a clip says. A data set's text has no times, and a style of its own."""

import difflib
import itertools
import re

from mishear.text import comparable, normalise, normaliser_for

_ANCHOR_WORDS, _MOST_MENDED_WORDS = 2, 4


def mended(reading: str, text: str | None) -> str:
    """The model's `reading` of a stretch, with the words of the clip's `text` where it misread.

    Only a gap between two runs of shared words is mended, since the stretch's ends are unknown.
    """
    written, said = reading.split(), normalise(text or "").split()
    matcher = difflib.SequenceMatcher(None, list(map(normalise, written)), said, autojunk=False)
    runs, how = matcher.get_matching_blocks()[:-1], normaliser_for(None, said)
    for before, after in reversed(list(itertools.pairwise(runs))):
        gap, right = slice(before.a + before.size, after.a), said[before.b + before.size : after.b]
        is_anchored = max(before.size, after.size) >= _ANCHOR_WORDS
        is_short = max(len(written[gap]), len(right)) <= _MOST_MENDED_WORDS
        wrong, meant = " ".join(written[gap]), " ".join(right)
        if is_anchored and is_short and comparable(wrong, how) != comparable(meant, how):
            written[gap] = _styled(meant, wrong, reading).split()
    return reading[: len(reading) - len(reading.lstrip())] + " ".join(written)


def _styled(words: str, replaced: str, reading: str) -> str:
    """In the reading's case, with the first capital and the closing punctuation of `replaced`."""
    if reading.isupper():
        words = words.upper()
    elif not reading.islower():
        words = re.sub(r"\bi\b", "I", words) if words.isascii() else words
        words = words[:1].upper() + words[1:] if replaced[:1].isupper() else words
    return words and words + replaced[len(replaced.rstrip(".,;:?!")) :]
