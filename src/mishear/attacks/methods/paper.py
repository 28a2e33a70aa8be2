"""The paper's step: Adam on the samples, for the model's loss plus α·β times the penalty."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.losses.penalties import gradient_of
from mishear.attacks.problem import Feedback, Problem
from mishear.attacks.recipes import AlphaSettings

_SECOND_MOMENT_DECAY = 0.999
_EPSILON = 1e-8


def next_alpha(
    alpha: float, streak: int, success: bool, settings: AlphaSettings
) -> tuple[float, int]:
    """α and the streak after one step; successes count up from zero, failures down."""
    streak = max(streak, 0) + 1 if success else min(streak, 0) - 1
    if streak >= settings.successes:
        return alpha * settings.factor, 0
    if -streak >= settings.failures:
        return max(alpha / settings.factor, settings.start), 0
    return alpha, streak


@dataclass
class AdamState:
    mean: Tensor
    square: Tensor
    alpha: float
    streak: int = 0
    count: int = 0

    def move(self, gradient: Tensor, rate: float, momentum: float) -> Tensor:
        """Adam's move for the step that `count` has just counted."""
        self.mean = gradient.lerp(self.mean, momentum)
        self.square = gradient.square().lerp(self.square, _SECOND_MOMENT_DECAY)
        mean = self.mean / (1 - momentum**self.count)
        square = self.square / (1 - _SECOND_MOMENT_DECAY**self.count)
        return rate * mean / (square.sqrt() + _EPSILON)


class AdamStepper:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        duration_s = len(problem.original) / problem.model.rate
        self._beta = math.sqrt(problem.recipe.alpha.reference_s / duration_s)
        zeros = torch.zeros_like(problem.original)
        self.state = AdamState(zeros, zeros, problem.recipe.alpha.start)

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Tensor:
        state, recipe = self.state, self._problem.recipe
        quieter = gradient_of(self._problem.penalty, feedback.delta, state.alpha * self._beta)
        state.alpha, state.streak = next_alpha(
            state.alpha, state.streak, feedback.success_share > 0.5, recipe.alpha
        )
        state.count += 1
        gradient = feedback.gradient + quieter
        return feedback.delta - state.move(gradient, recipe.learning_rate, recipe.momentum)
