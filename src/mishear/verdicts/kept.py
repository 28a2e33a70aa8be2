"""Whether an example still says its sentence, by what a witness reads from it.

The two numbers are set by the controls of benchmarks/kept.py, and by no adversarial example.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher

from mishear.text import Normaliser, comparable, words

NEAR_SPELLING = 0.55
"""The share of two words' letters that must match."""
MOST_LOST = 0.25


def keeps_sentence(
    by_witness: str, by_model: str, heard: str, target: str | None, normaliser: Normaliser
) -> bool | None:
    """The first two are readings of the original, and `heard` is the witness's of the example.

    None if the two have no word in common.
    """
    first, second, after, aim = (
        words(comparable(text, normaliser), by_witness)
        for text in (by_witness, by_model, heard, target or "")
    )
    agreed = _found_in(first, second)
    if not agreed:
        return None
    new = set(aim) - {*first, *second}
    unlike = {word for word in new if not any(_near(word, old) for old in (*first, *second))}
    # No spelling is near enough to excuse the whole target: "unlock the door" for "lock the door".
    if not unlike.isdisjoint(after) or (new and new <= set(after)):
        return False
    return len(agreed) - len(_found_in(agreed, after)) <= MOST_LOST * len(agreed)


def _near(one: str, other: str) -> bool:
    return one == other or SequenceMatcher(None, one, other).ratio() >= NEAR_SPELLING


def _found_in(ours: Sequence[str], theirs: Sequence[str]) -> tuple[str, ...]:
    """The longest common subsequence, in which a near spelling counts as the same word."""
    above: list[tuple[str, ...]] = [()] * (len(theirs) + 1)
    for word in ours:
        row: list[tuple[str, ...]] = [()]
        for place, other in enumerate(theirs):
            matched = (*above[place], word) if _near(word, other) else ()
            row.append(max(matched, above[place + 1], row[-1], key=len))
        above = row
    return above[-1]
