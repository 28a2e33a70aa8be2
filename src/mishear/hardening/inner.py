"""The attack inside a training step: a few steps of PGD on the weights as they are now."""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor

from mishear.attacks.bounds import Bounds
from mishear.attacks.methods.pgd import shaped, step_size, unit
from mishear.errors import InputError
from mishear.models.damping import damp

_START = 0.1  # Of the bound. A distance from the clean clip has no gradient at the clip itself.
_MOMENTUM = 0.5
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
    clips = [clip.detach() for clip in clips]
    bounds = [Bounds(clip, level, None) for clip, level in zip(clips, levels, strict=True)]
    momenta = [torch.zeros_like(clip) for clip in clips]
    deltas = [
        _START * bound.filled(torch.randn(len(clip), generator=generator))
        for clip, bound in zip(clips, bounds, strict=True)
    ]
    for step in range(steps):
        changed = [clip + delta for clip, delta in zip(clips, deltas, strict=True)]
        size = _STEP_SCALE * step_size(step / steps)
        for i, gradient in enumerate(_gradients(loss, changed, damped)):
            momenta[i] = _MOMENTUM * momenta[i] + unit(shaped(gradient, clips[i], rate))
            deltas[i] = bounds[i].project(deltas[i] + size * bounds[i].radius * unit(momenta[i]))
    return [
        clip + bound.project(bound.filled(delta))
        for clip, bound, delta in zip(clips, bounds, deltas, strict=True)
    ]


def _gradients(
    loss: Callable[[list[Tensor]], Tensor], clips: list[Tensor], damped: bool
) -> Sequence[Tensor]:
    lengths = [len(clip) for clip in clips]
    joined = torch.cat(clips).requires_grad_()  # One source, so the graph is walked once.
    with torch.enable_grad():
        value = loss(list(joined.split(lengths)))
        if damped:
            damp(value, joined)
        return torch.autograd.grad(value, joined)[0].split(lengths)
