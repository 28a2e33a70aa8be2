"""Shoebox rooms with a loudspeaker and a microphone, drawn from ranges."""

from dataclasses import dataclass, fields
from typing import Annotated

import torch
from pydantic import Field
from torch import Generator, Tensor

from mishear.channel.draws import Range, uniform, within
from mishear.channel.filters import BANDS_HZ
from mishear.errors import InputError
from mishear.inputs.settings import Settings

SOUND_M_PER_S = 343.0
SABINE_S_PER_M = 0.161
WALL_GAP_M = 0.3
MAX_T60_S = 5.0
_CANDIDATES = 64
_ROUNDS = 100
_OCTAVES = torch.tensor(BANDS_HZ).div(1000).log2()

Side = Annotated[Range, within(1, 100)]
T60 = Annotated[Range, within(0.05, MAX_T60_S)]
Ratio = Annotated[Range, within(0.2, 2.5)]
Level = Annotated[Range, within(-30, 30)]
Tilt = Annotated[Range, within(-6, 6)]
Spread = Annotated[float, Field(ge=0, le=20)]


class RoomRange(Settings):
    """What generated rooms are drawn from. The defaults are version 1 of `simulated`."""

    length_m: Side = (2.5, 10.0)
    width_m: Side = (2.5, 8.0)
    height_m: Side = (2.4, 3.5)
    distance_m: Annotated[Range, within(0.1, 50)] = (0.5, 3.0)
    t60_s: T60 = (0.2, 0.8)
    """At 500 Hz and 1 kHz."""
    bass_ratio: Ratio = (0.9, 1.2)
    """T60 at 125 Hz, over `t60_s`."""
    treble_ratio: Ratio = (0.75, 1.0)
    """T60 at 8 kHz, over `t60_s`."""
    direct_gain_db: Level = (0.0, 0.0)
    """Added to the direct sound: a real loudspeaker aims at the microphone, or away from it."""
    tilt_db: Tilt = (0.0, 0.0)
    """The slope of the spectrum, for each octave."""
    colouring_db: Spread = 0.0
    """The standard deviation of a gain drawn for each octave."""


@dataclass(frozen=True)
class Geometry:
    """A batch of rooms. Sizes and positions are [count, 3], measured from one corner."""

    size_m: Tensor
    speaker_m: Tensor
    microphone_m: Tensor
    t60_s: Tensor

    def __post_init__(self) -> None:
        for name, place in (("loudspeaker", self.speaker_m), ("microphone", self.microphone_m)):
            if not ((place > 0) & (place < self.size_m)).all():
                raise InputError(f"the {name} is outside the room")
        if not (self.distance_m > 0).all():
            raise InputError("the loudspeaker and the microphone are in the same place")
        if not (self.t60_s >= shortest_t60_s(self.size_m)).all():
            raise InputError("T60 is shorter than a room of this size can have")

    def __len__(self) -> int:
        return len(self.t60_s)

    def __getitem__(self, rows: slice) -> "Geometry":
        return Geometry(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def distance_m(self) -> Tensor:
        return (self.speaker_m - self.microphone_m).norm(dim=-1)


def volume_per_surface_m(size_m: Tensor) -> Tensor:
    return 0.5 / size_m.reciprocal().sum(-1)


def shortest_t60_s(size_m: Tensor) -> Tensor:
    """Sabine's T60 for walls that absorb everything."""
    return SABINE_S_PER_M * volume_per_surface_m(size_m)


def draw_geometry(
    ranges: RoomRange, count: int, generator: Generator, *, one_room: bool = False
) -> Geometry:
    """Rooms that can exist: one that cannot hold its positions or its T60 is drawn again."""
    if one_room:
        room = draw_geometry(ranges, 1, generator)
        values = [*room.size_m[0].tolist(), room.t60_s.item()]
        keys = ("length_m", "width_m", "height_m", "t60_s")
        ranges = ranges.model_copy(update={k: (v, v) for k, v in zip(keys, values, strict=True)})
    rows = torch.empty(0, 10)
    for _ in range(_ROUNDS):
        rows = torch.cat([rows, _possible_rooms(ranges, count, generator)])
        if len(rows) >= count:
            size_m, speaker_m, microphone_m, t60_s = rows[:count].split(3, dim=1)
            return Geometry(size_m, speaker_m, microphone_m, t60_s[:, 0])
    raise InputError(
        f"almost no room of these sizes has a T60 of {ranges.t60_s[0]:g} to {ranges.t60_s[1]:g} s "
        f"and space for a distance of {ranges.distance_m[0]:g} to {ranges.distance_m[1]:g} m: "
        "widen the ranges"
    )


def _possible_rooms(ranges: RoomRange, count: int, generator: Generator) -> Tensor:
    """Up to `count` rows. Each T60 and distance tries many rooms, so that both stay uniform."""
    shape = (count, _CANDIDATES)
    t60_s = uniform(ranges.t60_s, (count, 1), generator).expand(shape)
    distance_m = uniform(ranges.distance_m, (count, 1, 1), generator)
    sides = (ranges.length_m, ranges.width_m, ranges.height_m)
    size_m = torch.stack([uniform(side, shape, generator) for side in sides], dim=-1)
    speaker_m = WALL_GAP_M + (size_m - 2 * WALL_GAP_M) * torch.rand(*shape, 3, generator=generator)
    # Devices stand at similar heights, so directions are flattened.
    direction = torch.randn(*shape, 3, generator=generator) * torch.tensor([1.0, 1.0, 0.3])
    microphone_m = speaker_m + distance_m * direction / direction.norm(dim=-1, keepdim=True)
    inside = ((microphone_m >= WALL_GAP_M) & (microphone_m <= size_m - WALL_GAP_M)).all(-1)
    possible = inside & (t60_s >= shortest_t60_s(size_m))
    rows = torch.cat([size_m, speaker_m, microphone_m, t60_s[..., None]], dim=-1)
    return rows[possible & (possible.cumsum(1) == 1)]


def draw_band_t60_s(ranges: RoomRange, t60_s: Tensor, generator: Generator) -> Tensor:
    """[count, bands]: `t60_s` in the middle, bending to a drawn ratio at either end."""
    bass = uniform(ranges.bass_ratio, (len(t60_s), 1), generator)
    treble = uniform(ranges.treble_ratio, (len(t60_s), 1), generator)
    towards_bass, towards_treble = (-(_OCTAVES + 1) / 2).clamp(min=0), (_OCTAVES / 3).clamp(min=0)
    return t60_s[:, None] * bass**towards_bass * treble**towards_treble


def draw_colouring_db(ranges: RoomRange, count: int, generator: Generator) -> Tensor:
    """[count, bands]: a tilt, and a gain of its own for each octave."""
    tilt_db = uniform(ranges.tilt_db, (count, 1), generator) * _OCTAVES
    return tilt_db + ranges.colouring_db * torch.randn(count, len(BANDS_HZ), generator=generator)
