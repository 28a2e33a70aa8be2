"""The gradient attacks under a fixed bound: FGSM (Goodfellow et al.) and PGD (Madry et al.)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.bounds import Bounds
from mishear.attacks.problem import Feedback, Problem, Stop
from mishear.hearing.masking import WINDOW_S

_FIRST_STEP, _LAST_STEP = 0.5, 0.05  # As shares of the bound.
_MOMENTUM = 0.5
_FLATTENING, _TILT = 0.5, 0.3


@dataclass
class MomentumState:
    momentum: Tensor


class Pgd:
    """Steps with momentum, shrinking along a cosine; the loop projects each into the bound."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.state = MomentumState(torch.zeros_like(problem.original))

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Tensor | Stop:
        problem, state, gradient = self._problem, self.state, feedback.gradient
        if not problem.bounds.by_sample:
            gradient = shaped(gradient, problem.original, problem.model.rate)
        state.momentum = _MOMENTUM * state.momentum + unit(gradient)
        size = step_size(feedback.share_done)
        return feedback.delta + size * _descent(problem.bounds, state.momentum)


class Fgsm(Pgd):
    """One step to the bound: along the gradient under an SNR bound, along its sign under L∞."""

    def step(self, feedback: Feedback) -> Stop:
        return Stop(feedback.delta + _descent(self._problem.bounds, feedback.gradient))


def shaped(gradient: Tensor, speech: Tensor, rate: int) -> Tensor:
    """The gradient with its spectral peaks flattened, and tilted towards the speech's spectrum.

    It peaks where the clip is faint, but holds there only for changes as faint. Every weight is
    positive, so the result still points downhill.
    """
    size = round(WINDOW_S * rate)
    window = torch.hann_window(size)
    both = torch.stack([unit(gradient), unit(speech)])
    spectrum, voice = torch.stft(
        both, size, window=window, pad_mode="constant", return_complex=True
    )
    weights = (voice.abs() + 1e-6) ** _TILT / (spectrum.abs() + 1e-9) ** _FLATTENING
    return torch.istft(spectrum * weights, size, window=window, length=len(speech))


def unit(vector: Tensor) -> Tensor:
    """Zero stays zero. In float64, because a sure model's gradient squares to nothing."""
    return torch.nn.functional.normalize(vector.double(), dim=0, eps=1e-300).float()


def step_size(share_done: float) -> float:
    return _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * (1 + math.cos(math.pi * share_done)) / 2


def _descent(bounds: Bounds, gradient: Tensor) -> Tensor:
    if bounds.by_sample:
        return -bounds.epsilon * gradient.sign()
    return -bounds.radius * unit(gradient)
