"""Sending the examples of several searches through their channels at once."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from mishear.channel.base import Channel, DrawnStep, Step
from mishear.channel.rooms.base import heard_lengths
from mishear.channel.rooms.measured import Pool
from mishear.channel.steps import Reverberate
from mishear.ragged import Ragged, sent
from mishear.seeds import stream

_ROOMS_AT_ONCE = 16


class Draws:
    """One search's draws of its channel. They follow from the step's number, so that a resumed
    search meets the same ones."""

    def __init__(self, channel: Channel, seed: int, copies: int, *, rooms_ahead: bool) -> None:
        """With `rooms_ahead`, the rooms of many steps are made together, which is far cheaper."""
        self.channel, self.copies, self._seed = channel, copies, seed
        self._rooms_ahead = rooms_ahead and copies == 1
        self._rooms: dict[int, Sequence[Tensor]] = {}
        self.begin(0)

    def begin(self, step: int) -> None:
        self._step, self.generator = step, stream(self._seed, "search", step)

    def of(self, step: DrawnStep, samples: int) -> tuple[Tensor, ...]:
        if self._rooms_ahead and isinstance(step, Reverberate) and not isinstance(step.rooms, Pool):
            return (self._room(step),)
        return step.draw(self.copies, samples, self.generator)

    def _room(self, step: Reverberate) -> Tensor:
        lot, place = divmod(self._step, _ROOMS_AT_ONCE)
        if lot not in self._rooms:
            (responses,) = step.draw(_ROOMS_AT_ONCE, 0, stream(self._seed, "search rooms", lot))
            self._rooms = {lot: Ragged(responses, heard_lengths(responses)).rows()}
        return self._rooms[lot][place][None]


def send(examples: Ragged, draws: Sequence[Draws]) -> Ragged:
    """Each example's copies, side by side. The channels have the same kinds of step."""
    count = draws[0].copies
    copies, lengths = examples.values.repeat_interleave(count, 0), list(examples.lengths)
    for steps in zip(*(each.channel.steps for each in draws), strict=True):
        apply = _on_the_device if isinstance(steps[0], DrawnStep) else _clip_by_clip
        copies, lengths = apply(copies, lengths, steps, draws)
    return Ragged(copies, _repeated(lengths, count))


def _on_the_device(
    copies: Tensor, lengths: Sequence[int], steps: Sequence[DrawnStep], draws: Sequence[Draws]
) -> tuple[Tensor, list[int]]:
    drawn = list(map(Draws.of, draws, steps, lengths))
    lengths = [n + steps[0].added_samples(*own) for n, own in zip(lengths, drawn, strict=True)]
    joined = (sent(_joined(each), copies.device) for each in zip(*drawn, strict=True))
    heard = steps[0].apply(copies, *joined)[:, : max(lengths)]
    if len(set(lengths)) > 1:
        heard = heard * Ragged(heard, _repeated(lengths, draws[0].copies)).mask()
    return heard, lengths


def _clip_by_clip(
    copies: Tensor, lengths: Sequence[int], steps: Sequence[Step], draws: Sequence[Draws]
) -> tuple[Tensor, list[int]]:
    """A codec or a user's step runs on the CPU, and never sees padding."""

    def heard(step: Step, own: Tensor, length: int, generator: Generator) -> Tensor:
        return step(own[:, :length], generator)

    generators = (each.generator for each in draws)
    each = list(map(heard, steps, copies.cpu().split(draws[0].copies), lengths, generators))
    return sent(_joined(each), copies.device), [own.shape[1] for own in each]


def _joined(parts: Sequence[Tensor]) -> Tensor:
    width = max(part.shape[1] for part in parts)
    gaps = (width - part.shape[1] for part in parts)
    return torch.cat([pad(p, (0, gap)) if gap else p for p, gap in zip(parts, gaps, strict=True)])


def _repeated(lengths: Sequence[int], count: int) -> list[int]:
    return [length for length in lengths for _ in range(count)]
