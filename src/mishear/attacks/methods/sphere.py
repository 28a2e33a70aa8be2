"""Descent on a sphere whose radius follows the successes.

As in Rony et al., "Decoupling Direction and Norm", the gradient only turns δ: a success makes it
smaller and a failure larger.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from mishear.attacks.methods.pgd import unit
from mishear.attacks.problem import Problem
from mishear.hearing.masking import without_offset
from mishear.hearing.measures import ratio_db
from mishear.hearing.patches import power, shrunk, smoothed, unit_mean

_UNBOUNDED_SNR_DB, _QUIETEST_SNR_DB = -20.0, 100.0
_FIRST_STEP, _LAST_STEP = 0.5, 0.06  # As shares of the radius.
_STRIDE_DB_PER_STEP, _OPENING_DB = 3.0, 2.0
_MOMENTUM, _POWER_DECAY = 0.6, 0.8


@dataclass
class SphereState:
    delta: Tensor
    momentum: Tensor
    power: Tensor
    snr_db: float = 0.0
    loudest_db: float = _UNBOUNDED_SNR_DB
    opening: bool = True
    """Until the first success."""


class Sphere:
    def __init__(self, problem: Problem) -> None:
        self._masking, speech = problem.masking, without_offset(problem.original)
        self._norm, spectrum = float(speech.norm()), problem.masking.stft(speech)
        self._loudness = (unit_mean(smoothed(power(spectrum))) + 1e-3) ** 0.15
        self._weights = 0 * self._loudness + 1 / float(power(spectrum).sum())
        self._zeros = 0 * spectrum, 0 * self._loudness
        bound_db = problem.recipe.min_snr_db
        self.loudest_db = _UNBOUNDED_SNR_DB if bound_db is None else bound_db

    def at_rest(self, delta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first fields of a state."""
        return delta, *self._zeros

    def sized(self, direction: Tensor, snr_db: float) -> Tensor:
        return unit(direction) * (self._norm * 10 ** (-snr_db / 20))

    def snr_db(self, delta: Tensor) -> float:
        return min(ratio_db(self._norm**2, float(delta.square().sum())), _QUIETEST_SNR_DB)

    def step(self, state: SphereState, gradient: Tensor, success: bool, cooled: float) -> None:
        """Steps and the radius's strides shrink as `cooled` goes from 0 to 1."""
        size = _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * math.cos(math.pi * cooled / 2) ** 2
        state.opening &= not success
        stride_db = _STRIDE_DB_PER_STEP * size
        state.snr_db += stride_db if success else -_OPENING_DB if state.opening else -stride_db / 2
        state.snr_db = min(max(state.snr_db, state.loudest_db), _QUIETEST_SNR_DB)
        self._turn(state, self._masking.stft(unit(gradient)), size)

    def _turn(self, state: SphereState, gradient: Tensor, size: float) -> None:
        """Each coefficient moves in inverse proportion to its usual gradient, as in Adam."""
        stft, istft = self._masking.stft, self._masking.istft
        state.momentum = _MOMENTUM * state.momentum + gradient
        state.power = _POWER_DECAY * state.power + power(gradient)
        usual = unit_mean(state.power + smoothed(state.power))
        scales = unit_mean(self._loudness * (usual + 0.01).rsqrt())
        moved = stft(state.delta - size * self.sized(istft(state.momentum * scales), state.snr_db))
        # Shrinking in the step's own metric leaves the optimum where the true gradient has it.
        within = shrunk(moved, self._weights, scales, 10 ** (-state.snr_db / 20))
        state.delta = self.sized(istft(within), state.snr_db)
