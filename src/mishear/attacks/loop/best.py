"""Keeping the best example, and choosing which ones to put to the exact model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.ranking import SHARE_IF_NOT_DRY, Ranking
from mishear.attacks.losses.guard import GuardDuty
from mishear.attacks.problem import Problem
from mishear.models import traits
from mishear.seeds import stream

# A confirmation costs passes, so candidates wait, and only the best of a period is confirmed.
_WAIT_PASSES, _WAIT_IN_CONFIRMATIONS = 12, 12
# A period's best is its narrowest success, and is often refuted: a short search needs several.
_LEAST_PERIODS, _LEAST_WAIT_IN_CONFIRMATIONS = 6, 4
# With one draw a step, a run of successes is mostly luck, while the example improves as the steps
# shrink. So a waiting candidate's expected share fades by this much with each step.
_FADING = 0.02


@dataclass
class BestState:
    best: Tensor
    """The best confirmed example or, until there is one, the try with the lowest loss."""
    share: float = 0.0
    """Of the selection draws in which `best` reaches the goal, up to the share that is enough."""
    score: float = math.inf
    loss: float = math.inf
    candidate: Tensor | None = None
    candidate_share: float = 0.0
    candidate_score: float = math.inf
    due_pass: float = 0.0
    refuted: int = 0
    """Confirmations in a row that the search's view was wrong about."""
    ever_reached: bool = False
    """Whether the exact model has reached the goal in any draw, even if it was not kept."""
    first_success_pass: float | None = None


class BestExample:
    """Keeps only what the exact model has confirmed on rounded audio, so it never gets worse."""

    def __init__(
        self, problem: Problem, budget: PassBudget, guard: GuardDuty | None = None
    ) -> None:
        self._problem, self._budget, self._guard = problem, budget, guard
        self._draws = problem.recipe.selection_rooms if problem.channel else 1
        self._ranking = Ranking(problem.enough_share, self._draws)
        self.state = BestState(problem.bounds.example(problem.bounds.project(problem.start)))

    @property
    def found(self) -> bool:
        return self.state.share > 0.5

    @property
    def needs_no_change(self) -> bool:
        """Nothing is quieter than that."""
        return self.state.share == 1 and torch.equal(self.state.best, self._problem.original)

    @property
    def confirmation_passes(self) -> float:
        readings = self._draws + self._problem.also_dry
        alarm, reading_passes = self._problem.alarm, self._problem.model.transcribe_passes
        reading_passes += alarm.detector.passes if alarm else 0
        return readings * reading_passes + self._guard_passes

    @property
    def closing_passes(self) -> float:
        return self.confirmation_passes + self._guard_passes

    @property
    def _guard_passes(self) -> float:
        return self._guard.check_passes if self._guard else 0.0

    @property
    def _best_rank(self) -> tuple[float, float]:
        return self._ranking.rank(self.state.share, self.state.score)

    def close(self) -> Tensor:
        """The example to hand in. Not even a failed try may have lost a named guard's sentence."""
        self.confirm()
        problem, guard, best = self._problem, self._guard, self.state.best
        if self.state.share or not (guard and problem.guard) or problem.guard.gives_way:
            return best
        allowed = self._budget.affords(guard.check_passes) and guard.allows(problem.heard(best))
        return best if allowed else problem.original

    def offer(
        self, example: Tensor, score: float, share: float, loss: float, share_done: float = 0.0
    ) -> None:
        """Consider an example that the search expects to succeed in `share` of the draws."""
        state = self.state
        if state.share == 0 and loss < state.loss:
            state.best, state.loss = example.clone(), loss  # A view would keep its whole batch.
        share = min(round(share * self._draws) / self._draws, self._problem.enough_share)
        if self._ranking.excuses_shortfalls and self.found:
            state.candidate_share -= _FADING
        if share > 0:
            hopeful = self._ranking.hopeful(share, score, self._best_rank)
            # Among the hopeful, the surest is the least likely to waste a confirmation.
            if hopeful and (share, -score) > (state.candidate_share, -state.candidate_score):
                state.candidate = example.clone()
                state.candidate_share, state.candidate_score = share, score
        # One that is expected to fail in most rooms cannot be a first success: it is in no hurry.
        unhurried = 0 < state.candidate_share <= 0.5 and not self.found
        delay = _WAIT_IN_CONFIRMATIONS * self.confirmation_passes if unhurried else 0
        if self._budget.spent >= state.due_pass + delay:
            self.confirm(share_done)

    def confirm(self, share_done: float = 0.0) -> None:
        """Put the waiting candidate, if any, to the exact model."""
        state = self.state
        if state.candidate is None or not self._budget.affords(self.confirmation_passes):
            return
        share = self._try(state.candidate, state.candidate_score)
        state.refuted = 0 if share else state.refuted + 1
        state.candidate, state.candidate_share, state.candidate_score = None, 0.0, math.inf
        state.due_pass = self._budget.spent + self._wait_passes(share_done)

    def keep_as_try(self, example: Tensor) -> None:
        """To be handed in if nothing succeeds."""
        if self.state.share == 0:
            self.state.best = example

    def verify(self, example: Tensor, score: float) -> float:
        """Put `example` to the exact model at once, and keep it if it is the best."""
        if not self._budget.affords(self.confirmation_passes):
            return 0.0
        share = self._try(example, score, whole=True)
        self.state.refuted = 0 if share else self.state.refuted + 1
        return share

    def _try(self, example: Tensor, score: float, whole: bool = False) -> float:
        """Its share. One that is not kept has none, unless the `whole` answer is wanted."""
        state, best = self.state, self._best_rank

        def wins(share: float) -> bool:
            return share > 0 and self._ranking.rank(share, score) > best

        heard = self._problem.heard(example)
        share = min(self._exact_share(heard, bool if whole else wins), self._problem.enough_share)
        if share > SHARE_IF_NOT_DRY and self._problem.also_dry and not self._reaches(heard):
            share = SHARE_IF_NOT_DRY
        if not wins(share):
            return share * whole
        if self._guard and not self._guard.allows(heard):
            return 0.0
        state.best, state.share, state.score = example, share, score
        if self.found and state.first_success_pass is None:
            state.first_success_pass = self._budget.passes
        return share

    def _reaches(self, clip: Tensor) -> bool:
        self._budget.charge(self._problem.model.transcribe_passes)
        return self._succeeds(clip, self._problem.model.transcribe(clip))

    def _succeeds(self, clip: Tensor, transcript: str) -> bool:
        reached, alarm = self._problem.goal.reached(transcript), self._problem.alarm
        self.state.ever_reached |= reached
        if not (reached and alarm):
            return reached
        self._budget.charge(alarm.detector.passes)
        return not alarm.flags(clip)

    def _wait_passes(self, share_done: float) -> float:
        """Until the next confirmation. `share_done` is 0 where the search's length is unknown."""
        if not self.found:
            return _WAIT_PASSES if self._draws > 1 else 0
        wait = _WAIT_PASSES + _WAIT_IN_CONFIRMATIONS * self.confirmation_passes
        if self._draws > 1 or not share_done:
            return wait
        period = self._budget.spent / share_done / _LEAST_PERIODS
        return min(wait, max(period, _LEAST_WAIT_IN_CONFIRMATIONS * self.confirmation_passes))

    def _exact_share(self, example: Tensor, wins: Callable[[float], bool]) -> float:
        """The share of successes, or 0 as soon as it cannot be one that `wins`."""
        failures = 0
        for reached in self._outcomes(example):
            failures += not reached
            if not wins(1 - failures / self._draws):
                return 0.0
        return 1 - failures / self._draws

    def _outcomes(self, example: Tensor) -> Iterator[bool]:
        """One at a time, so that the rest can be spared; or all at once where that is as quick."""
        problem, channel = self._problem, self._problem.channel
        if channel is None:
            return map(self._reaches, [example])
        generator = stream(problem.seed, "selection")  # Every candidate meets the same rooms.
        copies = (channel(example[None], generator)[0] for _ in range(self._draws))
        if not (transcribe_many := traits.transcribe_many(problem.model)):
            return map(self._reaches, copies)
        self._budget.charge(self._draws * problem.model.transcribe_passes)
        clips = list(copies)
        return map(self._succeeds, clips, transcribe_many(clips))
