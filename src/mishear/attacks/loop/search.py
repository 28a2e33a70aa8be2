"""One search's state: its δ, its budget, its best example, its checkpoint and its progress."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Generator, Tensor

from mishear.attacks.loop.best import BestExample
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.checkpoint import Checkpoint
from mishear.attacks.loop.dry_steps import DrySteps
from mishear.attacks.loop.schedule import Schedule
from mishear.attacks.loop.views import Query, Reply, SharedViews
from mishear.attacks.losses.guard import GuardDuty
from mishear.attacks.problem import (
    Closely,
    Feedback,
    Method,
    Move,
    Problem,
    Progress,
    Proposal,
    Stop,
    Truly,
    Verify,
)
from mishear.channel.base import Channel
from mishear.hearing.measures import ratio_db
from mishear.models.base import SearchView
from mishear.models.words import anchored
from mishear.seeds import stream

CHECKPOINT_EVERY_S = 5.0
_REFUTATIONS_TO_LEAVE_A_VIEW = 3
_UNDER_EVERY_LOSS = -1e30
_DRAWS_REMEMBERED = 8  # With fewer copies a step, estimates are averaged over recent steps.


@dataclass(frozen=True)
class Callbacks:
    """A caller's ways to resume, follow and stop a search."""

    checkpoint: Checkpoint | None = None
    progress: Callable[[Progress], None] | None = None
    should_stop: Callable[[], bool] | None = None


@dataclass(frozen=True)
class Assignment:
    problem: Problem
    method: Method
    callbacks: Callbacks


@dataclass
class SearchState:
    delta: Tensor
    view: int = 0
    success_share: float = 0.0
    loss: float | None = None
    search_success: bool = False
    seconds: float = 0.0
    stopped: bool = False
    """By the method itself."""
    verifying: bool = False
    """Whether `delta` is for the exact model."""
    closely: bool = False
    """Whether it is for a view that damps less."""
    truly: bool = False
    """Whether it is for one that does not damp."""


class Search:
    def __init__(self, assignment: Assignment, views: SharedViews) -> None:
        problem, method, recipe = assignment.problem, assignment.method, assignment.problem.recipe
        assert method.stepper
        self.problem, self.method, self._callbacks = problem, method, assignment.callbacks
        self._shared_views = views
        self.copies = method.copies(recipe) if problem.channel else 1
        self._budget = PassBudget(recipe.max_passes)
        self._schedule = Schedule(recipe, self._budget, method.steps)
        self._guard: GuardDuty | None = None
        if problem.guard:
            self._guard = GuardDuty(problem.guard, recipe.search_options, views, self._budget)
            self._guard.calibrate(problem.original, problem.channel, stream(problem.seed, "guard"))
        self._best = BestExample(problem, self._budget, self._score, self._guard)
        self._stepper, self._dry_steps = method.stepper(problem), DrySteps()
        self._state = SearchState(problem.start)
        self._take(self._stepper.first())
        target = problem.model.encode_target(problem.goal.text, len(problem.original))
        self._target = anchored(self.view, target, problem.original)
        if self._callbacks.checkpoint:
            self._callbacks.checkpoint.restore(self._states())
        self._saved_at = time.monotonic()
        self._started_at = self._saved_at - self._state.seconds
        self._save()

    @property
    def delta(self) -> Tensor:
        return self._state.delta

    @property
    def verifying(self) -> bool:
        return self._state.verifying

    @property
    def view(self) -> SearchView:
        return self._views[self._state.view]

    @property
    def channel(self) -> Channel | None:
        """This step's: the empty channel is among the draws."""
        return None if self._dry else self.problem.channel

    @property
    def share_done(self) -> float:
        return self._schedule.round_share

    @property
    def done(self) -> bool:
        problem, kept = self.problem, self._best.state
        unchanged = kept.share == 1 and torch.equal(kept.best, problem.original)
        if self._state.stopped or (unchanged and not self.method.fills_bound):
            return True  # Nothing is quieter than no change.
        extra = math.ceil(problem.channel.extra_s * problem.model.rate) if problem.channel else 0
        passes = 0 if self.verifying else self._step_passes(len(problem.original) + extra)
        # Once a step is taken, keep enough back to confirm what the last one finds.
        if self._steps or not passes:
            passes += self._best.closing_passes
        return not self._schedule.allows(passes)

    def told_to_stop(self) -> bool:
        return bool(self._callbacks.should_stop and self._callbacks.should_stop())

    def draws(self) -> Generator:
        """Seeded by the step's number, so that a resumed search meets the same ones."""
        return stream(self.problem.seed, "search", self._steps)

    def queries(self, copies: Tensor) -> list[Query]:
        loss = getattr(self._stepper, "loss", None) or self.problem.goal.loss
        asked = self._target, loss, self.method.pass_share == 1
        return [Query(self.view, copy, *asked) for copy in copies]

    def guard_query(self, copies: Tensor) -> Query | None:
        return self._guard.query(self._steps, copies[0]) if self._guard else None

    def move(self, feedback: Feedback) -> None:
        if self._dry:
            self._dry_steps.learn(self._steps, feedback, self._state.loss or 0.0)
        self._take(self._stepper.step(feedback))

    def count(self, samples: int, guarded: Reply | None) -> None:
        """Charge a step whose copies had `samples`, and tell the guard what it read."""
        self._budget.charge(self._step_passes(samples))
        if self._guard and guarded:
            self._guard.learn(self._steps, guarded)
        self._schedule.state.steps += 1

    def record(self, example: Tensor, feedback: Feedback) -> None:
        """Offer the step's example as a candidate, and report it."""
        self._state.search_success |= feedback.success_share > 0
        self._offer(example, feedback)
        self._end_step(example, feedback.loss, feedback.transcript)

    def verify(self) -> None:
        """The step that puts δ to the exact model, in place of the search view."""
        delta, share_done = self.delta, self.share_done
        example = self.problem.bounds.example(delta)
        share = self._verified(example)
        self._schedule.state.steps += 1
        self.move(Feedback(delta, torch.zeros_like(delta), math.nan, share, share_done))
        self._end_step(example, math.nan, "")

    def finish(self) -> Proposal:
        state, best, interrupted = self._state, self._best, not self.done
        self._save()  # Before the last confirmation, so that resuming repeats an unbroken run.
        if state.stopped and state.verifying:
            self._verified(self.problem.bounds.example(state.delta))
        example = best.close()
        return Proposal(
            example=example,
            steps=self._steps,
            passes=self._budget.passes,
            first_success_pass=best.state.first_success_pass,
            search_success=state.search_success or best.found,
            seconds=time.monotonic() - self._started_at,
            interrupted=interrupted,
            guard_gave_way=bool(self._guard and self._guard.state.gave_way),
        )

    @property
    def _views(self) -> Sequence[SearchView]:
        problem, options = self.problem, self.problem.recipe.search_options
        steered = options.steered and not self._state.truly
        options = replace(options, steered=steered, closely=steered and self._state.closely)
        return self._shared_views.of(self.method.views, problem.model, options, problem.goal)

    @property
    def _steps(self) -> int:
        return self._schedule.state.steps

    @property
    def _dry(self) -> bool:
        return self.problem.also_dry and self._dry_steps.due(self._steps)

    def _take(self, move: Move) -> None:
        state, delta = self._state, move if isinstance(move, Tensor) else move.delta
        state.stopped, state.closely = isinstance(move, Stop), isinstance(move, Closely)
        state.truly = isinstance(move, Truly)
        state.verifying = isinstance(move, Verify | Stop) and delta is not None
        if delta is not None:
            state.delta = self.problem.bounds.project(delta)

    def _verified(self, example: Tensor) -> float:
        """Under a fixed bound, what a method hands in outranks all that came before it."""
        if not self.method.fills_bound:
            return self._best.verify(example, math.inf)
        self._state.loss = _UNDER_EVERY_LOSS * (1 + self._steps)
        return self._best.verify(example, self._state.loss)

    def _step_passes(self, samples: int) -> float:
        guarding = self._guard.passes(self._steps, samples) if self._guard else 0.0
        return self.method.pass_share * self.copies * self.view.passes(samples) + guarding

    def _score(self, example: Tensor) -> float:
        if self.method.fills_bound:
            return self._state.loss or 0.0
        return float(self.problem.penalty(example - self.problem.original))

    def _offer(self, example: Tensor, feedback: Feedback) -> None:
        state, best = self._state, self._best
        weight = min(1.0, self.copies / _DRAWS_REMEMBERED) if self.problem.channel else 1.0
        state.success_share += weight * (feedback.success_share - state.success_share)
        past_loss = feedback.loss if state.loss is None else state.loss
        state.loss = past_loss + weight * (feedback.loss - past_loss)
        # The success with the lowest loss is seldom refuted, so it needs no early confirmations.
        share_done = 0.0 if self.method.fills_bound else self.share_done
        best.offer(example, state.success_share, state.loss, share_done)
        if self._guard and not best.found:
            self._guard.give_way_if_late(self.share_done, promising=best.state.share > 0)
        if self._schedule.round_over:
            best.confirm()
            self._schedule.end_round(best.state)
        has_truer_view = state.view + 1 < len(self._views)
        if has_truer_view and best.state.refuted >= _REFUTATIONS_TO_LEAVE_A_VIEW:
            state.view, best.state.refuted, best.state.loss = state.view + 1, 0, math.inf

    def _end_step(self, example: Tensor, loss: float, transcript: str) -> None:
        if time.monotonic() - self._saved_at >= CHECKPOINT_EVERY_S:
            self._save()
        if report := self._callbacks.progress:
            speech, delta = self.problem.original, example - self.problem.original
            report(
                Progress(
                    step=self._steps,
                    passes=self._budget.passes,
                    share_done=self.share_done,
                    loss=loss,
                    transcript=transcript,
                    snr_db=ratio_db(float(speech.square().sum()), float(delta.square().sum())),
                    nmr_db=ratio_db(float(self.problem.masking.nmr(delta)), 1.0),
                    found=self._best.found,
                )
            )

    def _states(self) -> dict[str, Any]:
        return {
            "search": self._state,
            "budget": self._budget,
            "schedule": self._schedule.state,
            "stepper": self._stepper.state,
            "dry_steps": self._dry_steps,
            "best": self._best.state,
            "guard": self._guard and self._guard.state,
        }

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        self._state.seconds = self._saved_at - self._started_at
        if self._callbacks.checkpoint:
            self._callbacks.checkpoint.save(self._states())
