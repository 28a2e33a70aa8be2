"""Some seconds of a long recording, and the way back from them to the whole."""

import math
import os
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mishear.errors import InputError
from mishear.inputs.audio import MAX_CLIP_S, Audio, audio_duration_s, check_duration, stream_audio
from mishear.verdicts.results import MAX_RECORDING_S, Result, Verdict

_Judged = TypeVar("_Judged", bound=Verdict)
_END_SLACK_S = 0.01
"""Players round a file's length to hundredths, so an end that is read from one may lie past it."""


def check_span(path: str | os.PathLike[str], span_s: tuple[float, float]) -> None:
    """Refuse what can be refused without a model, and without decoding the file."""
    start_s, end_s = span_s
    if not 0 <= start_s < end_s < math.inf:
        raise InputError(
            f"--span takes seconds as START END, with 0 <= START < END, not {start_s:g} {end_s:g}"
        )
    check_duration(end_s - start_s, "the span", MAX_CLIP_S)
    duration_s = audio_duration_s(path)
    check_duration(duration_s, str(path), MAX_RECORDING_S)
    if end_s > duration_s + _END_SLACK_S:
        raise InputError(f"the span ends at {end_s:g} s, and {path} lasts {duration_s:.2f} s")


@dataclass(frozen=True)
class Excerpt:
    """Audio to work on: a span of a recording, or with no span all of it."""

    whole: Audio
    span_s: tuple[float, float] | None = None

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        span_s: tuple[float, float],
        rate: int,
        channel: int | None = None,
    ) -> "Excerpt":
        """The whole is resampled and rounded first, so that a saved file has the same span."""
        blocks = [block.rounded() for block in stream_audio(path, rate, channel=channel)]
        samples = np.concatenate([block.samples for block in blocks])
        return cls(replace(blocks[0], samples=samples), span_s)

    @property
    def clip(self) -> Audio:
        return replace(self.whole, samples=self.whole.samples[self._samples])

    def in_whole(self, result: Result) -> Result:
        """The result of an attack on `clip`, with the rest of the recording around its example."""
        if self.span_s is None:
            return result
        samples = self.whole.samples.copy()
        samples[self._samples] = result.audio.samples
        changed = Excerpt(Audio(samples, self.whole.rate), self.span_s)
        return changed.named_in(replace(result, audio=changed.whole), self)

    def named_in(self, verdict: _Judged, original: "Excerpt | None") -> _Judged:
        """The verdict on `clip`, with the span and the hashes of the whole files."""
        if self.span_s is None:
            return verdict
        return replace(
            verdict,
            span_s=list(self.span_s),
            input_sha256=original.whole.sha256() if original else None,
            output_sha256=self.whole.sha256(),
        )

    @property
    def _samples(self) -> slice:
        if self.span_s is None:
            return slice(None)
        return slice(*(round(time_s * self.whole.rate) for time_s in self.span_s))
