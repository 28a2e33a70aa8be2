"""How far a search has come, and when it ends."""

import math
from dataclasses import dataclass

from mishear.attacks.loop.best import BestState
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.recipes import Recipe

_WORTHWHILE = 0.85  # A round must cut the score, or before any success the loss, to this share.
_MOST_ROUNDS = 10


@dataclass
class ScheduleState:
    steps: int = 0
    rounds: int = 0
    share: float = 0.0
    score: float = math.inf
    loss: float = math.inf
    """These three are the best example's at the end of the previous round."""
    converged: bool = False


class Schedule:
    """A budget is one round. Without one, rounds of `round_passes` follow while they pay."""

    def __init__(self, recipe: Recipe, budget: PassBudget, usual_steps: int | None) -> None:
        self._recipe, self._budget = recipe, budget
        self._steps = recipe.steps or (None if recipe.max_passes else usual_steps)
        self._open_ended = self._steps is None and recipe.max_passes is None
        self.state = ScheduleState()

    @property
    def round_share(self) -> float:
        recipe, spent = self._recipe, self._budget.spent
        if self._open_ended:
            return min(1.0, spent / recipe.round_passes - self.state.rounds)
        by_steps = self.state.steps / (self._steps or math.inf)
        return max(by_steps, spent / (recipe.max_passes or math.inf))

    @property
    def round_over(self) -> bool:
        return self._open_ended and self.round_share >= 1

    def allows(self, passes: float) -> bool:
        """Whether another step that may cost `passes` is to be taken."""
        within_steps = self.state.steps < (self._steps or math.inf)
        return within_steps and not self.state.converged and self._budget.affords(passes)

    def end_round(self, kept: BestState) -> None:
        state = self.state
        if kept.share > 0:
            paid = kept.share > state.share or kept.score < _WORTHWHILE * state.score
        else:
            paid = state.rounds == 0 or state.loss - kept.loss > (1 - _WORTHWHILE) * abs(state.loss)
        state.rounds += 1
        state.share, state.score, state.loss = kept.share, kept.score, kept.loss
        state.converged = not paid or state.rounds >= _MOST_ROUNDS
