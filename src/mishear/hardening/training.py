"""The loop: attack, step, now and then check, and keep what is shown to be most robust."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mishear.hardening.checks import Checker
from mishear.hardening.evidence import gain, merit_db, reads_well, worst_rise
from mishear.hardening.pieces import PieceSource
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Checkup, TrainingHistory, weights_label
from mishear.hardening.settings import TrainingSettings
from mishear.hardening.student import Student, Weights
from mishear.models.base import NumericalFailure
from mishear.seeds import stream

_PIECE_S = 4
_WARM_UP_STEPS, _LAST_RATE_SHARE = 10, 0.05
_STRENGTHS = (1.0, 0.75, 0.5, 0.25)
_SAVE_EVERY_S = 60.0
_MOST_LOSSES = 256


@dataclass(frozen=True)
class TrainingProgress:
    """One step, as a progress callback sees it; or a `note` to be shown once."""

    step: int = 0
    share_done: float = 0.0
    seconds: float = 0.0
    note: str | None = None


class Training:
    """Every process takes the same decisions, from figures that all of them share."""

    def __init__(
        self,
        student: Student,
        source: PieceSource,
        checker: Checker,
        settings: TrainingSettings,
        group: ProcessGroup,
        progress: Callable[[TrainingProgress], None],
    ) -> None:
        self._student, self._source, self._checker = student, source, checker
        self._settings, self._group, self._progress = settings, group, progress
        self._batch = settings.batch or (2 if group.device.type == "cpu" else 16)
        self._optimiser = torch.optim.Adam(student.weight_groups(), fused=True)
        self.history = TrainingHistory()
        self.kept: Weights = {}
        self._began_at_step = 0
        """No check is due there: the weights are the original's, or those that were saved."""

    def run(self, save: Callable[[], None], should_stop: Callable[[], bool]) -> bool:
        """Whether it came to its end."""
        self._check_original()
        saved_s = self.history.seconds
        while self._share_done < 1:
            steps = self.history.steps
            if steps > self._began_at_step and steps % self._settings.check_every == 0:
                self._check()
                save()
            stopping = self._step(should_stop)
            steps, seconds = self.history.steps, self.history.seconds
            self._progress(TrainingProgress(steps, min(1.0, self._share_done), seconds))
            last = self._share_done >= 1
            if last or stopping or seconds - saved_s > _SAVE_EVERY_S:
                save()
                saved_s = seconds
            if stopping:
                return False
        for strength in _STRENGTHS:  # If the last weights cost too much, less of them may not.
            with self._student.scaled_back(strength):
                fits = self._check(strength)
            save()
            if fits:
                break
        return True

    def state(self) -> dict[str, Tensor]:
        tensors = {f"kept/{name}": weight for name, weight in self.kept.items()}
        for name, weight in self._student.weights.items():
            moments = self._optimiser.state[weight]
            tensors |= {f"{key}/{name}": each for key, each in moments.items()}
            tensors[f"weight/{name}"] = weight.detach()
        return tensors

    def resume(self, history: TrainingHistory, tensors: Weights) -> None:
        names = list(self._student.weights)
        self._student.restore({name: tensors[f"weight/{name}"] for name in names})
        moments = {
            number: {key: tensors[f"{key}/{name}"] for key in ("step", "exp_avg", "exp_avg_sq")}
            for number, name in enumerate(names)
            if f"step/{name}" in tensors
        }
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})
        self._take_up(history, {name: tensors[f"kept/{name}"] for name in names if history.kept})

    def go_on(self, history: TrainingHistory, folder: Path) -> None:
        """From the model that a finished training saved. Adam's moments are gone."""
        self._student.restore_saved(folder)
        self._began_at_step = history.steps
        self._take_up(history, self._snapshot())

    def _take_up(self, history: TrainingHistory, kept: Weights) -> None:
        self.history, self.kept = history, kept
        if not self._merit_db(history.kept):  # The limit may be another.
            self._record(kept=None)
            self.kept = {}
        self._note(f"Resuming at step {history.steps}")

    @property
    def _share_done(self) -> float:
        return self._settings.share_done(self.history.steps, self.history.seconds)

    def _step(self, should_stop: Callable[[], bool]) -> bool:
        """Returns whether any process was asked to stop."""
        began, step, weights = time.monotonic(), self.history.steps, self._student.weights.values()
        losses = self._backward(step)
        for weight in weights:
            if weight.grad is None:  # Such as the embedding for masked frames.
                weight.grad = torch.zeros_like(weight)
        self._group.average([weight.grad for weight in weights if weight.grad is not None])
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise NumericalFailure(
                f"the gradient is not a number at step {step + 1}: start again with a lower "
                "--learning-rate, or with --precision float32"
            )
        decay = (1 + math.cos(math.pi * self._share_done)) / 2
        taken = int(self._optimiser.state[next(iter(weights))].get("step", 0))
        share = min(1.0, (taken + 1) / _WARM_UP_STEPS) * max(decay, _LAST_RATE_SHARE)
        for group in self._optimiser.param_groups:
            group["lr"] = share * group["full_rate"]
        self._optimiser.step()
        self._optimiser.zero_grad()
        own = [*losses, time.monotonic() - began, should_stop()]
        figures = torch.tensor(own, device=self._group.device)
        self._group.average([figures])
        attacked, clean, seconds, stopping = figures.tolist()
        self._record(
            steps=step + 1,
            seconds=self.history.seconds + seconds,
            losses=_thinned([*self.history.losses, (step + 1, attacked, clean)]),
        )
        return stopping > 0

    def _backward(self, step: int) -> list[float]:
        """Pull attacked and unattacked audio alike towards what the original made of the clean."""
        student, generator = self._student, stream(self._settings.seed, step, self._group.rank)
        every, window = student.encoder.whole_every, student.max_samples or math.inf
        whole = bool(every and (step + 1) % every == 0)
        samples = int(window if whole else min(window, _PIECE_S * student.rate))
        count = math.ceil(self._batch / 4) if whole else self._batch
        pieces = [self._source.draw(samples, generator) for _ in range(count)]
        lesson = student.lesson(pieces, None if whole else pieces[0].seed)
        attacked, loss = student.losses(lesson, student.attacked(lesson, generator))
        loss.backward()
        unattacked = [self._source.unattacked(piece, generator) for piece in pieces]
        clean, loss = student.losses(lesson, unattacked)
        (loss + clean).backward()  # Its distillation loss counts twice.
        return [attacked.item(), clean.item()]

    def _check_original(self) -> None:
        """Format 1 read clean speech alone."""
        checks = self.history.checks
        if not (checks and checks[0].errors):
            self._note("Checking the original on held-out clips")
            with self._student.scaled_back(0.0):
                found = self._checker.check(0)
            if checks:
                attacked = checks[0].model_dump(include={"attacked_wer", "drift"})
                found = found.model_copy(update=attacked)
            self._record(checks=[found, *checks[1:]])
            self._note(f"Held out, {found.describe()}")

    def _check(self, strength: float = 1.0) -> bool:
        """Returns whether the WERs are within their limit. Nothing is measured twice."""
        at = (self.history.steps, strength)
        found = next((c for c in self.history.checks if (c.step, c.strength) == at), None)
        if found and not found.errors and self._share_done < 1:
            return False
        if not (found and found.errors):
            self._note(f"Checking {weights_label(*at)} on held-out clips")
            found = self._stored(self._checker.check(*at))
            rise = worst_rise(self.history.checks[0], found)
            self._note(f"Held out, {found.describe()}; {rise.describe()}")
        if not reads_well(self.history.checks[0], found, self._settings.max_wer_rise):
            return False
        if not self.history.checks[0].breaking_snrs_db:
            with self._student.scaled_back(0.0):
                self._searched(self.history.checks[0])
        found = found if found.breaking_snrs_db else self._searched(found)
        if self._merit_db(found) > self._merit_db(self.history.kept):
            self._record(kept=found)
            self.kept = self._snapshot()
        return True

    def _searched(self, check: Checkup) -> Checkup:
        self._note(f"Searching for the breaking points of {check.label}")
        snrs_db = self._checker.search(self._note)
        check = self._stored(check.model_copy(update={"breaking_snrs_db": snrs_db}))
        if check.step and (gained := gain(self.history.checks[0], check)):
            self._note(f"Held out, {check.label}: {gained.describe()}")
        return check

    def _stored(self, check: Checkup) -> Checkup:
        checks = {(each.step, each.strength): each for each in (*self.history.checks, check)}
        self._record(checks=list(checks.values()))
        return check

    def _merit_db(self, check: Checkup | None) -> float:
        return merit_db(self.history.checks[0], check, self._settings.max_wer_rise)

    def _snapshot(self) -> Weights:
        return {name: weight.cpu() for name, weight in self._student.snapshot().items()}

    def _note(self, text: str) -> None:
        self._progress(TrainingProgress(note=text))

    def _record(self, **changes: Any) -> None:
        self.history = self.history.model_copy(update=changes)


def _thinned(losses: list[tuple[int, float, float]]) -> list[tuple[int, float, float]]:
    """Past a limit, the two neighbours that span the fewest steps become their mean."""
    if len(losses) <= _MOST_LOSSES:
        return losses
    ends = [0, *(step for step, _, _ in losses)]
    at = min(range(len(losses) - 1), key=lambda i: ends[i + 2] - ends[i])
    share = (ends[at + 2] - ends[at + 1]) / (ends[at + 2] - ends[at])
    attacked, clean = (
        a + share * (b - a) for a, b in zip(losses[at][1:], losses[at + 1][1:], strict=True)
    )
    return [*losses[:at], (ends[at + 2], attacked, clean), *losses[at + 2 :]]
