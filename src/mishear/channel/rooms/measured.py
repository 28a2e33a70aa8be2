"""Measured responses, of rooms or of devices, and pools of responses drawn once."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor

from mishear.channel.acoustics import onsets
from mishear.channel.listing import listed_audio
from mishear.channel.rooms.base import (
    MAX_RESPONSE_S,
    Rooms,
    stacked,
    unit_energy,
    without_silent_end,
)
from mishear.errors import InputError
from mishear.inputs.audio import load_audio

_LEAD_IN_S = 0.005


@dataclass(frozen=True, eq=False)
class MeasuredRooms:
    rate: int
    responses: Sequence[Tensor]
    room_names: Sequence[str]
    """The room in which each response was measured."""
    identity: Mapping[str, Any]

    @property
    def longest_s(self) -> float:
        return max(map(len, self.responses)) / self.rate

    def describe(self) -> dict[str, Any]:
        return dict(self.identity)

    def draw(self, count: int, generator: Generator, *, one_room: bool = False) -> Tensor:
        """No response comes twice before each has come once."""
        order = torch.randperm(len(self.responses), generator=generator).tolist()
        if one_room:
            order = [i for i in order if self.room_names[i] == self.room_names[order[0]]]
        return stacked([self.responses[order[i % len(order)]] for i in range(count)])


def load_measured(source: Path, rate: int) -> MeasuredRooms:
    """The responses under a folder, or those that a CSV file lists."""
    listed = listed_audio(source)
    responses, digests = [], []
    for path, _ in listed:
        audio = load_audio(path, max_s=MAX_RESPONSE_S)
        responses.append(prepared(torch.tensor(audio.resampled(rate).samples), rate, path))
        digests.append(hashlib.sha256(path.read_bytes()).digest())
    identity = {
        "name": "measured",
        "responses": len(responses),
        "sha256": hashlib.sha256(b"".join(digests)).hexdigest(),
    }
    return MeasuredRooms(rate, responses, [room for _, room in listed], identity)


def prepared(response: Tensor, rate: int, name: object) -> Tensor:
    """A response at unit energy, without the silence before and after it."""
    if response.ndim != 1 or not response.isfinite().all():
        raise InputError(f"{name} must have one channel, and no NaN or infinite samples")
    if not response.any():
        raise InputError(f"{name} is silent, so it is no impulse response")
    start = max(0, int(onsets(response)) - round(_LEAD_IN_S * rate))
    return unit_energy(without_silent_end(response[start:] / response.abs().max()))


class Pool:
    """Responses drawn once from any source. Each draw gives all its copies the same one."""

    def __init__(self, source: Rooms, size: int, generator: Generator, *, one_room: bool) -> None:
        drawn = source.draw(size, generator, one_room=one_room)
        self.responses = [without_silent_end(response) for response in drawn]
        self.rate = source.rate
        self.longest_s = max(map(len, self.responses)) / self.rate
        self._description = {**source.describe(), "pool_size": size, "pool_one_room": one_room}

    def describe(self) -> dict[str, Any]:
        return dict(self._description)

    def draw(self, count: int, generator: Generator, *, one_room: bool = False) -> Tensor:
        choice = int(torch.randint(len(self.responses), (), generator=generator))
        return self.responses[choice].repeat(count, 1)
