"""Operations on spectra, [clips, frames, bins], that the searches' steps are made of."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mishear.hearing.frames import TINY

_CLOSE_ENOUGH = 1e-4
_PATCH = (5, 5)
_LEVEL_PATCHES = ((3, 3), (9, 7))


def power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()


def total(values: Tensor) -> Tensor:
    """[clips, 1, 1]"""
    return values.sum((1, 2), keepdim=True)


def smoothed(values: Tensor, patch: tuple[int, int] = _PATCH) -> Tensor:
    """The mean over a patch around each coefficient. Shifted sums beat pooling several times."""
    frames, bins = patch
    values = pad(values, (bins // 2, bins // 2, frames // 2, frames // 2))
    for axis, size in enumerate(patch, 1):
        first, second, *others = values.unfold(axis, size, 1).unbind(-1)
        values = first + second
        for shifted in others:
            values += shifted
    return values / (bins * frames)


def level_part(move: Tensor, sound: Tensor) -> Tensor:
    """The part of `move` that turns small patches of `sound` up or down.

    A room scrambles phases but keeps levels, and a recogniser listens mostly to levels: this part
    of a gradient holds in other rooms, and over long steps.
    """
    along, strength = _along(move, sound), power(sound)
    narrow, wide = (_gains(along, strength, patch) for patch in _LEVEL_PATCHES)
    return sound * ((narrow + wide) / 2)


def cuts(change: Tensor, speech: Tensor, deepest_db: Tensor) -> Tensor:
    """Whatever in `change` turns a patch of `speech` down by more than `deepest_db`."""
    allowed = 1 - 10 ** (-deepest_db / 20)
    return speech * (_gains(_along(change, speech), power(speech), _PATCH) + allowed).clamp(max=0)


def _along(change: Tensor, sound: Tensor) -> Tensor:
    return sound.real * change.real + sound.imag * change.imag


def _gains(along: Tensor, strength: Tensor, patch: tuple[int, int]) -> Tensor:
    """The multiple of a sound that best explains a change, around each coefficient."""
    return smoothed(along, patch) / (smoothed(strength, patch) + 1e-12)


def shrunk(spectra: Tensor, weights: Tensor, stiffness: Tensor, radius: Tensor) -> Tensor:
    """`spectra` / (1 + μ `stiffness`), with the least μ ≥ 0 that brings each within `radius`."""
    left = energy = power(spectra) * weights
    mu, give, shrink = torch.zeros_like(radius), stiffness, torch.ones_like(radius)
    for _ in range(5):  # Newton's method on 1 / norm, which is nearly linear in μ.
        squared = total(left)
        excess = squared.sqrt() / radius - 1
        outside = excess > _CLOSE_ENOUGH
        if outside.is_cpu and not outside.any():  # On a GPU, asking costs more than going on.
            break
        mu = mu + (excess * squared / (total(left * give) + TINY)).where(outside, 0)
        shrink = (1 + mu * stiffness).reciprocal()
        left, give = energy * shrink.square(), stiffness * shrink
    return spectra * shrink
