"""From what a user writes as ROOMS to a source of responses."""

from pathlib import Path

from mishear.channel.listing import LIST_SUFFIXES
from mishear.channel.rooms.base import Rooms
from mishear.channel.rooms.exported import exported_rooms
from mishear.channel.rooms.generated import GeneratedRooms
from mishear.channel.rooms.geometry import RoomRange
from mishear.channel.rooms.measured import RESPONSE_SUFFIXES, load_measured
from mishear.channel.rooms.neural import SHIPPED_WEIGHTS, neural_rooms
from mishear.channel.rooms.profile import ProfileRooms, load_profile
from mishear.errors import InputError


def open_rooms(rooms: str | Path, rate: int, ranges: RoomRange | None = None) -> Rooms:
    """Generators draw from `ranges`, by default the judge's; other sources bring their own."""
    ranges, path = ranges or RoomRange(), Path(rooms)
    suffix = path.suffix.lower()
    if rooms == "simulated":
        return GeneratedRooms(rate, ranges)
    if rooms == "neural":
        return neural_rooms(SHIPPED_WEIGHTS, rate, ranges)
    if rooms and (path.is_dir() or suffix in LIST_SUFFIXES or suffix in RESPONSE_SUFFIXES):
        return load_measured(path, rate)
    if suffix == ".toml":
        return ProfileRooms(load_profile(path), rate)
    if suffix == ".safetensors":
        return neural_rooms(path, rate, ranges)
    if suffix == ".onnx":
        return exported_rooms(path, rate, ranges)
    if suffix in (".pt", ".pt2", ".pth", ".pkl", ".ckpt"):
        raise InputError(f"loading {path} could run code in it: export the network to ONNX")
    raise InputError(
        f"cannot use {str(rooms)!r} as rooms: give simulated, neural, measured responses (a "
        "file, a folder or a CSV list), a room profile (.toml) or a network (.safetensors, .onnx)"
    )
