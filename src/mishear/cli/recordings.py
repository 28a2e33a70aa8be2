"""An audio file that a command is given: checked before the model loads, and read after."""

from dataclasses import replace
from pathlib import Path

from mishear.channel.codecs import TELEPHONE_RATE
from mishear.cli.output import note
from mishear.errors import InputError
from mishear.inputs.audio import MAX_CLIP_S, Audio, audio_duration_s, load_audio, stream_audio
from mishear.verdicts.recording import Recording
from mishear.verdicts.spans import check_span_fits


class GivenAudio:
    def __init__(
        self, path: Path, span_s: tuple[float, float] | None = None, channel: int | None = None
    ) -> None:
        self._path, self._span_s, self._channel = path, span_s, channel
        if span_s:
            check_span_fits(span_s, audio_duration_s(path), path)
            self._audio = sample_of(path, channel)
        elif (duration_s := audio_duration_s(path)) > MAX_CLIP_S:
            raise InputError(
                f"{path} lasts {duration_s:.1f} s; the limit is {MAX_CLIP_S:g} s: "
                "choose a part with --span START END"
            )
        else:
            self._audio = load_audio(path, channel=channel)

    def read(self, rate: int) -> Audio | Recording:
        """All of it: a `Recording` if there is a span."""
        return Recording.open(self._path, rate, self._channel) if self._span_s else self._audio

    def clip(self, rate: int) -> Audio:
        """The span alone, if there is one."""
        if self._span_s is None:
            return self._audio
        span = slice(*(round(time_s * rate) for time_s in self._span_s))
        return Recording.open(self._path, rate, self._channel).read(span)

    def note(self, rate: int, channel: str | None) -> None:
        note_conversion(self._path, self._audio, rate, channel)


def sample_of(path: Path, channel: int | None) -> Audio:
    """One sample in the file's form, once a clip or a long recording's opening has been read."""
    if audio_duration_s(path) > MAX_CLIP_S:
        audio = next(stream_audio(path, channel=channel))
    else:
        audio = load_audio(path, channel=channel)
    return replace(audio, samples=audio.samples[:1].copy())


def note_conversion(path: Path, audio: Audio, rate: int, channel: str | None = None) -> None:
    """Say how the file was changed for a model of `rate`, behind the named `channel`."""
    changes = []
    if audio.source_channels > 1:
        changes.append(f"mixed {audio.source_channels} channels to mono")
    if audio.rate != rate:
        changes.append(f"resampled from {audio.rate} Hz to {rate} Hz")
    if changes:
        note(f"{path}: {' and '.join(changes)}")
    if audio.rate == TELEPHONE_RATE and str(channel).lower() != "telephone":
        note(
            f"{path} has the rate of a phone line. If the model listens to one, attack and check "
            "with --channel telephone: other examples seldom survive it."
        )
