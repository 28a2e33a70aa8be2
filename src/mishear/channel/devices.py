"""What a loudspeaker and a microphone add to the room, drawn anew at every call."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor
from torch.fft import rfftfreq
from torch.nn.functional import conv1d, pad

from mishear.channel.base import DrawnStep
from mishear.channel.draws import Span, uniform
from mishear.channel.filters import COLOURING_S, amplitude, colouring_size, minimum_phase, sinc_taps
from mishear.channel.listing import listed_audio
from mishear.channel.rooms.base import unit_energy
from mishear.channel.steps import at_energy_of, with_noise
from mishear.errors import InputError
from mishear.inputs.audio import load_audio
from mishear.inputs.columns import channel_in

MAX_BACKGROUND_S = 600.0
_LOW_CUT_HZ = (30.0, 550.0)
_HIGH_CUT_HZ = (3500.0, 24000.0)
_HIGH_CUT_ORDER = (1.0, 6.0)
_TILT_DB_PER_OCTAVE = (-0.5, 2.0)
_RESONANCES = 4
_RESONANCE_HZ = (150.0, 7000.0)
_RESONANCE_OCTAVES = (0.15, 0.8)
_RESONANCE_DB = (-7.0, 7.0)
_FLAT_SHARE = 1 / 3  # Nearly all others cut the bass, and an example would come to rely on that.
_DRIFT_BLOCK = 128
_DRIFT_HALF_WIDTH = 12


@dataclass(frozen=True)
class ParametricDevices:
    """Responses of a made-up loudspeaker and microphone: flat, or with roll-offs and peaks."""

    rate: int
    longest_s = COLOURING_S

    def describe(self) -> dict[str, Any]:
        return {"name": "parametric"}

    def draw(self, count: int, generator: Generator, *, one_room: bool = False) -> Tensor:
        def octaves(span_hz: Span, *shape: int) -> Tensor:
            return uniform((math.log2(span_hz[0]), math.log2(span_hz[1])), shape, generator)

        pitch = rfftfreq(colouring_size(self.rate), 1 / self.rate).clamp(min=20).log2()
        low_cut_db = _butterworth_db(octaves(_LOW_CUT_HZ, count, 1) - pitch, 2)
        order = uniform(_HIGH_CUT_ORDER, (count, 1), generator)
        high_cut_db = _butterworth_db(pitch - octaves(_HIGH_CUT_HZ, count, 1), order)
        tilt_db = pitch * uniform(_TILT_DB_PER_OCTAVE, (count, 1), generator)
        shape = (count, _RESONANCES, 1)
        centres = octaves(_RESONANCE_HZ, *shape)
        widths = uniform(_RESONANCE_OCTAVES, shape, generator)
        bumps_db = uniform(_RESONANCE_DB, shape, generator) / (
            1 + ((pitch - centres) / widths) ** 2
        )
        gain_db = low_cut_db + high_cut_db + tilt_db + bumps_db.sum(1)
        flat = torch.rand(count, 1, generator=generator) < _FLAT_SHARE
        return unit_energy(minimum_phase(gain_db.masked_fill(flat, 0.0)))


def _butterworth_db(octaves_beyond: Tensor, order: Tensor | float) -> Tensor:
    return -10 * torch.log10(1 + 4 ** (order * octaves_beyond))


@dataclass(frozen=True)
class Gain(DrawnStep):
    gain_db: Span

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        return (uniform(self.gain_db, (count, 1), generator),)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        return copies * amplitude(drawn[0])


@dataclass(frozen=True)
class SoftClip(DrawnStep):
    """Saturate as a loudspeaker does: a copy's peak p becomes tanh(drive) / drive of p."""

    drive: Span

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        return (uniform(self.drive, (count, 1), generator),)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        drive = drawn[0].clamp(min=1e-3)
        scale = drive / copies.detach().abs().amax(1, keepdim=True).clamp(min=1e-6)
        return at_energy_of(copies, torch.tanh(copies * scale) / scale)


@dataclass(frozen=True)
class ClockDrift(DrawnStep):
    """Read each copy with a clock that is fast or slow, in parts per million."""

    drift_ppm: Span

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        return (uniform(self.drift_ppm, (count, 1), generator),)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        (count, samples), device = copies.shape, copies.device
        block, half = _DRIFT_BLOCK, _DRIFT_HALF_WIDTH
        # The clocks part so slowly that one fractional delay serves a whole block.
        starts = torch.arange(0, samples, block, device=device)
        ahead = 1e-6 * drawn[0] * (starts + block / 2)
        whole = ahead.round()
        lags = torch.arange(-half, half + 1, device=device)
        taps = sinc_taps(lags - (ahead - whole)[..., None], half)
        margin = math.ceil(1e-6 * max(map(abs, self.drift_ppm)) * (samples + block)) + half + block
        within = torch.arange(block + 2 * half, device=device)
        places = (starts + whole.long() + margin - half)[..., None] + within
        blocks = pad(copies, (margin, margin)).gather(1, places.flatten(1))
        filters = taps.to(copies.dtype).view(-1, 1, 2 * half + 1)
        shifted = conv1d(blocks.view(1, len(filters), -1), filters, groups=len(filters))
        return shifted.reshape(count, -1)[:, :samples]


class BackgroundNoise(DrawnStep):
    """Add a stretch of one of the recordings in a folder, looped if it is too short."""

    def __init__(self, source: Path, rate: int, snr_db: Span) -> None:
        self.snr_db = snr_db
        self.recordings = [_recording(*listed, rate) for listed in listed_audio(source)]

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        noise = torch.stack([self._stretch(samples, generator) for _ in range(count)])
        return noise, uniform(self.snr_db, (count, 1), generator)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        return with_noise(copies, *drawn)

    def _stretch(self, samples: int, generator: Generator) -> Tensor:
        choice = int(torch.randint(len(self.recordings), (), generator=generator))
        recording = self.recordings[choice]
        start = torch.randint(len(recording), (), generator=generator)
        stretch = recording[(start + torch.arange(samples)) % len(recording)]
        return stretch / stretch.square().mean().sqrt().clamp(min=1e-6)


def _recording(path: Path, row: dict[str, str], rate: int) -> Tensor:
    audio = load_audio(path, max_s=MAX_BACKGROUND_S, channel=channel_in(row))
    samples = torch.tensor(audio.resampled(rate).samples)
    if not samples.any():
        raise InputError(f"{path} is silent, so it is no background noise")
    return samples
