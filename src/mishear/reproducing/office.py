"""What stands in for the paper's office: responses of one room, by their distance."""

import math
import shutil
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from mishear.attacks.spec import BUILT_IN_ROOMS
from mishear.channel.acoustics import measure_response
from mishear.channel.listing import LIST_SUFFIXES, listed_audio
from mishear.channel.rooms.measured import RESPONSE_SUFFIXES
from mishear.channel.rooms.sources import open_rooms
from mishear.errors import InputError
from mishear.experiments.tables import csv_text
from mishear.inputs.columns import PLACE
from mishear.inputs.manifests import Row
from mishear.inputs.notices import shown
from mishear.reproducing.notes import Office
from mishear.seeds import stream

_MADE_UP = Path(__file__).with_name("office.toml")
_LISTS = ("manifest.csv", "metadata.csv")
_RATE, _MEASURED_DRAWS = 16_000, 16


def open_office(
    rooms: str | None, room: str | None, scratch: Path
) -> tuple[Office, dict[str, str]]:
    """The room, and the source of each position's responses, which may be put in `scratch`."""
    source = Path(rooms or _MADE_UP).expanduser().absolute()
    if source.is_dir():
        source = next(filter(Path.is_file, (source / name for name in _LISTS)), source)
    if source.suffix.lower() in LIST_SUFFIXES and source.is_file():
        name, rows = _one_room(listed_audio(source), room)
        sources, originals = {}, dict[str, str]()
        for number, (position, own) in enumerate(_by_distance(rows).items()):
            sources[position] = _listed(own, scratch / str(number), originals)
        try:
            return _described(name, sources, measured=True), sources
        except InputError as error:
            cause = reduce(lambda text, names: text.replace(*names), originals.items(), str(error))
            raise InputError(cause) from error
    if room:
        raise InputError("--room chooses by the column room of a list: give that list as --rooms")
    measured = rooms not in BUILT_IN_ROOMS and (
        source.is_dir() or source.suffix.lower() in RESPONSE_SUFFIXES
    )
    position = "measured room" if measured else "simulated office"
    sources = {position: rooms if rooms in BUILT_IN_ROOMS else str(source)}
    return _described("", sources, measured=measured), sources


def _described(name: str, sources: dict[str, str], *, measured: bool) -> Office:
    drawn = (
        open_rooms(each, _RATE).draw(_MEASURED_DRAWS, stream(0, "office"))
        for each in sources.values()
    )
    times_s = [measure_response(each, _RATE).t60_s for responses in drawn for each in responses]
    known = list(filter(math.isfinite, times_s))
    t60_s = round(float(np.median(known)), 2) if known else None
    return Office(name=name, measured=measured, t60_s=t60_s, positions=tuple(sources))


def _one_room(rows: Sequence[Row], asked: str | None) -> tuple[str, list[Row]]:
    """Distances and reverberation times of several rooms would be confounded."""
    names = sorted({row.get("room", "") for _, row in rows})
    offices = [name for name in names if "office" in name.lower()]
    fitting = [name for name in names if name == asked] if asked else offices or names
    if len(fitting) != 1:
        listed = ", ".join(map(repr, names))
        raise InputError(f"the test takes one room: choose with --room among {listed:.300}")
    return fitting[0], [each for each in rows if each[1].get("room", "") == fitting[0]]


def _by_distance(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Nearest first."""
    if not any(row.get("distance_m") for _, row in rows):
        return {"measured room": list(rows)}
    positions: dict[str, list[Row]] = {}
    for each in sorted(rows, key=_distance_m):
        positions.setdefault(f"{_distance_m(each):g} m", []).append(each)
    return positions


def _distance_m(listed: Row) -> float:
    row = listed[1]
    cell = row.get("distance_m", "")
    try:
        distance_m = float(cell.replace(",", ".").strip().removesuffix("m"))
    except ValueError:
        distance_m = math.nan
    if not 0 < distance_m < math.inf:
        raise InputError(f"{row[PLACE]}: the distance_m is {cell!r:.40}; give it in metres")
    return distance_m


def _listed(rows: Sequence[Row], folder: Path, originals: dict[str, str]) -> str:
    """A list with copies of its files beside it, so that their contents alone identify it.

    `originals` gains each copy's source, which is what a message has to name.
    """
    folder.mkdir()
    cells = []
    for number, (path, row) in enumerate(rows):
        if not path.is_file():
            raise InputError(f"{row[PLACE]}: there is no file {shown(path)}")
        name = f"{number}{path.suffix}"
        originals[shown(shutil.copyfile(path, folder / name))] = shown(path)
        cells.append({"audio": name, "audio_channel": row.get("audio_channel")})
    (listing := folder / "responses.csv").write_text(csv_text(cells), "utf-8", newline="")
    return str(listing)
