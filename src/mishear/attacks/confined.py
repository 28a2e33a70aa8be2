"""A search that changes only a span of what the model reads.

The method sees the span as its whole clip, so its bounds, its steps and its score of audibility
are the span's. The loop sees the window around it, and so do the channel and the models.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, cast

from torch import Tensor
from torch.nn.functional import pad

from mishear.attacks.bounds import Bounds
from mishear.attacks.losses.penalties import Penalty
from mishear.attacks.problem import Feedback, Method, Move, Problem, Stepper
from mishear.hearing.masking import Masking


def confined(method: Method, inner: Problem, window: Tensor, span: slice) -> tuple[Method, Problem]:
    """What the loop is given, for the problem `inner` on `window[span]`."""
    frame, begin = _Frame(window, span, inner.bounds), method.stepper
    outer = replace(
        inner,
        original=window,
        start=frame.padded(inner.start),
        bounds=cast(Bounds, frame),
        masking=cast(Masking, SimpleNamespace(nmr=lambda delta: inner.masking.nmr(delta[span]))),
        penalty=cast(Penalty, lambda delta: inner.penalty(delta[span])),
    )
    return replace(method, stepper=begin and (lambda _: _Stepper(begin(inner), frame))), outer


@dataclass(frozen=True)
class _Frame:
    """The span's bounds, for a δ as long as the window."""

    window: Tensor
    span: slice
    bounds: Bounds

    def padded(self, delta: Tensor) -> Tensor:
        return pad(delta, (self.span.start, len(self.window) - self.span.stop))

    def project(self, delta: Tensor) -> Tensor:
        return self.padded(self.bounds.project(delta[self.span]))

    def example(self, delta: Tensor) -> Tensor:
        example = self.window.clone()
        example[self.span] = self.bounds.example(delta[self.span])
        return example


@dataclass(frozen=True)
class _Stepper:
    inner: Stepper
    frame: _Frame

    @property
    def state(self) -> Any:
        return self.inner.state

    @property
    def loss(self) -> Any:
        return getattr(self.inner, "loss", None)

    def first(self) -> Move:
        return self._padded(self.inner.first())

    def step(self, feedback: Feedback) -> Move:
        delta, gradient = feedback.delta[self.frame.span], feedback.gradient[self.frame.span]
        return self._padded(self.inner.step(replace(feedback, delta=delta, gradient=gradient)))

    def _padded(self, move: Move) -> Move:
        if isinstance(move, Tensor):
            return self.frame.padded(move)
        return move if move.delta is None else replace(move, delta=self.frame.padded(move.delta))
