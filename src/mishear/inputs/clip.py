"""One recording of a data set, which is read only when it is used."""

import io
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from mishear.errors import InputError
from mishear.inputs.audio import Audio, decode_audio, within_full_scale
from mishear.inputs.decoding import Encoded
from mishear.inputs.manifests import located
from mishear.inputs.notices import named_errors
from mishear.inputs.parquet import audio_cell

_ROUNDING_S = 0.01


@dataclass(frozen=True)
class Clip:
    """One row of a data set. Its file may be missing or unreadable: that shows when it is used."""

    name: str
    path: Path
    text: str | None = None
    target: str | None = None
    span_s: tuple[float, float] | None = None
    """Start and length, where the clip is a part of its file."""
    example: Path | None = None
    """An adversarial example that was made of this clip elsewhere."""
    speaker: str | None = None
    row: int | None = None
    """Where `path` is a parquet file."""
    audio_channel: int | None = None
    listed_s: float | None = None
    """The length that a list gives without a start. A longer file is cut to it."""

    @property
    def part(self) -> tuple[object, ...] | None:
        """What tells this clip from others in its file, as JSON values."""
        if self.row is None and self.audio_channel is None:
            return self.span_s
        return self.span_s, self.row, self.audio_channel

    def load(self) -> Audio:
        source = self._source()
        return within_full_scale(self._decoded(source), source.name)

    def _decoded(self, source: Encoded) -> Audio:
        if self.listed_s is None:
            return decode_audio(source, span_s=self.span_s, channel=self.audio_channel)
        # Most lists give each file's whole length, rounded: that cuts nothing off.
        longest_s = self.listed_s + _ROUNDING_S
        audio = decode_audio(source, span_s=(0.0, longest_s), channel=self.audio_channel)
        if len(audio.samples) < round(longest_s * audio.rate):
            return audio
        return replace(audio, samples=audio.samples[: round(self.listed_s * audio.rate)])

    def duration_s(self) -> float:
        """Without decoding, so that long lists are quick."""
        source = self._source()
        start_s, length_s = self.span_s or (0.0, math.inf)
        if length_s < math.inf:
            return length_s
        return max(0.0, min(source.duration_s() - start_s, self.listed_s or math.inf))

    def rate(self) -> int:
        return decode_audio(self._source(), span_s=(0.0, _ROUNDING_S), channel=1).rate

    def _source(self) -> Encoded:
        if self.row is None:
            return Encoded.at(self.path)
        held = audio_cell(self.path, self.row)
        if isinstance(held.get("bytes"), bytes) and held["bytes"]:
            return Encoded(self.name, held["bytes"])
        if held.get("array"):
            with named_errors(self.name, ValueError, TypeError, soundfile.LibsndfileError):
                return Encoded(self.name, _as_wav(held["array"], held["sampling_rate"]))
        if held.get("path"):
            return Encoded.at(located(held["path"], self.path.parent))
        raise InputError(f"{self.name} holds neither an audio file nor samples with their rate")


def _as_wav(values: list[Any], rate: Any) -> bytes:
    """Samples from a table, in the form in which a span or a channel can be read from them."""
    if not (isinstance(rate, int | float) and 1 <= rate < 2**31):
        raise InputError("its samples have no rate: add a column sampling_rate")
    samples = np.asarray(values)
    if samples.dtype.kind == "i":  # Tables widen 16 bits, and that little of 32 would be silence.
        samples = samples / (2**15 if np.abs(samples).max() <= 2**15 else 2**31)
    if samples.ndim == 2 and len(samples) < samples.shape[1]:
        samples = samples.T
    wav = io.BytesIO()
    soundfile.write(wav, samples.astype(np.float32), round(rate), "FLOAT", format="WAV")
    return wav.getvalue()
