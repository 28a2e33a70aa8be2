"""Measured responses, of rooms or of devices, and pools of responses drawn once."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor

from mishear.channel.acoustics import noise_floor_start, onsets
from mishear.channel.listing import listed_audio
from mishear.channel.rooms.base import (
    MAX_RESPONSE_S,
    Rooms,
    stacked,
    unit_energy,
    without_silent_end,
)
from mishear.errors import InputError
from mishear.inputs.audio import Audio, decode_audio
from mishear.inputs.columns import channel_in
from mishear.inputs.decoding import Encoded
from mishear.inputs.folders import AUDIO_SUFFIXES
from mishear.inputs.notices import shown
from mishear.inputs.sofa import read_sofa
from mishear.storage.files import file_sha256

RESPONSE_SUFFIXES = AUDIO_SUFFIXES | {".sofa"}
_LEAD_IN_S = 0.005
_FILTER_S = 0.05
"""A shorter response is a filter, which may have any shape."""
_LEAST_EARLY_SHARE = 0.4
"""Of the energy, in the first quarter. Steady sound has 0.25; a fall of 9 dB in all gives 0.46."""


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
    """The responses in a file, under a folder, or in the files that a CSV file lists."""
    responses, rooms, digests, noisy = [], [], [], 0
    for path, row in listed_audio(source, RESPONSE_SUFFIXES):
        channel = channel_in(row)
        for name, audio in _read_responses(path, channel):
            response = prepared(torch.tensor(audio.resampled(rate).samples), rate, name)
            # A recording's noise would act as reverberation that never ends.
            if (end := noise_floor_start(response, rate)) < len(response):
                response, noisy = unit_energy(response[:end]), noisy + 1
            _check_decay(response, rate, name)
            responses.append(response)
            rooms.append(str(path) if path.suffix.lower() == ".sofa" else row.get("room", ""))
        digests.append(bytes.fromhex(file_sha256(path)) + str(channel or "").encode())
    if not responses:
        raise InputError(f"every response in {shown(source)} is silent")
    identity = {
        "name": "measured",
        "responses": len(responses),
        "sha256": hashlib.sha256(b"".join(digests)).hexdigest(),
        **({"cut_at_noise_floor": noisy} if noisy else {}),
    }
    return MeasuredRooms(rate, responses, rooms, identity)


def _read_responses(path: Path, channel: int | None) -> Iterable[tuple[str, Audio]]:
    if path.suffix.lower() == ".sofa":
        return read_sofa(path, MAX_RESPONSE_S, channel)
    # Not load_audio: a response's level means nothing, so it may exceed full scale.
    return [(shown(path), decode_audio(Encoded.at(path), max_s=MAX_RESPONSE_S, channel=channel))]


def _check_decay(response: Tensor, rate: int, name: str) -> None:
    if len(response) < _FILTER_S * rate:
        return
    quarters = torch.stack([part.square().sum() for part in response.tensor_split(4)])
    if quarters[0] < _LEAST_EARLY_SHARE or quarters.argmax() > 0:
        raise InputError(
            f"{name} does not decay, so it is no impulse response: move noise, speech and "
            "recorded sweeps elsewhere"
        )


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
