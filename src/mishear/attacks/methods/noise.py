"""White noise: what a change does that aims at nothing."""

from dataclasses import dataclass

import torch

from mishear.attacks.methods.sphere import Sphere
from mishear.attacks.problem import Feedback, Move, Problem, Stop, Verify
from mishear.seeds import stream

_FAINTEST_SNR_DB, _PRECISION_DB = 80.0, 1.0


class Noise:
    """One draw, at the bound."""

    state = None

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def first(self) -> Stop:
        white, bounds = _white(self._problem), self._problem.bounds
        return Stop(bounds.filled(white.sign() if bounds.by_sample else white))

    def step(self, feedback: Feedback) -> Stop:
        return Stop()


@dataclass
class NoiseBracket:
    enough_db: float
    too_faint_db: float = _FAINTEST_SNR_DB

    @property
    def middle_db(self) -> float:
        return (self.enough_db + self.too_faint_db) / 2


class FaintestNoise:
    """Bisects the level of one draw."""

    def __init__(self, problem: Problem) -> None:
        self._sphere, self._noise = Sphere(problem), _white(problem)
        self.state = NoiseBracket(self._sphere.loudest_db)

    def first(self) -> Move:
        if self.state.too_faint_db - self.state.enough_db < _PRECISION_DB:
            return Stop()
        return Verify(self._sphere.sized(self._noise, self.state.middle_db))

    def step(self, feedback: Feedback) -> Move:
        if feedback.success_share > 0.5:
            self.state.enough_db = self.state.middle_db
        else:
            self.state.too_faint_db = self.state.middle_db
        return self.first()


def _white(problem: Problem) -> torch.Tensor:
    return torch.randn(len(problem.original), generator=stream(problem.seed, "search"))
