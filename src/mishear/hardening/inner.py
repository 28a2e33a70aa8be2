"""The attack inside a training step: a few steps of PGD on the weights as they are now."""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor

from mishear.attacks.bounds import Bounds, Limits, unit
from mishear.attacks.methods.pgd import downhill, shaped, step_size
from mishear.errors import InputError
from mishear.hearing.frames import Frames
from mishear.models.damping import damp
from mishear.ragged import Ragged

_START = 0.1  # Of the bound. A distance from the clean clip has no gradient at the clip itself.
_STEP_SCALE = 2.0  # PGD's steps are sized for tens of them, and here a few must reach the bound.


def perturb(
    loss: Callable[[list[Tensor]], Tensor],
    clips: Sequence[Tensor],
    snr_db: float | Sequence[float] = 30.0,
    *,
    steps: int = 3,
    rate: int = 16_000,
    damped: bool = True,
    generator: Generator | None = None,
) -> list[Tensor]:
    """Each clip with the change, at `snr_db`, that raises `loss` the most in `steps` steps.

    `clips` are mono float32 tensors on the CPU, of any lengths. `loss` maps a list like it to a
    differentiable scalar. `damped` damps every residual branch on the way, which does not suit a
    loss taken behind a decoder. No weight's `.grad` is touched.
    """
    levels = [snr_db] * len(clips) if isinstance(snr_db, int | float) else snr_db
    if len(levels) != len(clips) or any(clip.ndim != 1 or not clip.is_cpu for clip in clips):
        raise InputError("give mono clips on the CPU, and one SNR for all or one for each")
    generator = generator or torch.Generator()
    bounds = [Bounds(clip.detach(), db, None) for clip, db in zip(clips, levels, strict=True)]
    lengths, cpu = [len(clip) for clip in clips], torch.device("cpu")
    limits, frames = Limits.of(bounds, cpu), Frames(lengths, rate, cpu)
    noise = Ragged.of([torch.randn(length, generator=generator) for length in lengths]).values
    delta, momentum = _START * limits.radius * unit(noise), torch.zeros_like(noise)
    for step in range(steps):
        gradient = _gradient(loss, Ragged(limits.original + delta, lengths), damped)
        direction = downhill(momentum, shaped(-gradient, limits.original, frames))
        size = _STEP_SCALE * step_size(step / steps)
        delta = limits.project(delta + size * limits.radius * direction)
    changed = limits.original + limits.project(limits.radius * unit(delta))
    return list(Ragged(changed, lengths).rows())


@torch.enable_grad()
def _gradient(loss: Callable[[list[Tensor]], Tensor], clips: Ragged, damped: bool) -> Tensor:
    source = clips.values.requires_grad_()  # One source, so the graph is walked once.
    value = loss(list(clips.rows()))
    if damped:
        damp(value, source)
    return torch.autograd.grad(value, source)[0]
