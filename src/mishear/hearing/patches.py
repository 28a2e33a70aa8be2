"""Operations on STFTs, [bins, frames], that the fast recipe's step is made of."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

TINY = 1e-30
_CLOSE_ENOUGH = 1e-4
_PATCH = (5, 5)
_LEVEL_PATCHES = ((3, 3), (7, 9))


def power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


def unit_mean(values: Tensor) -> Tensor:
    return values / (values.mean() + TINY)


def size_db(spectrum: Tensor, weights: Tensor) -> float:
    return float(10 * (power(spectrum) * weights).sum().log10())


def smoothed(values: Tensor, patch: tuple[int, int] = _PATCH) -> Tensor:
    """The mean over a patch around each coefficient. Shifted sums beat pooling several times."""
    bins, frames = patch
    values = pad(values, (frames // 2, frames // 2, bins // 2, bins // 2))
    for axis, size in enumerate(patch):
        first, *others = values.unfold(axis, size, 1).unbind(-1)
        values = first.clone()
        for shifted in others:
            values += shifted
    return values / (bins * frames)


def level_part(move: Tensor, sound: Tensor) -> Tensor:
    """The part of `move` that turns small patches of `sound` up or down.

    A room scrambles phases but keeps levels, and a recogniser listens mostly to levels: this part
    of a gradient holds in other rooms, and over long steps.
    """
    return sound * torch.stack([_gains(move, sound, patch) for patch in _LEVEL_PATCHES]).mean(0)


def with_shallow_cuts(change: Tensor, speech: Tensor, deepest_db: float) -> Tensor:
    """`change`, less whatever in it turns a patch of `speech` down by more than `deepest_db`."""
    allowed = 1 - 10 ** (-deepest_db / 20)
    return change - speech * (_gains(change, speech, _PATCH) + allowed).clamp(max=0)


def _gains(change: Tensor, sound: Tensor, patch: tuple[int, int]) -> Tensor:
    """The multiple of `sound` that best explains `change`, around each coefficient."""
    return smoothed((sound.conj() * change).real, patch) / (smoothed(power(sound), patch) + 1e-12)


def shrunk(spectrum: Tensor, weights: Tensor, stiffness: Tensor, radius: float) -> Tensor:
    """`spectrum` / (1 + μ `stiffness`), with the least μ ≥ 0 that brings it within `radius`."""
    left = energy = power(spectrum) * weights
    mu, give = 0.0, stiffness
    for _ in range(5):  # Newton's method on 1 / norm, which is nearly linear in μ.
        total = float(left.sum())
        excess = math.sqrt(total) / radius - 1
        if excess < _CLOSE_ENOUGH:
            break
        mu += excess * total / (float((left * give).sum()) + TINY)
        shrink = (1 + mu * stiffness).reciprocal()
        left, give = energy * shrink.square(), stiffness * shrink
    return spectrum * shrink if mu else spectrum
