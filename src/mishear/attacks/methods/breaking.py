"""Searches for the smallest change that makes half the words wrong. The exact model steers them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.methods.pgd import unit
from mishear.attacks.problem import Feedback, Move, Problem, Stop, Verify
from mishear.errors import InputError
from mishear.hearing.patches import power, shrunk, smoothed, unit_mean
from mishear.seeds import stream
from mishear.verdicts.breaking import Break

_STEPS_A_CHECK = 2
_START_SNR_DB, _QUIETEST_SNR_DB, _UNBOUNDED_SNR_DB = 50.0, 100.0, -20.0
_STRIDE_DB, _MOST_STRIDE_DB, _MOST_OPENING_DB = 2.0, 4.0, 10.0
_STEP = 0.5  # As a share of the radius.
_LAST_PACE, _PACE_FROM_AN_EXAMPLE = 0.15, 0.6
_MOMENTUM, _POWER_DECAY = 0.6, 0.8
_RANDOM_START = 0.1
_FAINTEST_NOISE_SNR_DB, _NOISE_PRECISION_DB = 80.0, 1.0


@dataclass
class SmallestState:
    delta: Tensor
    momentum: Tensor
    power: Tensor
    snr_db: float = _START_SNR_DB
    best_snr_db: float | None = None
    stride_db: float = _STRIDE_DB
    steps: int = 0
    checking: bool = False


class SmallestChange:
    """Descends on a sphere that is a stride smaller than the best example so far.

    As in Rony et al., "Decoupling Direction and Norm", the gradient only turns δ, and successes
    set its size. The stride grows after a success and shrinks after a failure.
    """

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem.goal, Break):
            raise InputError(
                "the method 'smallest' makes half the words wrong: give --goal breaking"
            )
        self._problem, self._masking = problem, problem.masking
        speech = problem.masking.stft(problem.original)
        self._loudness = (unit_mean(smoothed(power(speech))) + 1e-3) ** 0.15
        self._weights = torch.full_like(self._loudness, 1 / float(power(speech).sum()))
        self.state = SmallestState(problem.start, 0 * speech, 0 * self._loudness)

    def first(self) -> Move:
        return torch.zeros_like(self._problem.original)

    def step(self, feedback: Feedback) -> Move:
        state = self.state
        if state.checking:
            state.checking = False
            self._resize(feedback.success_share > 0.5, self._step_size(feedback))
            return self._on_sphere(state.delta)
        state.steps += 1
        if state.steps == 1 and self._problem.start.any():
            state.snr_db = _snr_db(self._problem, state.delta)
            state.stride_db, state.checking = 0.0, True
            return Verify(state.delta)
        delta = feedback.delta
        if state.steps == 1:
            delta = _RANDOM_START * _sized(self._problem, _white(self._problem), state.snr_db)
        state.delta = self._descended(delta, feedback)
        state.checking = state.steps % _STEPS_A_CHECK == 1 and state.steps > 1
        return Verify(state.delta) if state.checking else state.delta

    def _step_size(self, feedback: Feedback) -> float:
        first = _PACE_FROM_AN_EXAMPLE if self._problem.start.any() else 1.0
        return _LAST_PACE + (first - _LAST_PACE) * math.cos(math.pi * feedback.share_done / 2) ** 2

    def _resize(self, success: bool, step_size: float) -> None:
        state = self.state
        if success:
            state.best_snr_db = state.snr_db
            state.stride_db = min(1.5 * state.stride_db, _MOST_STRIDE_DB)
        elif state.best_snr_db is None:
            state.stride_db = min(1.25 * state.stride_db, _MOST_OPENING_DB)
        else:
            state.stride_db /= 2
        state.stride_db = max(state.stride_db, step_size * _STRIDE_DB)
        if state.best_snr_db is None:
            state.snr_db = max(state.snr_db - state.stride_db, _loudest_db(self._problem))
        else:
            state.snr_db = min(state.best_snr_db + state.stride_db, _QUIETEST_SNR_DB)

    def _descended(self, delta: Tensor, feedback: Feedback) -> Tensor:
        """Each coefficient moves in inverse proportion to its usual slope, as in Adam."""
        state, masking = self.state, self._masking
        slope = masking.stft(unit(feedback.gradient))
        state.momentum = _MOMENTUM * state.momentum + slope
        state.power = _POWER_DECAY * state.power + power(slope)
        usual = unit_mean(state.power + smoothed(state.power))
        direction = masking.istft(state.momentum * self._scales(usual))
        size = _STEP * self._step_size(feedback)
        moved = masking.stft(delta - size * _sized(self._problem, direction, state.snr_db))
        # Shrinking in the step's own metric leaves the optimum where the true gradient has it.
        within = shrunk(moved, self._weights, self._scales(usual), 10 ** (-state.snr_db / 20))
        return self._on_sphere(masking.istft(within))

    def _scales(self, usual_power: Tensor) -> Tensor:
        return unit_mean(self._loudness * (usual_power + 0.01).rsqrt())

    def _on_sphere(self, delta: Tensor) -> Tensor:
        return _sized(self._problem, delta, self.state.snr_db)


@dataclass
class NoiseBracket:
    enough_db: float
    too_faint_db: float = _FAINTEST_NOISE_SNR_DB

    @property
    def middle_db(self) -> float:
        return (self.enough_db + self.too_faint_db) / 2


class FaintestNoise:
    """Bisects the level of one draw of white noise: what a change does that aims at nothing."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._noise = problem, _white(problem)
        self.state = NoiseBracket(_loudest_db(problem))

    def first(self) -> Move:
        if self.state.too_faint_db - self.state.enough_db < _NOISE_PRECISION_DB:
            return Stop()
        return Verify(_sized(self._problem, self._noise, self.state.middle_db))

    def step(self, feedback: Feedback) -> Move:
        if feedback.success_share > 0.5:
            self.state.enough_db = self.state.middle_db
        else:
            self.state.too_faint_db = self.state.middle_db
        return self.first()


def _loudest_db(problem: Problem) -> float:
    return _UNBOUNDED_SNR_DB if problem.recipe.min_snr_db is None else problem.recipe.min_snr_db


def _white(problem: Problem) -> Tensor:
    return torch.randn(len(problem.original), generator=stream(problem.seed, "search"))


def _sized(problem: Problem, direction: Tensor, snr_db: float) -> Tensor:
    return unit(direction) * (float(problem.original.norm()) * 10 ** (-snr_db / 20))


def _snr_db(problem: Problem, delta: Tensor) -> float:
    return 20 * math.log10(float(problem.original.norm() / delta.norm()))
