"""The paper's step: Adam on the samples, for the model's loss plus α·β times the penalty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.attacks.bounds import Limits
from mishear.attacks.losses.penalties import gradient_of
from mishear.attacks.problem import Descend, Feedback, Problem
from mishear.attacks.recipes import AlphaSettings
from mishear.hearing.frames import Frames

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


def adam_corrections(momentum: float, count: int) -> tuple[float, float]:
    return 1 - momentum**count, 1 - _SECOND_MOMENT_DECAY**count


def adam_direction(
    mean: Tensor, square: Tensor, gradient: Tensor, momentum: float, corrections: Sequence[Any]
) -> Tensor:
    """It updates the two moments in place."""
    mean.lerp_(gradient, 1 - momentum)
    square.lerp_(gradient.square(), 1 - _SECOND_MOMENT_DECAY)
    return mean / corrections[0] / ((square / corrections[1]).sqrt() + _EPSILON)


class AdamDescent:
    def __init__(self, problems: Sequence[Problem], limits: Limits, frames: Frames) -> None:
        self._recipe = problems[0].recipe
        self._penalty = problems[0].penalty.together([p.penalty for p in problems], frames)
        self.memory = {name: torch.zeros_like(limits.original) for name in ("mean", "square")}

    def __call__(self, delta: Tensor, gradient: Tensor, numbers: Sequence[Tensor]) -> Tensor:
        (weight, *corrections), recipe = numbers, self._recipe
        gradient = gradient + weight * gradient_of(self._penalty, delta)
        mean, square = self.memory.values()
        direction = adam_direction(mean, square, gradient, recipe.momentum, corrections)
        return delta - recipe.learning_rate * direction


@dataclass
class AlphaState:
    alpha: float
    streak: int = 0
    count: int = 0


class AdamStepper:
    descent = AdamDescent

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        duration_s = len(problem.original) / problem.model.rate
        self._beta = math.sqrt(problem.recipe.alpha.reference_s / duration_s)
        self.state = AlphaState(problem.recipe.alpha.start)

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Descend:
        state, recipe = self.state, self._problem.recipe
        weight, success = state.alpha * self._beta, feedback.success_share > 0.5
        state.alpha, state.streak = next_alpha(state.alpha, state.streak, success, recipe.alpha)
        state.count += 1
        return Descend((weight, *adam_corrections(recipe.momentum, state.count)))
