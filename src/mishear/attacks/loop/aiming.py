"""The target that a search's loss is taken against."""

from contextlib import suppress
from typing import Any

from torch import Tensor

from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.views import Aim, read
from mishear.attacks.problem import Problem
from mishear.errors import InputError
from mishear.models.base import FORWARD_PASSES, SearchView
from mishear.models.words import anchored
from mishear.ragged import Ragged

_MOST_SHARE = 0.2  # Of the budget.


def choose_target(problem: Problem, view: SearchView, clean: Tensor, budget: PassBudget) -> Any:
    """Of the sentences that reach the goal, the one with the lowest loss at the start."""
    targets = []
    for sentence in getattr(problem.goal, "sentences", ()):
        with suppress(InputError):  # The clip may be too short for it.
            targets.append(problem.model.encode_target(sentence, len(clean)))
    targets = targets or [problem.model.encode_target(problem.goal.text, len(clean))]
    passes, nearest = FORWARD_PASSES * len(targets) * view.passes(len(clean)), len(targets) - 1
    if len(targets) > 1 and budget.affords(passes / _MOST_SHARE):
        budget.charge(passes)
        start = problem.heard(problem.original + problem.start)
        aims = {row: Aim(view, target, problem.goal.loss) for row, target in enumerate(targets)}
        losses = read(Ragged.of([start] * len(targets)), aims, with_gradient=False).losses
        nearest = min(losses, key=losses.__getitem__)
    return anchored(view, targets[nearest], clean)
