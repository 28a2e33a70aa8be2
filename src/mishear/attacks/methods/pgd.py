"""The gradient attacks under a fixed bound: FGSM (Goodfellow et al.) and PGD (Madry et al.)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mishear.attacks.bounds import Limits, unit
from mishear.attacks.problem import Descend, Feedback, Problem, Stop
from mishear.hearing.frames import Frames

_FIRST_STEP, _LAST_STEP = 0.5, 0.05  # As shares of the bound.
_MOMENTUM = 0.5
_FLATTENING, _TILT = 0.5, 0.3


def step_size(share_done: float) -> float:
    """It shrinks along a cosine."""
    return _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * (1 + math.cos(math.pi * share_done)) / 2


def downhill(momentum: Tensor, gradient: Tensor, decay: float = _MOMENTUM) -> Tensor:
    """PGD's direction, of norm 1. It adds `gradient` to `momentum`, in place."""
    return -unit(momentum.mul_(decay).add_(unit(gradient)))


def shaped(gradient: Tensor, speech: Tensor, frames: Frames) -> Tensor:
    """The gradient with its spectral peaks flattened, and tilted towards the speech's spectrum.

    It peaks where the clip is faint, but holds there only for changes as faint. Every weight is
    positive, so the result still points downhill.
    """
    spectrum, voice = frames.stft(unit(gradient)), frames.stft(unit(speech))
    weights = (voice.abs() + 1e-6) ** _TILT / (spectrum.abs() + 1e-9) ** _FLATTENING
    return frames.istft(spectrum * weights)


class PgdDescent:
    def __init__(self, problems: Sequence[Problem], limits: Limits, frames: Frames) -> None:
        self._by_sample, self._limits, self._frames = problems[0].bounds.by_sample, limits, frames
        self.memory = {"momentum": torch.zeros_like(limits.original)}

    def __call__(self, delta: Tensor, gradient: Tensor, numbers: Sequence[Tensor]) -> Tensor:
        (size,), limits, momentum = numbers, self._limits, self.memory["momentum"]
        if self._by_sample:
            return delta + size * limits.epsilon * downhill(momentum, gradient).sign()
        gradient = shaped(gradient, limits.original, self._frames)
        return delta + size * limits.radius * downhill(momentum, gradient)


class _FromTheStart:
    state = None

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def first(self) -> Tensor:
        return self._problem.start


class Pgd(_FromTheStart):
    """Steps with momentum; the loop projects each into the bound."""

    descent = PgdDescent

    def step(self, feedback: Feedback) -> Descend:
        return Descend((step_size(feedback.share_done),))


class Fgsm(_FromTheStart):
    """One step to the bound: along the gradient under an SNR bound, along its sign under L∞."""

    def step(self, feedback: Feedback) -> Stop:
        bounds, gradient = self._problem.bounds, feedback.gradient
        if bounds.by_sample:
            return Stop(feedback.delta - bounds.epsilon * gradient.sign())
        return Stop(feedback.delta - bounds.radius * unit(gradient))
