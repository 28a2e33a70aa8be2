"""Descent on a sphere whose radius follows the successes.

As in Rony et al., "Decoupling Direction and Norm", the gradient only turns δ: a success makes it
smaller and a failure larger.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.bounds import Limits, unit
from mishear.attacks.problem import Descend, Problem
from mishear.hearing.frames import Frames
from mishear.hearing.masking import without_offset
from mishear.hearing.measures import ratio_db
from mishear.hearing.patches import power, shrunk, smoothed, total
from mishear.ragged import Ragged, sent

_UNBOUNDED_SNR_DB, QUIETEST_SNR_DB = -20.0, 100.0
_FIRST_STEP, _LAST_STEP = 0.5, 0.06  # As shares of the radius.
_STRIDE_DB_PER_STEP, _OPENING_DB = 3.0, 2.0
_MOMENTUM, _POWER_DECAY = 0.6, 0.8


@dataclass
class SphereState:
    snr_db: float = 0.0
    loudest_db: float = _UNBOUNDED_SNR_DB
    opening: bool = True
    """Until the first success."""
    at_rest: bool = True
    """Whether the next step is to forget the gradients before it."""


class Sphere:
    def __init__(self, problem: Problem) -> None:
        self._norm, bound_db = problem.bounds.speech_norm, problem.recipe.min_snr_db
        self.loudest_db = _UNBOUNDED_SNR_DB if bound_db is None else bound_db

    def sized(self, direction: Tensor, snr_db: float) -> Tensor:
        return unit(direction) * (self._norm * 10 ** (-snr_db / 20))

    def snr_db(self, delta: Tensor) -> float:
        return min(ratio_db(self._norm**2, float(delta.square().sum())), QUIETEST_SNR_DB)

    def step(self, state: SphereState, success: bool, cooled: float) -> Descend:
        """Steps and the radius's strides shrink as `cooled` goes from 0 to 1."""
        size = _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * math.cos(math.pi * cooled / 2) ** 2
        state.opening &= not success
        stride_db = _STRIDE_DB_PER_STEP * size
        state.snr_db += stride_db if success else -_OPENING_DB if state.opening else -stride_db / 2
        state.snr_db = min(max(state.snr_db, state.loudest_db), QUIETEST_SNR_DB)
        remembered, state.at_rest = float(not state.at_rest), False
        return Descend((size, 10 ** (-state.snr_db / 20), remembered))


class SphereDescent:
    """Each coefficient moves in inverse proportion to its usual gradient, as in Adam."""

    def __init__(self, problems: Sequence[Problem], limits: Limits, frames: Frames) -> None:
        speech = Ragged.of([without_offset(p.original) for p in problems]).to(frames.device)
        spectrum = frames.stft(speech.values)
        self._frames, self._weight = frames, 1 / total(power(spectrum))
        self._norm = sent([[p.bounds.speech_norm] for p in problems], frames.device)
        self._loudness = (frames.unit_mean(smoothed(power(spectrum))) + 1e-3) ** 0.15
        self.memory = {"momentum": torch.zeros_like(spectrum), "power": 0 * power(spectrum)}

    def __call__(self, delta: Tensor, gradient: Tensor, numbers: Sequence[Tensor]) -> Tensor:
        (size, radius, remembered), frames = numbers, self._frames
        spectrum, (momentum, usual) = frames.stft(unit(gradient)), self.memory.values()
        momentum.mul_(_MOMENTUM * remembered[..., None]).add_(spectrum)
        usual.mul_(_POWER_DECAY * remembered[..., None]).add_(power(spectrum))
        usual = frames.unit_mean(usual + smoothed(usual))
        scales = frames.unit_mean(self._loudness * (usual + 0.01).rsqrt())
        moved = delta - size * radius * self._norm * unit(frames.istft(momentum * scales))
        # Shrinking in the step's own metric leaves the optimum where the true gradient has it.
        within = shrunk(frames.stft(moved), self._weight, scales, radius[..., None])
        return radius * self._norm * unit(frames.istft(within))
