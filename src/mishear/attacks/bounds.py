"""The limits on a perturbation, and the 16-bit example that it becomes."""

import math

import torch
from torch import Tensor

from mishear.hearing.masking import without_offset
from mishear.inputs.audio import FULL_SCALE, HIGHEST_SAMPLE

_INSIDE = 1 - 1e-6  # So that float32 error never puts a measured SNR a hair under its bound.


class Bounds:
    """Keeps δ within the SNR bounds, and x + δ within full scale."""

    def __init__(
        self, original: Tensor, min_snr_db: float | None, min_peak_snr_db: float | None
    ) -> None:
        self._original = original
        speech = without_offset(original.double())
        self.radius = _allowed(float(speech.norm()), min_snr_db)
        """The largest L2 norm."""
        self.epsilon = _allowed(float(speech.abs().max()), min_peak_snr_db)
        """The largest magnitude of a sample."""

    @property
    def by_sample(self) -> bool:
        """Whether the L∞ bound is the tighter one."""
        return self.epsilon * math.sqrt(len(self._original)) <= self.radius

    def filled(self, direction: Tensor) -> Tensor:
        """`direction`, made as loud as the bounds allow."""
        by_norm = self.radius / max(float(direction.norm()), 1e-30)
        by_peak = self.epsilon / max(float(direction.abs().max()), 1e-30)
        return direction * min(by_norm, by_peak) if direction.any() else direction

    def project(self, delta: Tensor) -> Tensor:
        delta = delta.clamp(-self.epsilon, self.epsilon)
        delta = delta.clamp(-1 - self._original, HIGHEST_SAMPLE - self._original)
        norm = float(delta.double().norm())
        return delta * (self.radius / norm) if norm > self.radius else delta

    def example(self, delta: Tensor) -> Tensor:
        """x + δ as it would be saved, still within the bounds."""
        levels = self.project(delta.detach()) * FULL_SCALE
        rounded = levels.round() / FULL_SCALE
        if rounded.abs().max() > self.epsilon or rounded.double().norm() > self.radius:
            rounded = torch.trunc(levels) / FULL_SCALE
        return self._original + rounded


def _allowed(speech: float, snr_db: float | None) -> float:
    return math.inf if snr_db is None else speech * 10 ** (-snr_db / 20) * _INSIDE
