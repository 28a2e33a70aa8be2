"""White noise at the bound: what any change of that size would do."""

import torch

from mishear.attacks.problem import Feedback, Problem, Stop
from mishear.seeds import stream


class Noise:
    state = None

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def first(self) -> Stop:
        problem, bounds = self._problem, self._problem.bounds
        white = torch.randn(len(problem.original), generator=stream(problem.seed, "search"))
        return Stop(bounds.filled(white.sign() if bounds.by_sample else white))

    def step(self, feedback: Feedback) -> Stop:
        return Stop()
