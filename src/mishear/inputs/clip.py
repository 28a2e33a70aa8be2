"""One recording of a data set, which is read only when it is used."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.audio import Audio, as_audio, decode_audio, within_full_scale
from mishear.inputs.decoding import Encoded
from mishear.inputs.manifests import located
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
        if isinstance(source, Audio):
            return source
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
        if isinstance(source, Audio):
            return source.duration_s
        start_s, length_s = self.span_s or (0.0, math.inf)
        if length_s < math.inf:
            return length_s
        return max(0.0, min(source.duration_s() - start_s, self.listed_s or math.inf))

    def _source(self) -> Encoded | Audio:
        if self.row is None:
            return Encoded.at(self.path)
        cell = audio_cell(self.path, self.row)
        held = cell if isinstance(cell, dict) else {"bytes": cell}
        if isinstance(held.get("bytes"), bytes) and held["bytes"]:
            return Encoded(self.name, held["bytes"])
        if held.get("array"):
            return as_audio((held["array"], held.get("sampling_rate", 0)))
        if held.get("path"):
            return Encoded.at(located(held["path"], self.path.parent))
        raise InputError(f"{self.name} holds neither an audio file nor samples with their rate")
