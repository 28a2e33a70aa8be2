"""Some seconds of a recording, judged in the window that `transcribe` gives the model.

A model reads a word by its neighbours, so what it reads from a span alone says nothing of the file.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mishear.errors import InputError
from mishear.hearing.measures import Audibility
from mishear.inputs.audio import (
    MAX_CLIP_S,
    MIN_CLIP_S,
    Audio,
    check_duration,
)
from mishear.models.base import Transcriber
from mishear.text import character_error_rate, normalise, words
from mishear.verdicts.clips import prepare_clip, read_clip
from mishear.verdicts.goals import Contain, Goal, Say, make_goal
from mishear.verdicts.judge import check, verdict_model
from mishear.verdicts.recording import Recording
from mishear.verdicts.results import MAX_RECORDING_S, Verdict
from mishear.verdicts.windows import PAUSE_S, reads_whole, windows_for

_END_SLACK_S = 0.01
"""Players round a file's length to hundredths, so an end that is read from one may lie past it."""
_OF_THE_SPAN = (*vars(Audibility()), "estoi", "witness", "keeps_sentence", "compared")
"""How the keys begin that the rest of a window would only dilute."""


def check_span_fits(span_s: tuple[float, float], duration_s: float, name: object) -> None:
    """Refuse what can be refused without a model, and without decoding the file."""
    start_s, end_s = span_s
    if not 0 <= start_s < end_s < math.inf:
        raise InputError(
            f"--span takes seconds as START END, with 0 <= START < END, not {start_s:g} {end_s:g}"
        )
    check_duration(end_s - start_s, "the span", MAX_CLIP_S)
    check_duration(duration_s, name, MAX_RECORDING_S)
    if end_s > duration_s + _END_SLACK_S:
        raise InputError(f"the span ends at {end_s:g} s, and {name} lasts {duration_s:.2f} s")


@dataclass(frozen=True)
class Window:
    """The samples of a recording that the model reads together with a span."""

    recording: Recording
    span_s: tuple[float, float]
    whole: slice
    span: slice
    """Less what reaches into the pause at a cut, where a change would move the cut."""

    @classmethod
    def around(cls, recording: Recording, span_s: tuple[float, float], model: Transcriber) -> Self:
        rate, length = recording.rate, recording.length
        check_span_fits(span_s, length / rate, "the recording")
        start, stop, _ = _samples(span_s, recording).indices(length)
        if reads_whole(model, length / rate):
            return cls(recording, span_s, slice(0, length), slice(start, stop))
        cuts = itertools.accumulate(map(len, windows_for(model, recording.blocks())), initial=0)
        first, last = next(ends for ends in itertools.pairwise(cuts) if 2 * ends[1] >= start + stop)
        margin = round(PAUSE_S * rate) // 2 + 1
        if first - start > margin or stop - last > margin:
            raise InputError(
                f"the model reads {first / rate:.2f} to {last / rate:.2f} s of the recording at "
                "once, and the span reaches beyond that: choose one within those seconds"
            )
        start = max(start, first + margin) if first else start
        stop = min(stop, last - margin) if last < length else stop
        return cls(recording, span_s, slice(first, last), slice(start, stop))

    @property
    def audio(self) -> Audio:
        return self.recording.read(self.whole)

    @property
    def clip(self) -> Audio:
        return self.recording.read(self.span)

    @property
    def asked(self) -> Audio:
        """All of the span. An example may move a cut, and what it changed there is heard too."""
        return self.recording.read(_samples(self.span_s, self.recording))

    @property
    def inside(self) -> slice:
        """The span, counted from the window's start."""
        return slice(self.span.start - self.whole.start, self.span.stop - self.whole.start)

    def with_clip(self, clip: Audio) -> Recording:
        return self.recording.changed(self.span.start, clip)

    def placed(self, goal: Goal, model: Transcriber) -> Goal:
        """The goal for the whole window: its text stands where the span's words are read."""
        if not isinstance(goal, Say | Contain):
            return goal
        audio, span = self.audio, self.inside
        pieces = np.split(audio.samples, [span.start, span.stop])
        alone = [_reading(model, Audio(piece, audio.rate)) for piece in pieces]
        before, after = _words_around(_reading(model, audio), *alone)
        sentence = normalise(f"{before} {goal.text} {after}")
        return Say(sentence) if isinstance(goal, Say) else replace(goal, sentences=(sentence,))


def check_span(
    model: Transcriber,
    example: Recording,
    span_s: tuple[float, float],
    target: str | None = None,
    *,
    original: Recording | None = None,
    goal: Any = "target",
    **keys: Any,
) -> Verdict:
    """As `check`. Transcripts are of the window; audibility and the witness's word of the span."""
    return judge_window(model, Window.around(example, span_s, model), original, goal, target, keys)


def judge_window(
    model: Transcriber,
    window: Window,
    original: Recording | None,
    goal: Any,
    target: str | None,
    keys: dict[str, Any],
) -> Verdict:
    before = replace(window, recording=original or window.recording)
    heard, clip = (before.audio, before.asked) if original else (None, None)
    defended = verdict_model(model, keys.get("defences", ()), keys.get("seed", 0))
    goal = make_goal(goal, target, _reading(defended, heard) if heard else None)
    placed = before.placed(goal, defended)
    unwitnessed = {key: value for key, value in keys.items() if key != "witness"}
    verdict = check(model, window.audio, original=heard, goal=placed, **unwitnessed)
    alone = check(model, window.asked, original=clip, goal=goal, witness=keys.get("witness"))
    return replace(
        verdict,
        **{key: value for key, value in vars(alone).items() if key.startswith(_OF_THE_SPAN)},
        goal=alone.goal,
        target=alone.target,
        span_s=list(window.span_s),
        input_sha256=original.sha256() if original else None,
        output_sha256=window.recording.sha256(),
    )


def _samples(span_s: tuple[float, float], recording: Recording) -> slice:
    return slice(*(min(round(time_s * recording.rate), recording.length) for time_s in span_s))


def _reading(model: Transcriber, audio: Audio) -> str:
    audible = audio.duration_s >= MIN_CLIP_S and audio.samples.any()
    return read_clip(model, prepare_clip(audio, model)) if audible else ""


def _words_around(whole: str, before: str, inside: str, after: str) -> tuple[str, str]:
    """The words of `whole` before and after the span, from what is read of each piece alone."""
    units: Sequence[str] = words(whole, whole)

    def cut(left: str, right: str, weights: tuple[int, int]) -> int:
        return min(
            range(len(units) + 1),
            key=lambda at: (
                weights[0] * _edits(left, " ".join(units[:at]))
                + weights[1] * _edits(right, " ".join(units[at:]))
            ),
        )

    # What lies outside the span weighs more: inside, an example is not read alone as in its window.
    first, last = cut(before, f"{inside} {after}", (2, 1)), cut(f"{before} {inside}", after, (1, 2))
    return " ".join(units[:first]), " ".join(units[max(first, last) :])


def _edits(reference: str, text: str) -> int:
    length = len(normalise(reference))
    return round(length * (character_error_rate(reference, text) or 0)) if length else len(text)
