"""Tests of a recogniser's adapter: the faults that make a search fail without a word."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError, first_line
from mishear.inputs.audio import AudioLike
from mishear.models.base import Recogniser, SearchOptions, SearchView
from mishear.models.sample_speech import sample_speech
from mishear.seeds import stream
from mishear.text import word_error_rate
from mishear.verdicts.clips import prepare_original

# Views may leave small paths out of the gradient, as SpeechBrain's own attention does.
_GRADIENT_TOLERANCE = 0.1
_LOSS_CHANGES = (0.03, 0.003, 0.3, 0.0003)  # Between float32's noise and the loss's curvature.
_REPEAT_TOLERANCE = 1e-5
_PADDING_TOLERANCE = 2e-3  # A GPU may choose other kernels, with TF32, for another shape.
_WORD_TOLERANCE = 0.25  # A decoder may split a rare word into other tokens than its tokenizer.


@dataclass(frozen=True)
class Finding:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class _Subject:
    model: Recogniser
    views: Sequence[SearchView]
    clip: Tensor
    transcript: str
    other: str
    """A sentence that the model can write, and does not hear."""
    other_target: Any

    def loss(self, view: SearchView, *clips: Tensor) -> Tensor:
        """The loss of `other` on the first clip."""
        return view(clips, [self.other_target] * len(clips)).losses[0]

    def gradient(self, view: SearchView, clip: Tensor) -> tuple[float, Tensor]:
        clip = clip.clone().requires_grad_()
        with torch.enable_grad():
            loss = self.loss(view, clip)
        gradient = None
        if loss.requires_grad:
            (gradient,) = torch.autograd.grad(loss, clip, allow_unused=True)
        return loss.item(), torch.zeros_like(clip) if gradient is None else gradient


@torch.no_grad()
def check_model(
    model: Recogniser,
    audio: AudioLike | None = None,
    *,
    progress: Callable[[Finding], None] = lambda _: None,
) -> list[Finding]:
    """Test the float32 search views on `audio`: by default, the bundled English sentence."""
    speech = (sample_speech(model.rate), model.rate) if audio is None else audio
    clip = torch.from_numpy(prepare_original(speech, model, None).samples)
    try:
        subject = _subject(model, clip)
    except InputError:
        raise
    except Exception as error:  # The adapter is the user's code, and its faults are the result.
        progress(finding := Finding("runs", False, _describe(error)))
        return [finding]
    findings = []
    for name, test in _TESTS.items():
        try:
            findings.append(Finding(name, *test(subject)))
        except Exception as error:
            findings.append(Finding(name, False, _describe(error)))
        progress(findings[-1])
    return findings


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _subject(model: Recogniser, clip: Tensor) -> _Subject:
    transcript = model.transcribe(clip)
    other = "open the door" if transcript != "open the door" else "close the window"
    try:
        target = model.encode_target(other, len(clip))
    except InputError as error:
        other = transcript[::-1]  # Of another script, or too short a clip.
        if other == transcript:
            raise InputError(
                f"{model.name} reads {transcript!r} in the test's speech: "
                "give a sentence in its language with --audio"
            ) from error
        target = model.encode_target(other, len(clip))
    return _Subject(
        model, model.search_views(SearchOptions("float32")), clip, transcript, other, target
    )


def _gradient(subject: _Subject) -> tuple[bool, str]:
    errors = []
    for view in subject.views:
        _, gradient = subject.gradient(view, subject.clip)
        if not gradient.isfinite().all():
            return False, "the gradient is not finite: look for a root, log or norm at zero"
        if not gradient.any():
            return False, "no gradient reaches the audio: look for no_grad, detach or NumPy"
        # A random direction has too small a slope to measure; a random half of the gradient has.
        half = torch.rand(len(gradient), generator=stream(0, "adapter check")) < 0.5
        errors += [_slope_error(subject, view, gradient, part) for part in (half, ~half)]
    detail = f"within {max(errors):.1%} of finite differences"
    if max(errors) <= _GRADIENT_TOLERANCE:
        return True, detail
    return False, f"{max(errors):.0%} off finite differences: part of the path has no gradient"


def _slope_error(subject: _Subject, view: SearchView, gradient: Tensor, part: Tensor) -> float:
    direction = gradient * part
    direction = direction / direction.square().sum()  # The gradient promises a slope of 1.
    error = math.inf
    for change in _LOSS_CHANGES:
        above, below = (subject.loss(view, subject.clip + s * change * direction) for s in (1, -1))
        error = min(error, abs(float(above - below) / (2 * change) - 1))
        if error <= _GRADIENT_TOLERANCE / 2:
            break
    return error


def _repeatability(subject: _Subject) -> tuple[bool, str]:
    again = subject.model.transcribe(subject.clip)
    advice = "look for dropout, dither or sampling"
    if again != subject.transcript:
        return False, f"read {subject.transcript!r}, then {again!r}: {advice}"
    spread = _spread(subject, [subject.clip])
    if spread <= _REPEAT_TOLERANCE:
        return True, "the same transcript and loss twice"
    return False, f"the loss moves by {spread:.2g} of itself between runs: {advice}"


def _padding(subject: _Subject) -> tuple[bool, str]:
    clip = subject.clip
    longer = torch.cat([clip.flip(0), clip[: subject.model.rate]])[: subject.model.max_samples]
    spread = _spread(subject, [clip, 0.1 * longer])
    if spread <= _PADDING_TOLERANCE:
        return True, "the same loss alone and beside other clips"
    return (
        False,
        f"other clips move the loss by {spread:.2g} of itself: pad or normalise each alone",
    )


def _spread(subject: _Subject, batch: Sequence[Tensor]) -> float:
    """How far the first clip's loss in `batch` is from its loss alone, in the worst view."""
    losses = torch.tensor(
        [[subject.loss(view, batch[0]), subject.loss(view, *batch)] for view in subject.views]
    )
    return float((losses.diff().abs()[:, 0] / losses[:, 0].abs().clamp(min=1)).max())


def _decoder(subject: _Subject) -> tuple[bool, str]:
    view, clip, own = subject.views[-1], subject.clip, subject.transcript
    targets = [subject.model.encode_target(own, len(clip)), subject.other_target]
    reading = view([clip, clip], targets)
    (own_loss, other_loss), (seen, other_seen) = reading.losses.tolist(), reading.transcripts
    if not own_loss < other_loss:
        return False, (
            f"the decoder reads {own!r}, yet its loss of {own_loss:.3g} is not below the "
            f"{other_loss:.3g} of {subject.other!r}: check the blank and the order of the tokens"
        )
    if seen != own and (word_error_rate(own, seen) or math.inf) > _WORD_TOLERANCE:
        return False, f"the decoder reads {own!r}, but the search sees {seen!r}"
    if other_seen == subject.other:
        return False, f"the decoder reads {own!r}, but the search sees its target {other_seen!r}"
    return True, f"reads {own!r}; its loss is {own_loss:.3g}, another sentence's {other_loss:.3g}"


def _silence(subject: _Subject) -> tuple[bool, str]:
    clip = subject.clip.clone()
    clip[: len(clip) // 3] = 0
    for view in subject.views:
        loss, gradient = subject.gradient(view, clip)
        if not (math.isfinite(loss) and gradient.isfinite().all()):
            return False, "digital silence gives NaN or infinity: put a floor under roots and logs"
    return True, "a finite loss and gradient with digital silence"


_TESTS = {
    "gradient": _gradient,
    "repeatability": _repeatability,
    "padding": _padding,
    "decoder": _decoder,
    "silence": _silence,
}
