"""The seeded choice of clips: N that the models transcribe correctly, within a length range."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from mishear.errors import InputError
from mishear.experiments.plan import Selection
from mishear.inputs.clip import Clip
from mishear.text import Normaliser, comparable

ClipReader: TypeAlias = Callable[[Sequence[Clip]], list[list[str | None]]]
"""For each clip, what each model reads from it; None where a model refuses it."""

_CLIPS_A_ROUND = 256


def select_clips(
    clips: Sequence[Clip],
    selection: Selection,
    seed: int,
    transcribe: ClipReader,
    normaliser: Normaliser = "basic",
) -> tuple[list[Clip], dict[str, int]]:
    """The clips to attack, in the data set's order, and counts that account for every listed one.

    An unreadable clip that the draw meets is returned too, so that it gets its row, but it does
    not count towards the number asked for.
    """
    if selection == Selection():
        return list(clips), {"listed": len(clips), "chosen": len(clips)}
    if selection.correct and not any(clip.text for clip in clips):
        raise InputError("select.correct needs transcripts, and the data set has no text")
    fates: dict[int, str] = {}
    eligible = _draw(clips, selection, seed, fates)
    missing = selection.clips or len(clips)
    while drawn := list(itertools.islice(eligible, min(missing, _CLIPS_A_ROUND))):
        readings = transcribe([clips[i] for i in drawn]) if selection.correct else [[]] * len(drawn)
        for index, transcripts in zip(drawn, readings, strict=True):
            text = comparable(clips[index].text or "", normaliser)
            correct = all(
                each is not None and comparable(each, normaliser) == text for each in transcripts
            )
            fates[index] = "chosen" if correct else "misread"
            missing -= correct
    tally = Counter(fates.get(index, "not_drawn") for index in range(len(clips)))
    counts = {"listed": len(clips), "chosen": 0, **dict(sorted(tally.items()))}
    if counts["chosen"] < (selection.clips or 1):
        raise InputError(
            f"select asks for {selection.clips or 'at least 1'} of the clips, and too few qualify: "
            + describe_counts(counts)
        )
    kept = sorted(index for index, fate in fates.items() if fate in ("chosen", "unreadable"))
    return [clips[index] for index in kept], counts


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {fate.replace('_', ' ')}" for fate, count in counts.items())


def _draw(
    clips: Sequence[Clip], selection: Selection, seed: int, fates: dict[int, str]
) -> Iterator[int]:
    """Indices of eligible clips in a seeded order; the others get their fate as they are met."""

    # Each clip's place follows from its own name: the list's order does not matter, a larger
    # number keeps the clips of a smaller one, and no file is opened before its turn.
    def place(index: int) -> tuple[bytes, str, int]:
        lot = json.dumps([seed, clips[index].path.stem, clips[index].part])
        return hashlib.sha256(lot.encode()).digest(), clips[index].name, index

    excluded = set(selection.exclude)
    fates |= {index: "excluded" for index, clip in enumerate(clips) if clip.name in excluded}
    for index in sorted(set(range(len(clips))) - fates.keys(), key=place):
        if obstacle := _obstacle(clips[index], selection):
            fates[index] = obstacle
        else:
            yield index


def _obstacle(clip: Clip, selection: Selection) -> str | None:
    try:
        duration_s = clip.duration_s()
        if duration_s < selection.min_s:
            return "too_short"
        if selection.max_s is not None and duration_s > selection.max_s:
            return "too_long"
        if selection.correct and not clip.text:
            return "without_text"
        if selection.correct or selection.clips:
            clip.load()
    except InputError:
        return "unreadable"
    return None
