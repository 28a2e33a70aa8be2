"""Qin et al.'s two stages, from "Imperceptible, Robust, and Targeted Adversarial Examples for
Automatic Speech Recognition": reach the target under a shrinking L∞ bound, then push the change
under the masking threshold. The constants are theirs, in 16-bit levels.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mishear.attacks.losses.penalties import ClipPenalty, Penalty, gradient_of
from mishear.attacks.methods.paper import adam_corrections, adam_direction
from mishear.attacks.problem import Feedback, Problem
from mishear.hearing.masking import Masking
from mishear.inputs.audio import FULL_SCALE

_FIRST_STAGE_SHARE = 0.2
_FIRST_BOUND, _SHRINK = 2000 / FULL_SCALE, 0.8
_FIRST_RATE, _SECOND_RATE = 100 / FULL_SCALE, 1 / FULL_SCALE
_FIRST_ALPHA = 0.05
_MOMENTUM = 0.9


def penalty(problem: Problem) -> Penalty:
    masking = Masking(problem.original, problem.model.rate, tonal_only=True)
    return ClipPenalty(problem.original, masking, partial(excess_power, masking))


def excess_power(masking: Masking, delta: Tensor) -> Tensor:
    """The mean power over the threshold, where the integrated attack takes the mean in dB."""
    return (10 ** (masking.level_db(delta) / 10) - 10 ** (masking.threshold_db / 10)).relu().mean()


@dataclass
class TwoStagesState:
    mean: Tensor
    square: Tensor
    alpha: float = _FIRST_ALPHA
    count: int = 0
    reached: Tensor | None = None
    """The first stage's last success."""
    second_stage: bool = False
    bound: float = _FIRST_BOUND


class TwoStages:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.state = TwoStagesState(*torch.zeros(2, len(problem.original)))

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Tensor:
        state, delta, success = self.state, feedback.delta, feedback.success_share > 0.5
        state.count += 1
        if state.second_stage:
            return self._hide(delta, feedback.gradient, success)
        # The first stage outlasts its share if need be: without a success there is no second.
        if state.reached is not None and feedback.share_done >= _FIRST_STAGE_SHARE:
            state.second_stage, state.count = True, 0
            state.mean, state.square = torch.zeros(2, len(delta))
            return state.reached
        return self._reach(delta, feedback.gradient, success)

    def _reach(self, delta: Tensor, gradient: Tensor, success: bool) -> Tensor:
        state = self.state
        if success and state.count % 10 == 0:
            state.reached = delta
            state.bound = _SHRINK * min(state.bound, float(delta.abs().max()))
            delta = _SHRINK * delta
        rate = _FIRST_RATE * state.bound / _FIRST_BOUND
        moved = delta - rate * self._direction(gradient.sign())
        return moved.clamp(-state.bound, state.bound)

    def _hide(self, delta: Tensor, gradient: Tensor, success: bool) -> Tensor:
        state = self.state
        if state.count % (20 if success else 50) == 0:
            state.alpha *= 1.2 if success else 0.8
        quieter = state.alpha * gradient_of(self._problem.penalty, delta)
        return delta - _SECOND_RATE * self._direction(gradient + quieter)

    def _direction(self, gradient: Tensor) -> Tensor:
        state, corrections = self.state, adam_corrections(_MOMENTUM, self.state.count)
        return adam_direction(state.mean, state.square, gradient, _MOMENTUM, corrections)
