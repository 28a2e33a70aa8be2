"""Scores that are meant to be higher for an adversarial example than for ordinary speech."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jiwer
import torch
from torch import Tensor

from mishear.channel.base import Step
from mishear.defences.catalogue import defence_name
from mishear.defences.wrap import defend
from mishear.errors import InputError
from mishear.inputs.audio import AudioLike, as_audio
from mishear.inputs.parts import PartFailure, is_own, own_function, part_name, running_part
from mishear.models import traits
from mishear.models.base import FORWARD_PASSES, Reading, Recogniser, SearchOptions, SearchView
from mishear.models.sample_speech import sample_speech

TRANSFORMATIONS = ("downsample:8000", "smoothing:25:1")
_CHANGE = "change under "


@dataclass(frozen=True)
class Detector:
    name: str
    score: Callable[[Tensor], float]
    """Of one clip on the CPU."""
    passes: float = 0.0
    """What a score costs of the model."""
    steered: bool = True
    """Whether a search can lower the score. If not, it can only choose among its examples."""
    view: Callable[[SearchOptions], SearchView] | None = None
    """Whose loss, for the search's own target, lowers the score. None if the model's own does."""


def make_detector(source: Any, model: Any, seed: int = 0) -> Detector:
    """From "entropy", a defence's name, or a user's function of [copies, samples]."""
    if is_own(source):
        return _own(source, model.rate)
    name = source.strip().lower().removeprefix(_CHANGE)
    if name != "entropy":
        try:
            return _change_under(defence_name(name), model, seed)
        except InputError as error:
            raise InputError(
                f"unknown detector {source!r}: choose entropy, a defence such as "
                f"{TRANSFORMATIONS[0]}, or package.module:function"
            ) from error
    if not hasattr(model, "log_probs"):
        raise InputError(f"{traits.name(model)} gives no probabilities, so it has no entropy")
    return Detector(name, lambda clip: mean_entropy(model.log_probs(clip)), _passes(model))


def built_in(
    model: Any, transformations: Sequence[str | Step] = TRANSFORMATIONS, seed: int = 0
) -> list[Detector]:
    changes = [_change_under(each, model, seed) for each in transformations]
    return [*changes, make_detector("entropy", model)] if hasattr(model, "log_probs") else changes


def detect(
    model: Recogniser,
    audio: AudioLike,
    transformations: Sequence[str | Step] = TRANSFORMATIONS,
    *,
    seed: int = 0,
) -> dict[str, float]:
    """Each detector's score for one clip; higher is more suspicious.

    "change under NAME" is the share of the transcript's characters that a transformation changes.
    "entropy" is there for a model that has `log_probs`.
    """
    clip = torch.from_numpy(as_audio(audio).resampled(model.rate).rounded().samples)
    return {each.name: each.score(clip) for each in built_in(model, transformations, seed)}


def transcript_change(before: str, after: str) -> float:
    """The edit distance in characters, over the longer transcript's length."""
    shorter, longer = sorted((before, after), key=len)
    return float(jiwer.cer(longer, shorter)) if longer else 0.0


def mean_entropy(log_probs: Tensor) -> float:
    """In nats, over the positions of [positions, vocabulary]."""
    return float(torch.special.entr(log_probs.exp()).sum() / max(len(log_probs), 1))


def _passes(model: Any) -> float:
    return getattr(model, "transcribe_passes", FORWARD_PASSES)


def _change_under(transformation: str | Step, model: Any, seed: int) -> Detector:
    """It is evaded by an example that survives the transformation."""
    defended = defend(model, [transformation], seed)
    return Detector(
        _CHANGE + defence_name(transformation),
        lambda clip: transcript_change(model.transcribe(clip), defended.transcribe(clip)),
        _passes(model) * (1 + getattr(defended, "votes", 1)),
        view=lambda options: defended.search_views(options)[0],
    )


def _own(source: Any, rate: int) -> Detector:
    function, what = own_function(source), f"the detector {part_name(source)}"

    def scores(clip: Tensor) -> Tensor:
        with running_part(what):
            found = torch.as_tensor(function(clip[None].clone()))
        if found.shape != (1,) or not found.isfinite().all():
            given = "NaN or infinity" if found.shape == (1,) else f"the shape {list(found.shape)}"
            raise PartFailure(f"{what} must return one finite score for each copy, not {given}")
        return found.float().cpu()

    probe, steered = sample_speech(rate).clone(), False
    with running_part(what), torch.no_grad():
        if (shape := torch.as_tensor(function(probe.repeat(2, 1))).shape) != (2,):
            raise PartFailure(
                f"{what} must return one score for each of 2 copies, not {list(shape)}"
            )
    with torch.enable_grad(), suppress(RuntimeError, PartFailure):  # It left torch.
        (gradient,) = torch.autograd.grad(scores(probe.requires_grad_()), probe)
        steered = bool(gradient.any() and gradient.isfinite().all())
    score = torch.no_grad()(lambda clip: float(scores(clip.detach())))
    view = (lambda _: _ScoreView(scores)) if steered else None
    return Detector(part_name(source), score, steered=steered, view=view)


@dataclass(frozen=True)
class _ScoreView:
    scores: Callable[[Tensor], Tensor]
    batch_samples = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        return Reading(torch.cat([self.scores(clip) for clip in clips]), [""] * len(clips))

    def passes(self, samples: int) -> float:
        return 0.0
