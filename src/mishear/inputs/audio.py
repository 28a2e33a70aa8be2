"""Mono audio: reading any common file, resampling, and the 16-bit form that is saved."""

import hashlib
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from mishear.errors import InputError, first_line, import_extra

MAX_CLIP_S = 120.0
FULL_SCALE = 32768
HIGHEST_SAMPLE = (FULL_SCALE - 1) / FULL_SCALE
AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff"}
)
_BLOCK_FRAMES = 1 << 16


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
        return Audio(
            (self.pcm16() / FULL_SCALE).astype(np.float32), self.rate, self.source_channels
        )

    def wav_bytes(self) -> bytes:
        buffer = io.BytesIO()
        soundfile.write(buffer, self.pcm16(), self.rate, format="WAV", subtype="PCM_16")
        return buffer.getvalue()

    def sha256(self) -> str:
        """The hash of the 16-bit WAV file that holds these samples."""
        return hashlib.sha256(self.wav_bytes()).hexdigest()


AudioLike: TypeAlias = Audio | tuple[Any, int] | str | os.PathLike[str]


def load_audio(path: str | os.PathLike[str], *, max_s: float = MAX_CLIP_S) -> Audio:
    """Read a file at its own rate, mixed to mono. One over `max_s` is refused from its header."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no audio file {path}")
    try:
        audio = _read_with_libsndfile(path, max_s)
    except soundfile.LibsndfileError:
        audio = _read_with_ffmpeg(path, max_s)
    return _checked(audio, str(path), max_s)


def as_audio(source: AudioLike) -> Audio:
    """Audio from a path, an `Audio`, or a pair of an array and its rate."""
    if isinstance(source, str | os.PathLike):
        return load_audio(source)
    if isinstance(source, Audio):
        mixed = _from_array(source.samples, source.rate)
        audio = Audio(mixed.samples, mixed.rate, source.source_channels)
    elif isinstance(source, tuple) and len(source) == 2:
        audio = _from_array(*source)
    else:
        raise InputError("give audio as a path, an Audio, or a pair (samples, rate)")
    return _checked(audio, "the audio", MAX_CLIP_S)


def audio_files(folder: Path) -> list[Path]:
    """The audio files under a folder, in a stable order, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")
    )


def _from_array(array: Any, rate: int) -> Audio:
    samples = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    if not isinstance(rate, int | np.integer) or rate <= 0:
        raise InputError(f"the sample rate must be a positive whole number, not {rate!r}")
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise InputError("samples must be float, int16 or int32, in one or two dimensions")
    if samples.ndim == 1 or samples.size == 0:
        return Audio(samples.astype(np.float32).ravel(), int(rate))
    axis = int(np.argmin(samples.shape))  # Libraries disagree on which axis holds the channels.
    return Audio(samples.mean(axis).astype(np.float32), int(rate), samples.shape[axis])


def _checked(audio: Audio, name: str, max_s: float) -> Audio:
    _check_duration(audio.duration_s, name, max_s)
    if len(audio.samples) == 0:
        raise InputError(f"{name} holds no samples")
    if not np.isfinite(audio.samples).all():
        raise InputError(f"{name} holds NaN or infinite samples")
    return audio


def _check_duration(duration_s: float, name: object, max_s: float) -> None:
    if duration_s > max_s:
        raise InputError(f"{name} lasts {duration_s:.1f} s; the limit is {max_s:g} s")


def _read_with_libsndfile(path: Path, max_s: float) -> Audio:
    with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
        _check_duration(file.frames / file.samplerate, path, max_s)
        blocks = [np.zeros(0, np.float32)]
        while len(block := file.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
            blocks.append(block.mean(axis=1))
        return Audio(np.concatenate(blocks), file.samplerate, file.channels)


def _read_with_ffmpeg(path: Path, max_s: float) -> Audio:
    av = import_extra("av", "codecs", f"{path} is not WAV, FLAC, Ogg or MP3; reading other formats")
    # A playlist may name other files or addresses: give FFmpeg no way to open them.
    options = {"protocol_whitelist": "none"}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options) as container:
            if not container.streams.audio:
                raise InputError(f"{path} holds no audio")
            track = container.streams.audio[0]
            _check_duration((container.duration or 0) / av.time_base, path, max_s)
            planar = av.AudioResampler(format="fltp")
            blocks, frames = [np.zeros(0, np.float32)], 0
            for coded in container.decode(track):
                blocks += [frame.to_ndarray().mean(axis=0) for frame in planar.resample(coded)]
                frames += coded.samples
                _check_duration(frames / track.rate, path, max_s)
            if not frames:
                raise InputError(f"{path} holds no samples")
            return Audio(np.concatenate(blocks), track.rate, track.channels)
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"cannot read {path} as audio: {first_line(error)}") from error
