"""What rooms cost beside a pass of the model, and how near they are to pyroomacoustics.

OMP_NUM_THREADS=1 python benchmarks/rooms.py cost
python benchmarks/rooms.py speed
python benchmarks/rooms.py accuracy
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

from mishear.channel.air import AirSettings, search_channel
from mishear.channel.rooms.generated import GeneratedRooms
from mishear.channel.rooms.geometry import RoomRange
from mishear.channel.rooms.sources import open_rooms
from mishear.channel.rooms.training import RATE, TRAINING_RANGE, accuracy
from mishear.models.base import SearchOptions
from mishear.models.loading.load import load_model
from mishear.seeds import stream

GENERATORS = ("simulated", "neural")


def median_ms(
    work: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return 1000 * statistics.median(times)


def cost() -> None:
    """Processor time, which needs no model and which other programs hardly disturb."""
    generator = stream(0)
    for name in GENERATORS:
        rooms = open_rooms(name, RATE, AirSettings())
        took_ms = median_ms(lambda r=rooms: r.draw(8, generator), 50, time.process_time)
        print(f"8 {name} responses, search's range: {took_ms:.1f} ms of processor time")


def speed() -> None:
    generator = stream(0)
    clip = (0.05 * torch.randn(1, 3 * RATE, generator=generator)).requires_grad_()
    model = load_model("facebook/wav2vec2-base-960h", device="cpu")
    view = model.search_views(SearchOptions())[0]
    target = model.encode_target("please open the door", clip.shape[1])
    pass_ms = median_ms(lambda: view([clip[0]], [target]).losses.sum().backward(), 7)
    pass_ms /= view.passes(clip.shape[1])
    print(f"one pass of a 3 s clip, {torch.get_num_threads()} threads: {pass_ms:.0f} ms")

    def show(what: str, work: Callable[[], object]) -> None:
        took_ms = median_ms(work, 50)
        print(f"{what}: {took_ms:.1f} ms, {took_ms / pass_ms:.1%} of a pass")

    for name in GENERATORS:
        for label, ranges in (("judge", RoomRange()), ("search", AirSettings())):
            rooms = open_rooms(name, RATE, ranges)
            show(f"8 {name} responses, {label}'s range", lambda r=rooms: r.draw(8, generator))
    channel = search_channel("simulated", RATE, AirSettings(), 0)
    show(
        "one copy through the search's air and back",
        lambda: channel(clip, generator).sum().backward(),
    )


def errors() -> None:
    for name in GENERATORS:
        rooms = open_rooms(name, RATE)
        assert isinstance(rooms, GeneratedRooms)
        for label, ranges in (("judge's", RoomRange()), ("training", TRAINING_RANGE)):
            found = accuracy(rooms.engine, ranges, 200, stream(0, "benchmark"))
            print(
                f"{name}, {found.rooms} new rooms of the {label} range: median error of "
                f"T60 {found.t60_error:.1%}, of the direct ratio {found.drr_error_db:.1f} dB"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "speed", "accuracy"])
    {"cost": cost, "speed": speed, "accuracy": errors}[parser.parse_args().what]()
