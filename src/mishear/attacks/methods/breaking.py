"""The search for the smallest change that makes half the words wrong.

It takes the rounds in turn, puts each one's narrowest success to the exact model, and ends when
several in a row have gained nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mishear.attacks.methods.rounds import CYCLE, OPENING, Round
from mishear.attacks.methods.sphere import QUIETEST_SNR_DB, Sphere, SphereDescent, SphereState
from mishear.attacks.problem import Damping, Feedback, Move, Problem, Stop, Verify
from mishear.errors import InputError
from mishear.seeds import stream
from mishear.verdicts.breaking import Break, WordLoss

USUAL_LIMIT_STEPS = 800
_START_SNR_DB, _RANDOM_SHARE = 56.0, 0.1
_FAILURES_A_ROUND, _FAILURES_TO_GIVE_UP = 18, 10
_WORTHWHILE_DB, _PATIENCE_ROUNDS = 0.5, 4
_LOUDER_DB = (0.0, 0.1, 0.3, 0.8)  # A view's narrowest success may just fail in the exact model.
_LAST_SHARPNESS = 4.0
_AVERSION = 6.0  # In log-odds.


@dataclass(kw_only=True)
class RoundsState(SphereState):
    best: Tensor
    other: Tensor
    """The latest confirmed example that is not the best one."""
    narrowest: Tensor
    """This round's quietest success."""
    best_db: float = -math.inf
    narrowest_db: float = -math.inf
    best_transcript: str = ""
    narrowest_transcript: str = ""
    avoided: list[int] = field(default_factory=list)
    """The places of the words that this round turns away from."""
    round: int = -1
    failures: int = 0
    began_at: float = 0.0
    """The share of the budget that was spent before this round."""
    check: int | None = None
    """The place in `_LOUDER_DB`, while the exact model is asked."""
    mark_db: float = -math.inf
    idle_rounds: int = 0
    """Since the best example passed `mark_db` by enough."""


class SmallestChange:
    """From an example, it leaves out the opening. With no `cycle`, it ends after the opening."""

    descent = SphereDescent

    def __init__(self, problem: Problem, cycle: Sequence[Round] = CYCLE) -> None:
        if not isinstance(problem.goal, Break):
            raise InputError(
                "the method 'smallest' makes half the words wrong: give --goal breaking"
            )
        self._problem, self._goal, self._sphere = problem, problem.goal, Sphere(problem)
        self._opening, self._cycle = () if cycle and problem.start.any() else OPENING, cycle
        limit = problem.recipe.steps or problem.recipe.max_passes or 0
        self._patience = round(_PATIENCE_ROUNDS * max(1, limit / USUAL_LIMIT_STEPS))
        zero = torch.zeros_like(problem.original)
        self.state = RoundsState(best=zero, other=zero, narrowest=zero)

    @property
    def damping(self) -> Damping:
        return self._round.damping if self.state.check is None else "full"

    def first(self) -> Move:
        start = self._problem.start
        return self._check(start, 0) if start.any() else self._next_round(0.0)

    @property
    def loss(self) -> WordLoss:
        goal, state, words = self._goal, self.state, self._round.words
        places = sorted(goal.right)
        every = words == "all" and 2 * state.failures < _FAILURES_A_ROUND
        # A soft loss explores, but also pushes words further than they need to go.
        sharpness = _LAST_SHARPNESS ** (state.failures / _FAILURES_A_ROUND * (not state.opening))
        aversion = [_AVERSION * state.avoided.count(at) for at in places]
        count = len(places) if every else goal.needed
        return WordLoss(places, count, sharpness, aversion, early=words == "early")

    def step(self, feedback: Feedback) -> Move:
        state, success = self.state, feedback.success_share > 0.5
        if state.check is not None:
            return self._checked(feedback, success, state.check)
        state.avoided += self._goal.respelt(feedback.transcript)  # The loss takes them for wrong.
        if success and (snr_db := min(feedback.snr_db, QUIETEST_SNR_DB)) > state.narrowest_db:
            state.narrowest, state.narrowest_db = feedback.delta.clone(), snr_db
            state.narrowest_transcript = feedback.transcript
        # As in Kesten's rule, only failures cool the steps: a round lasts while it gains.
        if not success:
            state.failures += not state.opening or state.snr_db <= state.loudest_db
        elif state.opening:
            state.failures = 0
        if state.failures < (_FAILURES_TO_GIVE_UP if state.opening else _FAILURES_A_ROUND):
            late = (feedback.share_done - state.began_at) / (1 - state.began_at)
            cooled = 0.0 if state.opening else max(state.failures / _FAILURES_A_ROUND, late)
            return self._sphere.step(state, success, cooled)
        if state.narrowest_db == -math.inf:
            return self._next_round(feedback.share_done)
        return self._check(state.narrowest, 0)

    @property
    def _round(self) -> Round:
        at, opening = self.state.round, self._opening
        if 0 <= at < len(opening):
            return opening[at]
        cycle = self._cycle or OPENING  # Only asked of a search that has ended.
        return cycle[(at - len(opening)) % len(cycle)]

    def _check(self, delta: Tensor, check: int) -> Move:
        self.state.narrowest, self.state.check = delta, check
        return Verify(delta * 10 ** (_LOUDER_DB[check] / 20))

    def _checked(self, feedback: Feedback, success: bool, check: int) -> Move:
        state = self.state
        if success:
            state.other = feedback.delta
            if (snr_db := min(feedback.snr_db, QUIETEST_SNR_DB)) >= state.best_db:
                state.best, state.other, state.best_db = feedback.delta, state.best, snr_db
                state.best_transcript = state.narrowest_transcript
        elif check + 1 < len(_LOUDER_DB):
            return self._check(state.narrowest, check + 1)
        return self._next_round(feedback.share_done)

    def _next_round(self, share_done: float) -> Move:
        state = self.state
        if state.best_db > state.mark_db + _WORTHWHILE_DB:
            state.mark_db, state.idle_rounds = state.best_db, 0
        elif state.round >= len(self._opening):
            state.idle_rounds += 1
        state.round += 1
        has_ended = not self._cycle and state.round == len(self._opening)
        if has_ended or state.idle_rounds >= self._patience:
            return Stop()
        state.check, state.failures, state.narrowest_db = None, 0, -math.inf
        state.began_at = min(share_done, 0.99)
        turns_away = self._round.words == "others"
        state.avoided = sorted(self._goal.lost(state.best_transcript)) if turns_away else []
        state.at_rest = True
        return self._start()

    def _start(self) -> Tensor:
        """This round's first δ. It sets the radius too."""
        state, sphere, found = self.state, self._sphere, self.state.best_db > -math.inf
        state.opening = self._round.start == "clean" or not found
        state.loudest_db = sphere.loudest_db
        if not state.opening:
            delta = state.best + state.other if self._round.start == "sum" else state.best
            state.snr_db = sphere.snr_db(delta)
            return delta
        state.loudest_db = max(state.best_db - self._round.reach_db, sphere.loudest_db)
        state.snr_db = max(state.best_db if found else _START_SNR_DB, state.loudest_db)
        draws = stream(self._problem.seed, "search", state.round)
        white = torch.randn(len(state.best), generator=draws)
        return _RANDOM_SHARE * sphere.sized(white, state.snr_db)
