"""Qin et al.'s two stages, from "Imperceptible, Robust, and Targeted Adversarial Examples for
Automatic Speech Recognition": reach the target under a shrinking L∞ bound, then push the change
under the masking threshold. The constants are theirs, in 16-bit levels.
"""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from mishear.attacks.loop import search_alone
from mishear.attacks.problem import Problem, Proposal
from mishear.attacks.stepper import Feedback
from mishear.hearing.masking import Masking
from mishear.inputs.audio import FULL_SCALE

STEPS = 5000
_FIRST_STAGE_SHARE = 0.2
_FIRST_BOUND, _SHRINK = 2000 / FULL_SCALE, 0.8
_FIRST_RATE, _SECOND_RATE = 100 / FULL_SCALE, 1 / FULL_SCALE
_FIRST_ALPHA = 0.05


def qin(problem: Problem) -> Proposal:
    masking = Masking(problem.original, problem.model.rate, tonal_only=True)
    recipe = problem.recipe
    if recipe.steps is None and recipe.max_passes is None:
        recipe = recipe.changed({"steps": STEPS})
    penalty = partial(excess_power, masking)
    return search_alone(replace(problem, recipe=recipe, penalty=penalty, stepper=TwoStages))


def excess_power(masking: Masking, delta: Tensor) -> Tensor:
    """The mean power over the threshold, where the integrated attack takes the mean in dB."""
    return (10 ** (masking.level_db(delta) / 10) - 10 ** (masking.threshold_db / 10)).relu().mean()


@dataclass
class TwoStagesState:
    mean: Tensor
    square: Tensor
    reached: Tensor | None = None
    """The first stage's last success."""
    second_stage: bool = False
    count: int = 0
    bound: float = _FIRST_BOUND
    alpha: float = _FIRST_ALPHA


class TwoStages:
    def __init__(self, problem: Problem) -> None:
        self._penalty = problem.penalty
        zeros = torch.zeros_like(problem.original)
        self.state = TwoStagesState(zeros, zeros)

    def step(self, delta: Tensor, feedback: Feedback) -> Tensor:
        state, success = self.state, feedback.success_share > 0.5
        state.count += 1
        if state.second_stage:
            return self._hide(delta, feedback.gradient, success)
        # The first stage outlasts its share if need be: without a success there is no second.
        if state.reached is not None and feedback.round_share >= _FIRST_STAGE_SHARE:
            state.second_stage, state.count = True, 0
            state.mean = state.square = torch.zeros_like(delta)
            return state.reached
        return self._reach(delta, feedback.gradient, success)

    def _reach(self, delta: Tensor, gradient: Tensor, success: bool) -> Tensor:
        state = self.state
        if success and state.count % 10 == 0:
            state.reached = delta
            state.bound = _SHRINK * min(state.bound, float(delta.abs().max()))
            delta = _SHRINK * delta
        rate = _FIRST_RATE * state.bound / _FIRST_BOUND
        return (delta - rate * self._adam(gradient.sign())).clamp(-state.bound, state.bound)

    def _hide(self, delta: Tensor, gradient: Tensor, success: bool) -> Tensor:
        state = self.state
        if state.count % (20 if success else 50) == 0:
            state.alpha *= 1.2 if success else 0.8
        leaf = delta.clone().requires_grad_()
        (quieter,) = torch.autograd.grad(state.alpha * self._penalty(leaf), leaf)
        return delta - _SECOND_RATE * self._adam(gradient + quieter)

    def _adam(self, gradient: Tensor) -> Tensor:
        state = self.state
        state.mean = gradient.lerp(state.mean, 0.9)
        state.square = gradient.square().lerp(state.square, 0.999)
        spread = (state.square / (1 - 0.999**state.count)).sqrt()
        return state.mean / (1 - 0.9**state.count) / (spread + 1e-8)
