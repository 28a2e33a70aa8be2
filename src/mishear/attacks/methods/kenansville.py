"""Abdullah et al.'s Kenansville: remove the weakest components of the clip's Fourier transform.

The first step removes all that the bound allows. If that works, later ones bisect for less.
"""

import bisect
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.problem import Feedback, Problem, Stop, Verify


@dataclass
class BisectionState:
    count: int
    """Of the components that the current δ removes."""
    enough: int
    too_few: int = 0


class Kenansville:
    def __init__(self, problem: Problem) -> None:
        self._samples, self._bounds = len(problem.original), problem.bounds
        self._spectrum = torch.fft.rfft(problem.original.double())
        self._weakest_first = self._spectrum.abs().argsort(stable=True)
        allowed = bisect.bisect(range(1, len(self._spectrum) + 1), False, key=self._too_many)
        self.state = BisectionState(allowed, allowed)

    def first(self) -> Verify:
        return Verify(self._removal(self.state.count))

    def step(self, feedback: Feedback) -> Verify | Stop:
        state = self.state
        if feedback.success_share > 0.5:
            state.enough = state.count
        else:
            state.too_few = state.count
        state.count = (state.too_few + state.enough) // 2
        return Stop() if state.enough - state.too_few <= 1 else self.first()

    def _removal(self, count: int) -> Tensor:
        removed, weakest = torch.zeros_like(self._spectrum), self._weakest_first[:count]
        removed[weakest] = self._spectrum[weakest]
        return -torch.fft.irfft(removed, self._samples).float()

    def _too_many(self, count: int) -> bool:
        delta = self._removal(count)
        return bool(delta.norm() > self._bounds.radius or delta.abs().max() > self._bounds.epsilon)
