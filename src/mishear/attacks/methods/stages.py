"""The fast recipe's two stages: reach the goal, then refine the example.

Each has one rule for the radius that holds δ, and one for the step size. Without a channel neither
looks at a budget of ordinary size, so a larger one continues a smaller one.
"""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from mishear.attacks.methods.fast import POWER_DECAY, SpectralDescent
from mishear.attacks.problem import Damping, Descend, Feedback, Problem
from mishear.attacks.recipes import Recipe


@dataclass(frozen=True)
class Tuning:
    """docs/method.md has the rules. Radii are in dB against the speech's plain norm."""

    start_db: float = -26.0
    opening_db: float = 20.0
    opening_steps: float = 55.0
    hurried_steps: int = 70
    """With a budget of fewer steps, the radius opens as far as it would in this many."""
    reached_share: float = 0.0
    """The goal is reached once more than this share of the recent steps succeed."""
    success_share: float = 0.35
    stride_db: float = 1.5
    stride_exponent: float = 1.0
    """Strides shrink as this power of the step size."""
    easy_strides: float = 1.0
    """They are up to this many times as long while more steps succeed than are wanted."""
    rate_share: float = 1.0
    """Of the recipe's learning rate."""
    cooling_steps: float = 20.0
    cooling_failures: float = 8.0
    rough_steps: float = 60.0
    """After this many, or once the goal is reached, the gradient is damped less."""
    fine_share: float = 0.5
    """That gradient holds less far, so steps are then cut to this share."""
    longest_db: float = -24.0
    """They are then also no longer than at this radius."""
    last_share: float = 1.0
    """They fall to this share of themselves along a cosine over the budget."""
    patience: float = 0.35
    """After this share of the budget, a search that has not reached may turn the speech down."""


_RECENT_WEIGHT = 0.05
_SLACK_DB = 1.0
_DEEPEST_CUT_DB = 3.0  # Without a limit, a stuck search erases the speech and says the target.
_SPARING_STEP_SIZE = 0.4


def tuning_for(recipe: Recipe, *, has_channel: bool) -> Tuning:
    """Gradients from single draws of a channel average out only as the steps shrink. Steps grow
    with the radius, so one that opens fast makes the very failures that open it further."""
    if not has_channel:
        return Tuning()
    through = Tuning(
        opening_db=6.0,
        hurried_steps=250,
        reached_share=0.3,
        success_share=recipe.room_success,
        stride_db=0.7,
        stride_exponent=0.5,
        easy_strides=4.0,
        rate_share=0.5,
        cooling_steps=80.0,
        cooling_failures=100.0,
        rough_steps=math.inf,
        fine_share=0.6,
        longest_db=math.inf,
        last_share=0.2,
    )
    in_rooms = replace(through, start_db=-13.0, rate_share=0.4, cooling_steps=200, rough_steps=100)
    return in_rooms if recipe.through_air else through


@dataclass
class StageState:
    radius_db: float
    count: int = 0
    share_done: float = 0.0
    recent_success: float = 0.0
    reached: bool = False
    reaching_steps: float = 0.0
    failures: float = 0.0
    """Since the goal was reached."""
    may_cut: bool = False


class ReachAndRefine:
    descent = SpectralDescent

    def __init__(self, problem: Problem) -> None:
        self._problem, self._penalty = problem, problem.penalty
        self._tuning = tuning_for(problem.recipe, has_channel=problem.channel is not None)
        self.state = StageState(self._tuning.start_db + self._penalty.headroom_db)

    @property
    def damping(self) -> Damping:
        is_rough = not self.state.reached and self.state.reaching_steps < self._tuning.rough_steps
        return "full" if is_rough else "half"

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Descend:
        state, tuning = self.state, self._tuning
        delta_db = self._penalty.size_db(feedback.score, feedback.snr_db)
        if not state.count:
            state.share_done = feedback.share_done
            state.radius_db = delta_db if math.isfinite(delta_db) else state.radius_db
        haste = max(1.0, tuning.hurried_steps * (feedback.share_done - state.share_done))
        state.count, state.share_done = state.count + 1, feedback.share_done
        state.recent_success += _RECENT_WEIGHT * (feedback.success_share - state.recent_success)
        state.reached |= state.recent_success > tuning.reached_share
        if state.reached:
            self._refine(feedback.success_share, haste)
        else:
            self._reach(haste)
        # A radius that δ does not fill, as under an SNR bound, only makes the steps too long.
        if math.isfinite(delta_db) and (state.reached or state.count > tuning.opening_steps / 2):
            state.radius_db = min(state.radius_db, delta_db + _SLACK_DB)
        return self._descend()

    def _reach(self, haste: float) -> None:
        """The radius opens, ever more slowly."""
        state, tuning = self.state, self._tuning
        opened = math.log1p(haste / (tuning.opening_steps + state.reaching_steps))
        state.radius_db += tuning.opening_db * opened
        state.reaching_steps += haste
        is_late = state.share_done > tuning.patience
        state.may_cut |= is_late and self._problem.recipe.spare_speech != "always"

    def _refine(self, success: float, haste: float) -> None:
        """Quieter after a success and louder after a failure, so that a set share succeeds.

        Long steps fail by their own noise, so no more than half of them need succeed. Where nearly
        all are to, a success moves the radius little, and a loud arrival would never be undone.
        """
        state, tuning, size = self.state, self._tuning, self._step_size()
        wanted = tuning.success_share - max(0, tuning.success_share - 0.5) * size**2
        ease = max(0.0, state.recent_success - wanted) / (1 - wanted)
        stride_db = tuning.stride_db * size**tuning.stride_exponent * min(haste, 2.0)
        state.radius_db += stride_db * (1 + (tuning.easy_strides - 1) * ease) * (wanted - success)
        state.failures += 1 - success

    def _step_size(self) -> float:
        """Once the goal is reached only failures cool it, as in Kesten's rule."""
        state, tuning = self.state, self._tuning
        cooled = (
            state.reaching_steps / tuning.cooling_steps + state.failures / tuning.cooling_failures
        )
        cosine = math.cos(math.pi * state.share_done / 2) ** 2
        return (tuning.last_share + (1 - tuning.last_share) * cosine) / math.sqrt(1 + cooled)

    def _descend(self) -> Descend:
        state, tuning, size = self.state, self._tuning, self._step_size()
        if self.damping == "half":
            excess_db = state.radius_db - self._penalty.headroom_db - tuning.longest_db
            size *= tuning.fine_share * 10 ** (-max(0.0, excess_db) / 20)
        radius, rate = 10 ** (state.radius_db / 20), self._problem.recipe.learning_rate
        # Only Adam's second moment is unbiased, so the first steps are short.
        length = rate * tuning.rate_share * size * radius * math.sqrt(1 - POWER_DECAY**state.count)
        # Patches overlap, so undoing a cut never ends: in full, it would outrun short steps.
        sparing = min(1.0, size / _SPARING_STEP_SIZE)
        return Descend((length, radius, _DEEPEST_CUT_DB * state.may_cut, sparing))
