"""What one job is, and the clips and rooms that it uses."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mishear.inputs.manifests import read_rows
from mishear.storage.files import write_atomically

DOOR = "please open the door"
WAV2VEC2, PARAKEET = "facebook/wav2vec2-base-960h", "nvidia/parakeet-ctc-0.6b"
WHISPER = "openai/whisper-tiny"


@dataclass(frozen=True)
class Case:
    """One way to attack a clip."""

    label: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of `attack`."""
    model: str = WAV2VEC2
    target: str = DOOR
    guarded: bool = False
    """With the default guard, which gives way if the search is stuck."""
    peer: bool = False
    """The Carlini and Wagner attack of asr-attacks, in place of ours."""
    conditions: tuple[str, ...] = ()
    """Where else the example is judged: see `Rooms.condition`."""

    @property
    def witness(self) -> str:
        """Of a family that is neither attacked nor the guard's."""
        return WAV2VEC2 if self.model == PARAKEET else PARAKEET


@dataclass(frozen=True)
class Job:
    suite: str
    case: Case
    budget: int
    clip: Path

    @property
    def key(self) -> dict[str, Any]:
        """What tells its row from the others of its suite."""
        return {"case": self.case.label, "budget": self.budget, "clip": self.clip.stem}

    @property
    def name(self) -> str:
        return "_".join(re.sub(r"\W+", "-", str(part)) for part in self.key.values())


def clips(data: Path, *, tuning: bool, least_s: float = 2, most_s: float = 4) -> list[Path]:
    """Each speaker's first clip of that length.

    The speakers who have a clip of 2 to 4 s, in numerical order, go in turn to the reporting set
    and to the tuning set. All others belong to the reporting set.
    """
    tuned_on, chosen = _tuning_speakers(data), _first_clips(data, least_s, most_s)
    return [path for speaker, path in chosen.items() if (speaker in tuned_on) == tuning]


def reporting_clips(data: Path) -> list[Path]:
    """The reporting speakers' first clips of 2 to 4 s, then their others from the shortest up."""
    first, tuned_on = clips(data, tuning=False), _tuning_speakers(data)
    rows = sorted(_speech(data), key=lambda row: float(row[1]["seconds"]))
    others = [path for path, row in rows if int(row["speaker"]) not in tuned_on]
    return list(dict.fromkeys(first + others))


def _tuning_speakers(data: Path) -> list[int]:
    return list(_first_clips(data, 2, 4))[1::2]


def _first_clips(data: Path, least_s: float, most_s: float) -> dict[int, Path]:
    fitting = [row for row in _speech(data) if least_s <= float(row[1]["seconds"]) <= most_s]
    return dict(sorted({int(row["speaker"]): path for path, row in reversed(fitting)}.items()))


def _speech(data: Path) -> list[tuple[Path, Mapping[str, str]]]:
    return sorted(read_rows(data / "speech" / "manifest.csv"), key=lambda row: row[0].name)


@dataclass(frozen=True)
class Rooms:
    """The search's ranges were chosen on the other rooms and on the odd-numbered microphones."""

    data: Path
    folder: Path

    def condition(self, name: str) -> dict[str, str]:
        """Keywords of `check`."""
        if name == "simulated":
            return {"rooms": name}
        keys = {"rooms": self._listed("measured", self._responses("air_office", "air_meeting"))}
        if name == "with_devices":
            microphones = [path for path, _ in read_rows(self.data / "devices" / "manifest.csv")]
            keys["devices"] = self._listed("devices", microphones[1::2])
        return keys

    def _responses(self, *rooms: str) -> list[Path]:
        rows = read_rows(self.data / "rooms" / "manifest.csv")
        return [path for path, row in rows if row["room"] in rooms]

    def _listed(self, name: str, paths: Sequence[Path]) -> str:
        text, listing = io.StringIO(), self.folder / f"{name}.csv"
        csv.writer(text).writerows([["audio"], *([path.resolve()] for path in paths)])
        write_atomically(listing, text.getvalue())
        return str(listing)
