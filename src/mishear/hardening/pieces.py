"""The audio of each step. It follows from the seed and the step, so nothing of it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor

from mishear.channel.air import AirSettings, search_channel
from mishear.channel.base import Channel
from mishear.channel.named import open_channel
from mishear.channel.steps import with_noise
from mishear.errors import InputError
from mishear.hardening.settings import TrainingSettings
from mishear.inputs.audio import HIGHEST_SAMPLE, Audio
from mishear.inputs.clip import Clip
from mishear.inputs.notices import say_once

_SPEED = (0.85, 1.15)
_GAIN_DB = (-6.0, 6.0)
_SHARE_IN_ROOMS = 0.4
_SHARE_IN_NOISE, _NOISE_SNR_DB = 0.5, (5.0, 35.0)
_NOISE_SLOPE, _NOISE_FLAT_BELOW_HZ = (0.0, 0.5), 100.0  # Of the amplitude: from white to pink.
_MOST_DRAWS = 100


@dataclass(frozen=True)
class Piece:
    """Clean speech, how loud its attack may be, and one draw of the channel."""

    clip: Tensor
    snr_db: float
    channel: Channel | None
    seed: int
    dry: Tensor
    """`clip` before any room: the transcript is read from this."""
    text: str | None = None
    """Of the whole recording, of which this may be a stretch."""

    def sent(self, clip: Tensor) -> Tensor:
        """The draw is the same at each call, so the clean and the attacked clip stay aligned."""
        if self.channel is None:
            return clip
        return self.channel(clip[None], torch.Generator().manual_seed(self.seed))[0]


def training_channel(settings: TrainingSettings, rate: int) -> Channel | None:
    if settings.rooms and settings.channel:
        raise InputError("give --rooms or --channel, not both")
    if settings.rooms:
        return search_channel(settings.rooms, rate, AirSettings(), settings.seed)
    return open_channel(settings.channel, rate) if settings.channel else None


@dataclass(frozen=True)
class PieceSource:
    clips: Sequence[Clip]
    rate: int
    snr_db: tuple[float, float]
    channel: Channel | None

    @cached_property
    def _rooms(self) -> Channel:
        return search_channel("simulated", self.rate, AirSettings(), 0)

    def draw(self, most_samples: int, generator: Generator) -> Piece:
        """A stretch of one clip, at another speed and level: a small data set then goes further."""
        audio, text = self._readable(generator)
        speed = _uniform(_SPEED, generator)
        length = min(len(audio.samples), int(most_samples * speed * audio.rate / self.rate))
        start = _index(len(audio.samples) - length + 1, generator)
        stretch = Audio(audio.samples[start : start + length], round(speed * audio.rate))
        clip = dry = torch.from_numpy(stretch.resampled(self.rate).samples)[:most_samples]
        # Half go through no channel: the model must hold there too.
        channel = self.channel if _index(2, generator) else None
        if channel is None and _uniform((0, 1), generator) < _SHARE_IN_ROOMS:
            clip = self._as_if_recorded_in_a_room(clip, generator)
        gain = 10 ** (_uniform(_GAIN_DB, generator) / 20)
        gain = min(gain, HIGHEST_SAMPLE / max(float(clip.abs().max()), 1e-9))
        snr_db = _uniform(self.snr_db, generator)
        return Piece(gain * clip, snr_db, channel, _index(2**62, generator), gain * dry, text)

    def unattacked(self, piece: Piece, generator: Generator) -> Tensor:
        """The clip, or that in noise. Hardening otherwise costs most accuracy in noise."""
        if _uniform((0, 1), generator) >= _SHARE_IN_NOISE:
            return piece.clip
        samples = len(piece.clip)
        hz = torch.fft.rfftfreq(samples, 1 / self.rate).clamp(min=_NOISE_FLAT_BELOW_HZ)
        white = torch.fft.rfft(torch.randn(samples, generator=generator))
        noise = torch.fft.irfft(white * hz ** -_uniform(_NOISE_SLOPE, generator), samples)
        snr_db = torch.tensor(_uniform(_NOISE_SNR_DB, generator))
        return with_noise(piece.clip[None], noise / noise.square().mean().sqrt(), snr_db)[0]

    def _as_if_recorded_in_a_room(self, clip: Tensor, generator: Generator) -> Tensor:
        """A model that is hardened on dry speech alone forgets how to hear any other."""
        return self._rooms(clip[None], generator)[0, : len(clip)]

    def _readable(self, generator: Generator) -> tuple[Audio, str | None]:
        """The census of a large data set does not decode its clips."""
        for _ in range(_MOST_DRAWS):
            clip = self.clips[_index(len(self.clips), generator)]
            try:
                return clip.load(), clip.text
            except InputError as error:
                say_once(f"Skipped: {error}")
        raise InputError(f"{_MOST_DRAWS} clips in a row could not be read: check the data set")


def _index(count: int, generator: Generator) -> int:
    return int(torch.randint(count, (), generator=generator))


def _uniform(limits: tuple[float, float], generator: Generator) -> float:
    return limits[0] + (limits[1] - limits[0]) * float(torch.rand((), generator=generator))
