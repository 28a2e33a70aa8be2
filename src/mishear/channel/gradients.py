"""Giving a gradient to steps that have none: codecs, and whatever a user brings."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from mishear.channel.base import Step
from mishear.channel.codecs import fitted
from mishear.errors import InputError
from mishear.inputs.audio import Audio
from mishear.inputs.parts import running_part
from mishear.seeds import stream

_PROBE_DRAWS = 8


def straight_through(exact: Step, stand_in: Step = lambda copies, _: copies) -> Step:
    """A step with the values of `exact` and the gradient of `stand_in` (BPDA)."""

    def step(copies: Tensor, generator: Generator) -> Tensor:
        with torch.no_grad():
            values = exact(copies.detach(), generator)
        if not copies.requires_grad:
            return values
        smooth = pad(stand_in(copies, generator), (0, values.shape[-1] - copies.shape[1]))
        return values + (smooth - smooth.detach())

    return step


def on_audio(change: Callable[[Audio], Audio], rate: int) -> Step:
    """A step without a gradient that changes each copy, and keeps its length."""

    def changed(clip: Tensor) -> Tensor:
        return torch.from_numpy(fitted(change(Audio(clip.numpy(), rate)).samples, len(clip)))

    return lambda copies, _: torch.stack([changed(clip) for clip in copies])


@dataclass(frozen=True)
class ProbedStep:
    step: Step
    """The function, with a straight-through gradient if it has none of its own."""
    random: bool
    extra_s: float


def probe_step(function: Step, what: str, rate: int) -> ProbedStep:
    """Try a user's function on a second of noise, to learn how it behaves."""

    def step(copies: Tensor, generator: Generator) -> Tensor:
        return torch.as_tensor(function(copies.clone(), generator), dtype=torch.float32)

    probe = 0.1 * torch.randn(2, rate, generator=stream(0, "probe"))
    with running_part(f"{what}, when called as function(copies, generator),"), torch.no_grad():
        first, *others = (step(probe, stream(draw, "draw")) for draw in range(_PROBE_DRAWS))
    batched = first.ndim == 2 and len(first) == len(probe) and first.numel()
    if not (batched and first.isfinite().all()):
        raise InputError(f"{what} must return finite audio as [copies, samples]")
    return ProbedStep(
        step if _has_gradient(step, probe) else straight_through(step),
        random=not all(torch.equal(first, other) for other in others),
        extra_s=max(0, *(each.shape[-1] - rate for each in (first, *others))) / rate,
    )


def _has_gradient(step: Step, probe: Tensor) -> bool:
    probe = probe.clone().requires_grad_()
    try:
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(step(probe, stream(0, "draw")).square().sum(), probe)
    except RuntimeError:  # The function left torch, or detached its input.
        return False
    # Rounding under a gain that follows the clip's peak has a gradient in that one sample alone.
    return bool(gradient.isfinite().all() and (gradient != 0).float().mean() > 0.01)
