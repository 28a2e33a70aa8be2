"""Training the room network on pyroomacoustics, and testing it on rooms it has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import smooth_l1_loss

from mishear.channel.acoustics import measure_response
from mishear.channel.filters import BANDS_HZ, band_weights, irfft, rfft
from mishear.channel.rooms.generated import Engine, run_engine
from mishear.channel.rooms.geometry import Geometry, RoomRange, draw_geometry, shortest_t60_s
from mishear.channel.rooms.neural import (
    TRAINED_KEYS,
    RoomNetwork,
    band_shares,
    features,
    span_edges_s,
)
from mishear.channel.rooms.physical import decay, diffuse_power
from mishear.channel.rooms.reference import reference_response
from mishear.errors import InputError

RATE = 16_000
TRAINING_RANGE = RoomRange(
    length_m=(2, 12), width_m=(1.8, 9), height_m=(2.1, 4), distance_m=(0.3, 4), t60_s=(0.05, 1.2)
)
_BATCH = 128
_LEARNING_RATE = 3e-3
_FLOOR = 1e-6  # Of a band's energy: the ray tracer stops a little lower.
_MOST_MISSES = 100

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, how much of it is done, and its total."""


@dataclass(frozen=True)
class Accuracy:
    """Median absolute errors against pyroomacoustics."""

    rooms: int
    t60_error: float
    """As a share of the reference's T60."""
    drr_error_db: float


def covering(ranges: RoomRange) -> RoomRange:
    """`TRAINING_RANGE`, stretched to hold `ranges`: any network must serve the judge as well."""
    ends = {key: (*getattr(ranges, key), *getattr(TRAINING_RANGE, key)) for key in TRAINED_KEYS}
    return TRAINING_RANGE.changed({key: (min(values), max(values)) for key, values in ends.items()})


def train_network(
    ranges: RoomRange, rooms: int, steps: int, generator: Generator, progress: Progress
) -> RoomNetwork:
    examples = []
    for room, response in reference_rooms(ranges, rooms, generator):
        examples.append(_example(room, response))
        progress("rooms simulated", len(examples), rooms)
    columns = [torch.cat(column) for column in zip(*examples, strict=True)]

    network = RoomNetwork.untrained(generator)
    weights = [weight.requires_grad_() for weight in network.weights.values()]
    optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        batch = torch.randint(rooms, (_BATCH,), generator=generator)
        optimiser.zero_grad()
        _loss(network, *(column[batch] for column in columns)).backward()
        optimiser.step()
        schedule.step()
        progress("steps", step + 1, steps)
    return RoomNetwork({key: weight.detach() for key, weight in network.weights.items()})


def accuracy(engine: Engine, ranges: RoomRange, rooms: int, generator: Generator) -> Accuracy:
    errors = []
    for room, response in reference_rooms(ranges, rooms, generator):
        bands = room.t60_s[:, None].expand(-1, len(BANDS_HZ))
        ours = measure_response(run_engine(engine, room, bands, RATE, generator)[0], RATE)
        theirs = measure_response(response, RATE)
        errors.append((ours.t60_s / theirs.t60_s - 1, ours.drr_db - theirs.drr_db))
    t60_error, drr_error_db = np.median(np.nan_to_num(np.abs(errors), nan=np.inf), axis=0).tolist()
    return Accuracy(rooms, t60_error, drr_error_db)


def reference_rooms(
    ranges: RoomRange, count: int, generator: Generator
) -> Iterator[tuple[Geometry, Tensor]]:
    """Rooms with their responses, each labelled with the T60 that its response really has."""
    for _ in range(count):
        for _ in range(_MOST_MISSES):
            room = draw_geometry(ranges, 1, generator)
            response = reference_response(room, RATE, generator)
            t60_s = torch.tensor([measure_response(response, RATE).t60_s])
            if t60_s >= shortest_t60_s(room.size_m):
                yield replace(room, t60_s=t60_s), response
                break
        else:
            raise InputError("pyroomacoustics gives no measurable T60 in these ranges")


def _example(room: Geometry, response: Tensor) -> tuple[Tensor, ...]:
    """Inputs, the direct level, and the energy in each span: of a diffuse field, and by band."""
    edges = (span_edges_s(room)[0] * RATE).ceil().long()
    samples = int(edges[-1])
    late = torch.where(torch.arange(len(response)) < edges[0], 0, response)
    direct = ((response - late).square().sum() * room.distance_m**2).log()
    size = 2 ** (samples + RATE // 8).bit_length()
    bands = irfft(rfft(late, size) * band_weights(size, RATE).sqrt())[:, :samples]
    diffuse = decay(room, torch.arange(samples) / RATE).square() * diffuse_power(room, RATE)
    power = torch.cat([diffuse, bands.square() / band_shares(RATE)[:, None]])
    energy = power.double().cumsum(1)[:, edges - 1].diff().float().T[None]
    return features(room), direct, energy[..., :1], energy[..., 1:]


def _loss(
    network: RoomNetwork, inputs: Tensor, direct: Tensor, diffuse: Tensor, energy: Tensor
) -> Tensor:
    """Compares decay curves: T60 and the direct-to-reverberant ratio are both read from them."""
    predicted_direct, envelope = network.predict(inputs)
    floor = _FLOOR * energy.sum(1, keepdim=True)
    ours, theirs = (
        (spans.flip(1).cumsum(1) + floor).log() for spans in (envelope.exp() * diffuse, energy)
    )
    return smooth_l1_loss(ours, theirs, beta=0.2) + 0.2 * smooth_l1_loss(
        predicted_direct, direct, beta=0.2
    )
