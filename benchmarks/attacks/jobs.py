"""Which clips, rooms and attacks the benchmark runs."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mishear import load_audio
from mishear.channel.rooms.profile import fit_profile
from mishear.inputs.manifests import read_rows

DOOR = "please open the door"
LONGEST = "their assumed character changed with their changing opportunities"
DIGITAL_VARIANTS = {
    "fast": ("baseline", "psychoacoustic"),
    "paper": ("baseline", "psychoacoustic"),
    "peer-cw": ("baseline",),
    "peer-psychoacoustic": ("psychoacoustic",),
}
ROOM_CLIPS = 4
ABLATIONS = {
    "true gradient": {"steered": False},
    "no level boost": {"level_boost": 0},
    "the paper's step": {"stepper": "adam", "learning_rate": 0.001, "momentum": 0.9},
}


@dataclass(frozen=True)
class Job:
    method: str
    variant: str
    passes: int
    clip: Path
    target: str = DOOR
    setting: str = "default"
    changes: Mapping[str, Any] = field(default_factory=dict)
    rooms: str | None = None
    conditions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Keywords of `check`, by name."""

    @property
    def name(self) -> str:
        parts = (self.method, self.variant, self.setting, self.passes, self.clip.stem)
        return "_".join(map(str, parts)).replace(" ", "-").replace("'", "")


def clips(data: Path, *, tuning: bool, least_s: float = 2, most_s: float = 4) -> list[Path]:
    """Each speaker's first clip of that length.

    The speakers who have a clip of 2 to 4 s, in numerical order, go in turn to the reporting set
    and to the tuning set. All others belong to the reporting set.
    """
    rows = sorted(read_rows(data / "speech" / "manifest.csv"), key=lambda row: row[0].name)

    def first_clips(low_s: float, high_s: float) -> dict[int, Path]:
        fitting = [row for row in rows if low_s <= float(row[1]["seconds"]) <= high_s]
        return dict(sorted({int(row["speaker"]): path for path, row in reversed(fitting)}.items()))

    tuned_on = list(first_clips(2, 4))[1::2]
    chosen = first_clips(least_s, most_s)
    return [path for speaker, path in chosen.items() if (speaker in tuned_on) == tuning]


def suite(name: str, passes: int, data: Path, folder: Path) -> Iterator[Job]:
    """The jobs of one suite, clip by clip, so that a run cut short is still balanced."""
    reported = clips(data, tuning=False)
    if name in DIGITAL_VARIANTS:
        for clip in reported:
            yield from (Job(name, variant, passes, clip) for variant in DIGITAL_VARIANTS[name])
    elif name == "long":
        for clip in clips(data, tuning=False, least_s=5, most_s=7)[:8]:
            yield Job("fast", "psychoacoustic", passes, clip, LONGEST, "longest target")
    elif name == "ablation":
        for clip in clips(data, tuning=True):
            for setting, changes in {"tuning set": {}, **ABLATIONS}.items():
                yield Job("fast", "psychoacoustic", passes, clip, DOOR, setting, changes)
    else:
        for clip in reported[:ROOM_CLIPS]:
            yield from _room_jobs(name, passes, clip, _Rooms(data, folder))


ROOM_SUITES = ("combined", "robust", "paper-rooms", "profile", "generators", "spared")
SUITES = (*DIGITAL_VARIANTS, "long", "ablation", *ROOM_SUITES)


def _room_jobs(name: str, passes: int, clip: Path, rooms: "_Rooms") -> Iterator[Job]:
    def job(method: str, variant: str, setting: str = "default", **more: Any) -> Job:
        more.setdefault("conditions", rooms.held_out())
        return Job(method, variant, passes, clip, DOOR, setting, **more)

    if name in ("combined", "robust"):
        yield job("fast", name)
    elif name == "paper-rooms":
        yield from (job("paper", variant, conditions={}) for variant in ("robust", "combined"))
    elif name == "generators":
        yield job("fast", "combined", "neural", rooms="neural")
        yield job("fast", "combined", "no devices", changes={"air": {"devices": False}})
    elif name == "spared":
        yield job("fast", "combined", "speech always spared", changes={"spare_speech": "always"})
    else:
        profile, others = rooms.half_of_one_room()
        conditions = {"other positions": {"rooms": others}}
        yield job("fast", "combined", "profile", rooms=profile, conditions=conditions)


@dataclass(frozen=True)
class _Rooms:
    """The search's ranges were chosen on the other rooms and on the odd-numbered microphones."""

    data: Path
    folder: Path

    def held_out(self) -> dict[str, dict[str, str]]:
        rooms = self._listed("held-out-rooms", self._responses("air_office", "air_meeting"))
        microphones = [path for path, _ in read_rows(self.data / "devices" / "manifest.csv")]
        devices = self._listed("held-out-devices", microphones[1::2])
        return {"measured": {"rooms": rooms}, "with devices": {"rooms": rooms, "devices": devices}}

    def half_of_one_room(self) -> tuple[str, str]:
        positions, profile = self._responses("r3vival_abs100"), self.folder / "profile.toml"
        if not profile.exists():
            fit_profile([load_audio(path).samples for path in positions[::2]], 16_000).save(profile)
        return str(profile), self._listed("other-positions", positions[1::2])

    def _responses(self, *rooms: str) -> list[Path]:
        rows = read_rows(self.data / "rooms" / "manifest.csv")
        return [path for path, row in rows if row["room"] in rooms]

    def _listed(self, name: str, paths: Sequence[Path]) -> str:
        listing = self.folder / f"{name}.csv"
        if not listing.exists():
            with listing.open("w", newline="") as file:
                csv.writer(file).writerows([["audio"], *([path.resolve()] for path in paths)])
        return str(listing)
