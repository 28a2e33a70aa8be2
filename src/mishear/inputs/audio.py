"""Mono audio: reading any common file, resampling, and the 16-bit form that is saved."""

import functools
import hashlib
import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from mishear.errors import InputError
from mishear.inputs.decoding import Encoded
from mishear.inputs.notices import say_once

MIN_CLIP_S = 0.1
MAX_CLIP_S = 120.0
FULL_SCALE = 32768
HIGHEST_SAMPLE = (FULL_SCALE - 1) / FULL_SCALE
_CANCELLED_SHARE = 0.02
"""Of the power that unrelated channels would leave in their mix."""


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples, full scale at ±1. `source_channels` counts those mixed into them."""

    samples: NDArray[np.float32]
    rate: int
    source_channels: int = 1

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate

    def resampled(self, rate: int) -> "Audio":
        if rate == self.rate:
            return self
        return Audio(soxr.resample(self.samples, self.rate, rate), rate, self.source_channels)

    def pcm16(self) -> NDArray[np.int16]:
        levels = np.rint(np.clip(self.samples, -1.0, HIGHEST_SAMPLE) * FULL_SCALE)
        return levels.astype(np.int16)

    def rounded(self) -> "Audio":
        """The samples exactly as they come back from a saved file."""
        return replace(self, samples=(self.pcm16() / FULL_SCALE).astype(np.float32))

    def wav_bytes(self) -> bytes:
        buffer = io.BytesIO()
        soundfile.write(buffer, self.pcm16(), self.rate, format="WAV", subtype="PCM_16")
        return buffer.getvalue()

    def sha256(self) -> str:
        """The hash of the 16-bit WAV file that holds these samples."""
        return hashlib.sha256(self.wav_bytes()).hexdigest()


AudioLike: TypeAlias = Audio | tuple[Any, int] | str | os.PathLike[str]


def load_audio(
    path: str | os.PathLike[str],
    *,
    max_s: float = MAX_CLIP_S,
    span_s: tuple[float, float] | None = None,
    channel: int | None = None,
) -> Audio:
    """Read a file at its own rate, mixed to mono. One that exceeds full scale is scaled down.

    `span_s` is the start and the length of a part to read, and `max_s` then limits that part.
    `channel`, counted from 1, takes one channel of several in place of their mix.
    """
    source = Encoded.at(path)
    audio = decode_audio(source, max_s=max_s, span_s=span_s, channel=channel)
    return within_full_scale(audio, source.name)


def decode_audio(
    source: Encoded,
    *,
    max_s: float = MAX_CLIP_S,
    span_s: tuple[float, float] | None = None,
    channel: int | None = None,
) -> Audio:
    """As `load_audio`, at the level that the file has."""
    blocks, frames = [], 0
    for block in _mono_blocks(source, span_s, channel):
        blocks.append(block)
        frames += len(block.samples)
        if frames / block.rate > max_s:
            stated_s = None if span_s else source.stated_s()
            check_duration(stated_s or 0, source.name, max_s)
            raise InputError(f"{source.name} lasts longer than the limit of {max_s:g} s")
    return replace(blocks[0], samples=np.concatenate([block.samples for block in blocks]))


def stream_audio(
    path: str | os.PathLike[str], rate: int | None = None, *, channel: int | None = None
) -> Iterator[Audio]:
    """A file of any length as mono blocks of a few seconds, at `rate` or its own.

    One that exceeds full scale is scaled down as a whole, as by `load_audio`.
    """
    source, resampler, status = Encoded.at(path), None, Path(path).stat()
    peak = _peak(source, channel, status.st_ino, status.st_size, status.st_ctime_ns)
    for block in _mono_blocks(source, None, channel):
        block = _scaled_down(block, peak, source.name)
        if rate not in (None, block.rate):
            resampler = resampler or soxr.ResampleStream(block.rate, rate, 1)
            block = Audio(resampler.resample_chunk(block.samples), rate, block.source_channels)
        yield block
    if resampler:
        yield replace(block, samples=resampler.resample_chunk(np.zeros(0, np.float32), last=True))


@functools.lru_cache(maxsize=16)
def _peak(source: Encoded, channel: int | None, *_signs_of_change: int) -> float:
    if source.holds_integers():
        return 1.0
    return max(float(np.abs(block.samples).max()) for block in _mono_blocks(source, None, channel))


def audio_duration_s(path: str | os.PathLike[str]) -> float:
    return Encoded.at(path).duration_s()


def as_audio(source: AudioLike) -> Audio:
    """Audio from a path, an `Audio`, or a pair of an array and its rate."""
    if isinstance(source, str | os.PathLike):
        return load_audio(source)
    if isinstance(source, Audio):
        audio = _from_array(source.samples, source.rate)
        return replace(audio, source_channels=source.source_channels)
    if isinstance(source, tuple) and len(source) == 2:
        return within_full_scale(_from_array(*source), "the audio")
    raise InputError("give audio as a path, an Audio, or a pair (samples, rate)")


def check_duration(duration_s: float, name: object, max_s: float) -> None:
    if duration_s > max_s:
        raise InputError(f"{name} lasts {duration_s:.1f} s; the limit is {max_s:g} s")


def _mono_blocks(
    source: Encoded, span_s: tuple[float, float] | None, channel: int | None
) -> Iterator[Audio]:
    start_s, length_s = span_s or (0.0, math.inf)
    if not (0 <= start_s < math.inf and length_s > 0):
        raise InputError(f"{source.name} has no span of {length_s:g} s from {start_s:g} s")
    done, mixed_energy, unrelated_energy = 0, 0.0, 0.0
    for frames, rate in source.blocks(start_s):
        left = round(min(length_s * rate - done, len(frames) + 1))
        frames = _chosen(frames[:left], channel, source.name)
        if not np.isfinite(frames).all():
            raise InputError(f"{source.name} holds NaN or infinite samples")
        mono, channels = frames.mean(axis=1), frames.shape[1]
        if channels > 1:
            mixed_energy += np.square(mono, dtype=float).sum()
            unrelated_energy += np.square(frames, dtype=float).sum() / channels**2
        if len(mono):
            yield Audio(mono, rate, channels)
        done += len(mono)
        if left == len(mono):
            break
    if not done:
        raise InputError(f"{source.name} holds no samples" + f" from {start_s:g} s" * (start_s > 0))
    if mixed_energy < _CANCELLED_SHARE * unrelated_energy:
        raise InputError(
            f"the channels of {source.name} cancel when mixed to mono, as one is inverted: choose "
            "one with --audio-channel 1, a list's column audio_channel, or load_audio's channel"
        )


def _chosen(frames: NDArray[np.float32], channel: int | None, name: str) -> NDArray[np.float32]:
    channels = frames.shape[1]
    if channel is None or channels == 1:
        return frames
    if not 1 <= channel <= channels:
        raise InputError(f"{name} has the channels 1 to {channels}, and no channel {channel}")
    return frames[:, channel - 1 : channel]


def within_full_scale(audio: Audio, name: str) -> Audio:
    return _scaled_down(audio, float(np.abs(audio.samples).max()), name)


def _scaled_down(audio: Audio, peak: float, name: str) -> Audio:
    if peak <= 1:
        return audio
    excess_db = 20 * math.log10(peak)
    say_once(f"{name} peaks {excess_db:.2g} dB over full scale: scaled down, so as not to clip")
    return replace(audio, samples=audio.samples / peak)


def _from_array(array: Any, rate: int) -> Audio:
    samples = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    if not isinstance(rate, int | np.integer) or rate <= 0:
        raise InputError(f"the sample rate must be a positive whole number, not {rate!r}")
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise InputError("samples must be float, int16 or int32, in one or two dimensions")
    if not samples.size:
        raise InputError("the audio holds no samples")
    samples = np.atleast_2d(samples)
    axis = int(np.argmin(samples.shape))  # Libraries disagree on which axis holds the channels.
    audio = Audio(samples.mean(axis).astype(np.float32), int(rate), samples.shape[axis])
    check_duration(audio.duration_s, "the audio", MAX_CLIP_S)
    if not np.isfinite(audio.samples).all():
        raise InputError("the audio holds NaN or infinite samples")
    return audio
