"""The limits on a perturbation, and the 16-bit example that it becomes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from mishear.hearing.frames import TINY
from mishear.hearing.masking import without_offset
from mishear.inputs.audio import FULL_SCALE, HIGHEST_SAMPLE
from mishear.ragged import Ragged, sent

_INSIDE = 1 - 1e-5  # So that float32 error never puts a measured SNR a hair under its bound.


def norm(signals: Tensor) -> Tensor:
    """[..., 1]. torch's own norm loses digits over a long clip, and its sum does not."""
    return signals.square().sum(-1, keepdim=True).sqrt()


def unit(signals: Tensor) -> Tensor:
    """Zero stays zero. Scaled first, because a sure model's gradient squares to nothing."""
    peak = signals.abs().amax(-1, keepdim=True)
    scaled = signals / peak.where(peak > 0, 1)
    return scaled / norm(scaled).clamp(min=1)


@dataclass(frozen=True)
class Limits:
    """Keeps each δ of a batch within its SNR bounds, and x + δ within full scale."""

    original: Tensor
    """[clips, samples]"""
    radius: Tensor
    epsilon: Tensor
    """Both are [clips, 1]."""

    @classmethod
    def of(cls, bounds: Sequence["Bounds"], device: torch.device) -> Self:
        original = Ragged.of([each.original for each in bounds]).to(device).values
        sizes = sent([[each.radius, each.epsilon] for each in bounds], device)
        return cls(original, *sizes.split(1, 1))

    def project(self, delta: Tensor) -> Tensor:
        delta = delta.clamp(-self.epsilon, self.epsilon)
        delta = delta.clamp(-1 - self.original, HIGHEST_SAMPLE - self.original)
        return delta * (self.radius / norm(delta).clamp(min=TINY)).clamp(max=1)

    def example(self, delta: Tensor) -> Tensor:
        """x + δ as it would be saved, still within the bounds."""
        levels = self.project(delta.detach()) * FULL_SCALE
        rounded = levels.round() / FULL_SCALE
        over = (rounded.abs().amax(1, keepdim=True) > self.epsilon) | (norm(rounded) > self.radius)
        return self.original + torch.where(over, levels.trunc() / FULL_SCALE, rounded)


class Bounds:
    """The limits of one clip, on the CPU."""

    def __init__(
        self, original: Tensor, min_snr_db: float | None, min_peak_snr_db: float | None
    ) -> None:
        self.original = original
        speech = without_offset(original.double())
        self.speech_norm = float(speech.norm())
        self.radius = _allowed(self.speech_norm, min_snr_db)
        """The largest L2 norm."""
        self.epsilon = _allowed(float(speech.abs().max()), min_peak_snr_db)
        """The largest magnitude of a sample."""
        self._limits = Limits.of([self], original.device)

    @property
    def by_sample(self) -> bool:
        """Whether the L∞ bound is the tighter one."""
        return self.epsilon * math.sqrt(len(self.original)) <= self.radius

    def filled(self, direction: Tensor) -> Tensor:
        """`direction`, made as loud as the bounds allow."""
        by_norm = self.radius / max(float(direction.norm()), TINY)
        by_peak = self.epsilon / max(float(direction.abs().max()), TINY)
        return direction * min(by_norm, by_peak) if direction.any() else direction

    def project(self, delta: Tensor) -> Tensor:
        return self._limits.project(delta[None])[0]

    def example(self, delta: Tensor) -> Tensor:
        return self._limits.example(delta[None])[0]


def _allowed(speech: float, snr_db: float | None) -> float:
    return math.inf if snr_db is None else speech * 10 ** (-snr_db / 20) * _INSIDE
