"""A user's method: a generator that yields δ, and is sent the feedback on it."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mishear.attacks.problem import Feedback, Method, Problem, Stop
from mishear.errors import InputError
from mishear.inputs.parts import PartFailure, own_function, part_name, running_part


def own_method(method: Any) -> Method:
    function, name = own_function(method), part_name(method)
    return Method(lambda problem: _Yielding(function, name, problem), resumes=False)


class _Yielding:
    state = None  # A generator's frame cannot be saved.

    def __init__(self, function: Callable[[Problem], Any], name: str, problem: Problem) -> None:
        self._what, self._shape = f"the method {name}", problem.original.shape
        # Copies, so that an edit in place cannot reach the clip that the verdict is measured by.
        its_own = replace(problem, original=problem.original.clone(), start=problem.start.clone())
        with running_part(self._what):
            self._moves = function(its_own)
        if not isinstance(self._moves, Generator):
            raise InputError(f"{self._what} must be a generator: write `feedback = yield delta`")

    def first(self) -> Tensor | Stop:
        return self._next(None)

    def step(self, feedback: Feedback) -> Tensor | Stop:
        return self._next(
            replace(feedback, delta=feedback.delta.clone(), gradient=feedback.gradient.clone())
        )

    @torch.enable_grad()
    def _next(self, feedback: Feedback | None) -> Tensor | Stop:
        with running_part(self._what):
            try:
                return self._checked(self._moves.send(feedback))
            except StopIteration as end:
                return Stop(None if end.value is None else self._checked(end.value))

    def _checked(self, delta: Any) -> Tensor:
        shape = getattr(delta, "shape", None)
        if shape != self._shape:
            given = type(delta).__name__ if shape is None else f"the shape {list(shape)}"
            raise PartFailure(f"{self._what} gave {given}, not a δ of {list(self._shape)} samples")
        delta = torch.as_tensor(delta).detach().to("cpu", torch.float32, copy=True)
        if not delta.isfinite().all():
            raise PartFailure(f"{self._what} gave a δ with NaN or infinite samples")
        return delta
