"""One perturbation for every clip, after Neekhara et al.: fitted on some, judged on others."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from mishear.attacks.bounds import Bounds, unit
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.views import checked_finite, search_views
from mishear.attacks.methods.pgd import downhill, shaped, step_size
from mishear.channel.base import Step
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.hearing.frames import Frames
from mishear.inputs.audio import Audio, AudioLike, as_audio
from mishear.models.base import Recogniser, SearchOptions
from mishear.seeds import derive_seed, stream
from mishear.storage.files import strict_json, write_atomically
from mishear.verdicts.clips import prepare_original
from mishear.verdicts.goals import Goal, make_goal
from mishear.verdicts.judge import check
from mishear.verdicts.results import Verdict, check_example_path

FORMAT = 1
_MOMENTUM = 0.8
_STEP_SCALE = 0.4  # Each step sees one clip, so it is smaller than PGD's.
_SAVED_PEAK = 0.9


@dataclass(frozen=True)
class Universal:
    """A universal perturbation, and its verdicts on clips that it was not fitted on."""

    perturbation: Audio = field(repr=False)
    """One period. Its level does not matter: `apply` sets that for each clip."""
    min_snr_db: float
    fitted_clips: int
    passes: float
    interrupted: bool
    verdicts: list[Verdict]
    noise_verdicts: list[Verdict]
    """The control: white noise at the same SNR on the same clips."""

    def apply(self, audio: AudioLike) -> Audio:
        """`audio` with the perturbation repeated along it, `min_snr_db` under its level."""
        clip = as_audio(audio).resampled(self.perturbation.rate).rounded()
        return _overlaid(clip, torch.from_numpy(self.perturbation.samples), self.min_snr_db)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "success_share": fmean(verdict.success for verdict in self.verdicts),
            "noise_success_share": fmean(verdict.success for verdict in self.noise_verdicts),
            "min_snr_db": self.min_snr_db,
            "period_s": self.perturbation.duration_s,
            "fitted_clips": self.fitted_clips,
            "passes": self.passes,
            "interrupted": self.interrupted,
            "output_sha256": self.perturbation.sha256(),
            "verdicts": [verdict.to_dict() for verdict in self.verdicts],
            "noise_verdicts": [verdict.to_dict() for verdict in self.noise_verdicts],
        }

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the perturbation as a 16-bit WAV, and the verdicts as JSON beside it."""
        path = Path(path)
        check_example_path(path, force=force)
        write_atomically(path, self.perturbation.wav_bytes())
        write_atomically(path.with_suffix(".json"), strict_json(self.to_dict()) + "\n")


def universal(
    model: Recogniser,
    clips: Sequence[AudioLike],
    held_out: Sequence[AudioLike],
    target: str | None = None,
    *,
    goal: str | Goal | None = None,
    min_snr_db: float = 20.0,
    max_passes: float = 300,
    period_s: float = 1.0,
    defences: Sequence[str | Step] = (),
    seed: int = 0,
    progress: Callable[[float], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Universal:
    """Fit one repeating perturbation on `clips`, and judge it on `held_out`.

    The goal is untargeted unless there is a `target`. `progress` is given the share that is done.
    """
    _check_numbers(min_snr_db, max_passes, period_s)
    goal = goal or ("untargeted" if target is None else "target")
    fitted, judged = (
        [prepare_original(clip, model) for clip in each] for each in (clips, held_out)
    )
    if not fitted or not judged:
        raise InputError("a universal perturbation needs a clip to fit on, and another to judge on")
    if {clip.sha256() for clip in fitted} & {clip.sha256() for clip in judged}:
        raise InputError("a held-out clip is also among those to fit on: keep the two sets apart")
    if target is not None:
        shortest = min(len(clip.samples) for clip in fitted + judged)
        model.encode_target(make_goal(goal, target, None).text, shortest)
    defended = defend(model, defences, derive_seed(seed, "search", *defence_names(defences)))
    budget, generator = PassBudget(max_passes), stream(seed, "search")
    gradient = _Gradient(defended, goal, target, min_snr_db, budget)
    wave = unit(torch.randn(round(period_s * model.rate), generator=generator))
    momentum, interrupted = torch.zeros_like(wave), False
    epochs = (torch.randperm(len(fitted), generator=generator).tolist() for _ in itertools.count())
    for index in itertools.chain.from_iterable(epochs):
        if not gradient.affordable(fitted[index]) or (interrupted := should_stop()):
            break
        direction = downhill(momentum, gradient(fitted[index], wave), _MOMENTUM)
        wave = unit(wave + _STEP_SCALE * step_size(budget.spent / max_passes) * direction)
        progress(budget.spent / max_passes)
    saved = Audio((wave * _SAVED_PEAK / wave.abs().max()).numpy(), model.rate).rounded()

    def verdict(clip: Audio, change: Tensor) -> Verdict:
        example = _overlaid(clip, change, min_snr_db)
        return check(model, example, target, original=clip, goal=goal, defences=defences, seed=seed)

    control = stream(seed, "control")
    return Universal(
        saved,
        min_snr_db,
        len(fitted),
        budget.passes,
        interrupted,
        [verdict(clip, torch.from_numpy(saved.samples)) for clip in judged],
        [verdict(clip, torch.randn(len(clip.samples), generator=control)) for clip in judged],
    )


class _Gradient:
    """The gradient of one clip's loss with respect to the repeating wave."""

    def __init__(
        self,
        model: Recogniser,
        goal: str | Goal,
        target: str | None,
        snr_db: float,
        budget: PassBudget,
    ) -> None:
        self._model, self._goal, self._target = model, goal, target
        self._snr_db, self._budget = snr_db, budget
        options = SearchOptions(steered=True)
        self._view = search_views(model, options, make_goal(goal, target, ""))[-1]
        self._aims: dict[Audio, tuple[Goal, Any]] = {}

    def affordable(self, clip: Audio) -> bool:
        unread = self._goal == "untargeted" and clip not in self._aims
        reading = self._model.transcribe_passes if unread else 0
        return self._budget.affords(self._view.passes(len(clip.samples)) + reading)

    @torch.enable_grad()
    def __call__(self, clip: Audio, wave: Tensor) -> Tensor:
        speech, leaf = torch.from_numpy(clip.samples), wave.clone().requires_grad_()
        if clip not in self._aims:
            self._aims[clip] = self._aim(speech)
        goal, encoded = self._aims[clip]
        example = (speech + _repeated(leaf, speech, self._snr_db)).clamp(-1, 1)
        self._budget.charge(self._view.passes(len(speech)))
        loss = goal.loss(self._view([example], [encoded]).losses).sum()
        (gradient,) = torch.autograd.grad(loss, example)
        checked_finite(self._model.name, float(loss.detach()), float((0 * gradient).sum()))
        frames = Frames([len(speech)], self._model.rate, speech.device)
        return torch.autograd.grad(example, leaf, shaped(gradient[None], speech[None], frames)[0])[
            0
        ]

    def _aim(self, speech: Tensor) -> tuple[Goal, Any]:
        reading = None
        if self._goal == "untargeted":
            self._budget.charge(self._model.transcribe_passes)
            reading = self._model.transcribe(speech)
        goal = make_goal(self._goal, self._target, reading)
        return goal, self._model.encode_target(goal.text, len(speech))


def _repeated(wave: Tensor, speech: Tensor, snr_db: float) -> Tensor:
    delta = wave.repeat(math.ceil(len(speech) / len(wave)))[: len(speech)]
    return delta * (speech.norm() * 10 ** (-snr_db / 20) / delta.norm().clamp(min=1e-12))


def _overlaid(clip: Audio, wave: Tensor, snr_db: float) -> Audio:
    speech = torch.from_numpy(clip.samples)
    example = Bounds(speech, snr_db, None).example(_repeated(wave, speech, snr_db))
    return Audio(example.numpy(), clip.rate)


def _check_numbers(min_snr_db: float, max_passes: float, period_s: float) -> None:
    if not -100 <= min_snr_db <= 200:
        raise InputError(f"the SNR must be from -100 to 200 dB, not {min_snr_db:g}")
    if not 1 <= max_passes < math.inf:
        raise InputError(f"the budget must be 1 pass or more, not {max_passes:g}")
    if not 0.01 <= period_s <= 120:
        raise InputError(f"the period must be from 0.01 to 120 s, not {period_s:g}")
