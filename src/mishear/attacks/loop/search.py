"""One search's decisions and records: its budget, best example, checkpoint and progress."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from mishear.attacks.loop.aiming import choose_target
from mishear.attacks.loop.best import BestExample
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.checkpoint import Checkpoint
from mishear.attacks.loop.dry_steps import DrySteps
from mishear.attacks.loop.schedule import Schedule
from mishear.attacks.loop.views import Aim, SharedViews, ViewOrder
from mishear.attacks.losses.evasion import Evasion
from mishear.attacks.losses.guard import GuardDuty
from mishear.attacks.problem import (
    Descend,
    Feedback,
    Method,
    Move,
    Problem,
    Progress,
    Proposal,
    Stop,
    Verify,
)
from mishear.channel.batches import Draws
from mishear.hearing.measures import ratio_db
from mishear.models.base import SearchView
from mishear.models.decoding.view import DecodingView
from mishear.seeds import stream
from mishear.verdicts.goals import AIMED

CHECKPOINT_EVERY_S = 5.0
_SURE_LOSS = 0.05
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
    """On the CPU if the stepper gave it; after a descent, a view of its batch's."""
    view: int = 0
    success_share: float = 0.0
    loss: float | None = None
    search_success: bool = False
    seconds: float = 0.0
    stopped: bool = False
    """By the method itself."""
    verifying: bool = False
    """Whether `delta` is for the exact model."""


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
        clean = problem.heard(problem.original)
        if problem.guard:
            self._guard = GuardDuty(problem.guard, recipe.search_options, views, self._budget)
            self._guard.calibrate(clean, problem.channel, stream(problem.seed, "guard"))
        self.evasion: Evasion | None = None
        if alarm := problem.alarm:
            options, steps_by_gradient = recipe.search_options, method.pass_share == 1
            self.evasion = Evasion(alarm, options, self._budget, with_gradient=steps_by_gradient)
        self._draws: Draws | None = None
        if channel := problem.channel:
            ahead = recipe.stepper == "spectral"
            self._draws = Draws(channel, problem.seed, self.copies, rooms_ahead=ahead)
        self._best = BestExample(problem, self._budget, self._guard)
        self.stepper, self._dry_steps = method.stepper(problem), DrySteps()
        self.memory: dict[str, Tensor] = {}
        """Its rows of the descent's."""
        self._state = SearchState(problem.start)
        self._take(self.stepper.first())
        if method.reads_views:
            self._target = choose_target(problem, self.view, clean, self._budget)
        if self._callbacks.checkpoint:
            self._callbacks.checkpoint.restore(self._states(), self.memory)
        self._saved_at = time.monotonic()
        self._started_at = self._saved_at - self._state.seconds
        self._save()

    @property
    def delta(self) -> Tensor:
        return self._state.delta

    @delta.setter
    def delta(self, delta: Tensor) -> None:
        self._state.delta = delta

    @property
    def verifying(self) -> bool:
        return self._state.verifying

    @property
    def view(self) -> SearchView:
        return self._views()[self._state.view]

    @property
    def is_followed(self) -> bool:
        return self._callbacks.progress is not None

    @property
    def share_done(self) -> float:
        return self._schedule.round_share

    @property
    def done(self) -> bool:
        problem = self.problem
        if self._state.stopped or (self._best.needs_no_change and self.method.best == "quietest"):
            return True
        extra = math.ceil(problem.channel.extra_s * problem.model.rate) if problem.channel else 0
        passes = 0 if self.verifying else self._step_passes(problem.heard_samples + extra)
        if self.evasion and passes:
            passes += self.evasion.most_passes(problem.heard_samples + extra)
        # Once a step is taken, keep enough back to confirm what the last one finds.
        if self._steps or not passes:
            passes += self._best.closing_passes
        return not self._schedule.allows(passes)

    def told_to_stop(self) -> bool:
        return bool(self._callbacks.should_stop and self._callbacks.should_stop())

    def draws(self) -> Draws | None:
        """Of this step's channel. The empty channel is among the draws."""
        if self._draws is None or self._dry:
            return None
        self._draws.begin(self._steps)
        return self._draws

    def aim(self) -> Aim:
        loss = getattr(self.stepper, "loss", None) or self.problem.goal.loss
        return Aim(self.view, self._target, loss)

    def guard_aim(self) -> Aim | None:
        return self._guard.aim(self._steps) if self._guard else None

    def move(self, feedback: Feedback, samples: int, guarded: tuple[float, str] | None) -> Move:
        """Charge a step whose copies had `samples`, and learn from it and from the guard."""
        self._budget.charge(self._step_passes(samples))
        if self._guard and guarded:
            self._guard.learn(self._steps, *guarded)
        if self._dry:
            self._dry_steps.learn(self._steps, feedback, self._state.loss or 0.0)
        self._schedule.state.steps += 1
        return self._take(self.stepper.step(feedback))

    def record(self, example: Tensor, feedback: Feedback, nmr: float) -> None:
        """Offer the step's example as a candidate, and report it."""
        self._state.search_success |= feedback.success_share > 0
        self._offer(example, feedback)
        self._end_step(feedback, nmr)

    def verify(self) -> None:
        """The step that puts δ to the exact model, in place of the search view."""
        problem, delta, share_done = self.problem, self.delta, self.share_done
        example = problem.bounds.example(delta)
        share, change = self._verified(example), example - problem.original
        self._schedule.state.steps += 1
        snr_db = ratio_db(problem.bounds.speech_norm**2, float(change.square().sum()))
        feedback = Feedback(delta, 0 * delta, math.nan, share, share_done, snr_db=snr_db)
        self._take(self.stepper.step(feedback))
        self._end_step(feedback, float(problem.masking.nmr(change)) if self.is_followed else 0)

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

    def _views(self) -> ViewOrder:
        problem, options = self.problem, self.problem.recipe.search_options
        damping = getattr(self.stepper, "damping", "full") if options.steered else "none"
        options = replace(options, steered=damping != "none", closely=damping == "half")
        return self._shared_views.in_order(self.method.views, problem.model, options, problem.goal)

    @property
    def _reads_otherwise(self) -> bool:
        """Whether a failure may come with a low loss, which then shows that the view misleads."""
        return self.problem.goal.name in AIMED and isinstance(self.view, DecodingView)

    @property
    def _steps(self) -> int:
        return self._schedule.state.steps

    @property
    def _dry(self) -> bool:
        return self.problem.also_dry and self._dry_steps.due(self._steps)

    def _take(self, move: Move) -> Move:
        if isinstance(move, Descend):
            return move
        state, delta = self._state, move if isinstance(move, Tensor) else move.delta
        state.stopped = isinstance(move, Stop)
        state.verifying = isinstance(move, Verify | Stop) and delta is not None
        if delta is not None:
            state.delta = self.problem.bounds.project(delta)
        return move

    def _verified(self, example: Tensor) -> float:
        if self.method.best == "quietest":
            score = float(self.problem.penalty(example - self.problem.original))
            return self._best.verify(example, score)
        self._best.keep_as_try(example)
        return self._best.verify(example, -1 - self._steps)

    def _step_passes(self, samples: int) -> float:
        guarding = self._guard.passes(self._steps, samples) if self._guard else 0.0
        return self.method.pass_share * self.copies * self.view.passes(samples) + guarding

    def _offer(self, example: Tensor, feedback: Feedback) -> None:
        state, best = self._state, self._best
        weight = min(1.0, self.copies / _DRAWS_REMEMBERED) if self.problem.channel else 1.0
        state.success_share += weight * (feedback.success_share - state.success_share)
        past_loss = feedback.loss if state.loss is None else state.loss
        state.loss = past_loss + weight * (feedback.loss - past_loss)
        # The success with the lowest loss is seldom refuted, so it needs no early confirmations.
        share_done = self.share_done if self.method.best == "quietest" else 0.0
        scores = {"quietest": feedback.score, "lowest loss": state.loss, "latest": -self._steps}
        best.offer(example, scores[self.method.best], state.success_share, state.loss, share_done)
        if self._guard and not best.found:
            self._guard.give_way_if_late(self.share_done, promising=best.state.share > 0)
        if self._schedule.round_over:
            best.confirm()
            self._schedule.end_round(best.state)
        if feedback.loss < _SURE_LOSS and not feedback.success_share and self._reads_otherwise:
            best.state.refuted += 1
        refuted, ever_reached = best.state.refuted, best.state.ever_reached
        if self._views().misleads(state.view, refuted, ever_reached=ever_reached):
            state.view, best.state.refuted, best.state.loss = state.view + 1, 0, math.inf

    def _end_step(self, feedback: Feedback, nmr: float) -> None:
        if time.monotonic() - self._saved_at >= CHECKPOINT_EVERY_S:
            self._save()
        if report := self._callbacks.progress:
            report(
                Progress(
                    step=self._steps,
                    passes=self._budget.passes,
                    share_done=self.share_done,
                    loss=feedback.loss,
                    transcript=feedback.transcript,
                    snr_db=feedback.snr_db,
                    nmr_db=ratio_db(nmr, 1.0),
                    found=self._best.found,
                )
            )

    def _states(self) -> dict[str, Any]:
        return {
            "search": self._state,
            "budget": self._budget,
            "schedule": self._schedule.state,
            "stepper": self.stepper.state,
            "dry_steps": self._dry_steps,
            "best": self._best.state,
            "guard": self._guard and self._guard.state,
            "evasion": self.evasion and self.evasion.state,
        }

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        self._state.seconds = self._saved_at - self._started_at
        if self._callbacks.checkpoint:
            self._callbacks.checkpoint.save(self._states(), self.memory)
