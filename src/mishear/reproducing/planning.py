"""From the tables and claims that are asked for to one plan, in which no job stands twice."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mishear.errors import InputError
from mishear.experiments.plan import Plan
from mishear.experiments.store import Entry
from mishear.inputs.datasets import read_clips
from mishear.reproducing import claims, paper
from mishear.reproducing.notes import Notes, Office, at_place, check_folder, earlier_notes
from mishear.reproducing.office import open_office
from mishear.reproducing.paper import COMBINED, ROBUST, SAVED, SIMULATED, Case

FAST_STEPS = {"steps": 300, "room_steps": 400, "long_steps": 1000}
"""Without a budget, `fast` goes on for as long as it gains, and the tables would take days."""


@dataclass(frozen=True)
class Request:
    """What `mishear reproduce` is asked. Without `tables` and `claims`, it makes every table."""

    keys: Mapping[str, Any]
    """Of the plan: `data`, `models`, `select`, `recipe` and the like."""
    tables: Sequence[int] = ()
    claims: Sequence[str] = ()
    room_steps: int | None = None
    """Of the searches through rooms, in place of `steps`."""
    long_steps: int | None = None
    """Of those among them that aim for S2 to S4, in place of `room_steps`."""
    rooms: str | None = None
    room: str | None = None
    about: str | None = None


@dataclass(frozen=True)
class Reproduction:
    plan: Plan
    """Also of what earlier commands asked of the folder, so that their tables stay."""
    notes: Notes
    asked: frozenset[tuple[str, str]]
    """The settings and targets that this command is to run."""

    def is_asked(self, entry: Entry) -> bool:
        return (entry.setting, entry.target) in self.asked


@contextmanager
def reproduction(request: Request, folder: Path | None) -> Iterator[Reproduction]:
    """The plan names files that last as long as the block."""
    _check(request)
    if folder:
        check_folder(folder)
    earlier = earlier_notes(folder) if folder else None
    with TemporaryDirectory() as scratch:
        office, sources = open_office(request.rooms, request.room, Path(scratch))
        tables = request.tables or (() if request.claims else paper.TABLES)
        clips = dict(earlier.clips) if earlier else {}
        for part in map(str, [*tables, *request.claims]):
            clips[part] = max(clips.get(part, 0), request.keys["select"]["clips"])
        notes = Notes(
            tables=tuple(sorted({*tables, *(earlier.tables if earlier else ())})),
            claims=tuple(dict.fromkeys([*(earlier.claims if earlier else ()), *request.claims])),
            clips=clips,
            office=office,
            about=earlier.about if earlier and request.about is None else request.about or "",
        )
        asked = frozenset((c.way, c.target) for c in _cases(tables, request.claims, office))
        if not asked:
            raise InputError(f"no interval of Table 5 holds the room's T60 of {office.t60_s} s")
        cases = _cases(notes.tables, notes.claims, office)
        yield Reproduction(_plan(request, cases, sources), notes, asked)


def _check(request: Request) -> None:
    for table in set(request.tables) - paper.TABLES.keys():
        raise InputError(f"--tables takes 2 to 6, not {table}: Table 7 is `mishear study`")
    names = [claim.name for claim in claims.claims(None)]
    for name in set(request.claims) - set(names):
        raise InputError(f"unknown claim {name!r}: choose {', '.join(names)}")
    clips = read_clips(request.keys["data"])
    if not any(clip.text for clip in clips):
        raise InputError(
            "the paper attacks clips that the model reads correctly, and this data set has no "
            "texts: give LibriSpeech, or a list with the columns audio and text"
        )
    if any(clip.target for clip in clips):
        raise InputError("the paper has its own four targets: remove the data set's column target")


def _cases(tables: Iterable[int], names: Sequence[str], office: Office) -> set[Case]:
    named = (claim for claim in claims.claims(office.t60_s) if claim.name in names)
    return {
        *(case for table in tables for case in paper.TABLES[table]),
        *(case for claim in named for pair in claim.pairs[:1] for case in pair),
    }


def _plan(request: Request, cases: set[Case], sources: Mapping[str, str]) -> Plan:
    keys, rooms = request.keys, {SIMULATED: "simulated", **sources}
    settings: dict[str, dict[str, Any]] = {}
    for name, way in paper.WAYS.items():
        if own := [case for case in cases if case.way == name]:
            places = {SIMULATED if case.place == SAVED else case.place for case in own}
            judged = {each for place in places for each in at_place(place, list(sources))}
            targets = [each for each in paper.TARGETS if any(c.target == each for c in own)]
            settings[name] = {
                "variants": way.variant,
                "targets": targets,
                "overrides": {"air": way.air} if way.air else {},
                **_budget(request, way.variant, targets),
                "conditions": [each for each in rooms if each in judged],
            }
    used = {name for setting in settings.values() for name in setting["conditions"]}
    trials = {"trials": keys["trials"]} if "trials" in keys else {}
    fixed = {
        "select": {**keys["select"], "correct": True},
        "normaliser": "english",
        "settings": settings,
        "conditions": {name: {"rooms": rooms[name], **trials} for name in rooms if name in used},
    }
    return Plan.parse({**keys, **fixed}, "the command line")


def _budget(request: Request, variant: str, targets: Sequence[str]) -> dict[str, Any]:
    """Through rooms, the long targets need several times the steps of S1, which most jobs have."""
    keys = request.keys
    usual = FAST_STEPS if keys["recipe"] == "fast" and "max_passes" not in keys else {}
    if variant not in (ROBUST, COMBINED):
        return {"steps": keys.get("steps") or usual.get("steps")}
    asked = request.room_steps or keys.get("steps")
    long = request.long_steps or asked or usual.get("long_steps")
    return {
        "steps": asked or usual.get("room_steps"),
        "target_steps": {target: long for target in targets if long and target != paper.S1},
    }
