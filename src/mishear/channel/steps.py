"""The steps of the air path that the paper has: noise, reverberation and an offset."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from mishear.channel.base import DrawnStep
from mishear.channel.draws import Span, uniform
from mishear.channel.filters import amplitude, convolve
from mishear.channel.rooms.base import Rooms

_TINY_ENERGY = 1e-12
_EDGE_SHARE = 0.0005


@dataclass(frozen=True)
class Reverberate(DrawnStep):
    """Convolve each copy with a room of its own, and a device. The tail and energy are kept."""

    rooms: Rooms
    devices: Rooms | None = None

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        responses = self.rooms.draw(count, generator)
        if self.devices:
            responses = convolve(responses, self.devices.draw(count, generator))
        return (responses,)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        return at_energy_of(copies, convolve(copies, *drawn))

    def added_samples(self, *drawn: Tensor) -> int:
        return drawn[0].shape[1] - 1


@dataclass(frozen=True)
class Offset(DrawnStep):
    """Delay each copy by its own time, with zeros; all grow by the longest delay possible."""

    delay_s: Span
    rate: int

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        least = int(self.delay_s[0] * self.rate)
        return (torch.randint(least, self.added_samples() + 1, (count, 1), generator=generator),)

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        most = self.added_samples()
        places = torch.arange(most, copies.shape[1] + 2 * most, device=copies.device) - drawn[0]
        return pad(copies, (most, most)).gather(1, places)

    def added_samples(self, *drawn: Tensor) -> int:
        return int(self.delay_s[1] * self.rate)


@dataclass(frozen=True)
class WhiteNoise(DrawnStep):
    """Add Gaussian noise: to each copy its own, or with `shared` the same to all."""

    snr_db: Span
    shared: bool = False

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        noise = torch.randn(1 if self.shared else count, samples, generator=generator)
        snr_db = uniform(self.snr_db, (len(noise), 1), generator)
        return (
            (noise.expand(count, -1), snr_db.expand(count, -1)) if self.shared else (noise, snr_db)
        )

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        return with_noise(copies, *drawn)


def with_noise(copies: Tensor, noise: Tensor, snr_db: Tensor) -> Tensor:
    """Add noise of unit power, `snr_db` under the speech."""
    return copies + noise * (speech_rms(copies) * amplitude(-snr_db))


def speech_rms(copies: Tensor) -> Tensor:
    """[copies, 1]: the level over the span with 99.9% of the energy, so padding cannot lower it."""
    energy = copies.detach().square().cumsum(1)
    total = energy[:, -1:]
    ends = torch.searchsorted(
        energy, torch.cat([total * _EDGE_SHARE, total * (1 - _EDGE_SHARE)], 1)
    )
    return (total / (ends.diff() + 1)).sqrt()


def at_energy_of(reference: Tensor, copies: Tensor) -> Tensor:
    wanted, held = (x.square().sum(1, keepdim=True) + _TINY_ENERGY for x in (reference, copies))
    return copies * (wanted / held).sqrt()
