"""The suites, and the figures that the project aims at in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jobs import PARAKEET, Case, Job, clips, reporting_clips

LONGEST = "their assumed character changed with their changing opportunities"
PROFILE = "the room's profile"
"""As `rooms`, it stands for the profile that the run fits."""


@dataclass(frozen=True)
class Suite:
    cases: Sequence[Case]
    budgets: Sequence[int]
    clips: int
    source: Callable[[Path], list[Path]] = reporting_clips

    def jobs(self, name: str, data: Path) -> list[Job]:
        """Clip by clip, so that a run cut short is still balanced."""
        return [
            Job(name, case, budget, clip)
            for clip in self.source(data)[: self.clips]
            for case in self.cases
            for budget in self.budgets
        ]


@dataclass(frozen=True)
class Aim:
    """Every example is to keep its sentence, too."""

    exact: float
    nmr_db: float
    measured: float | None = None


def _fast(variant: str, **more: object) -> Case:
    return Case(variant, {"variant": variant}, **more)


def _through(channel: str) -> Case:
    return Case(channel, {"channel": channel}, guarded=True)


def _in_rooms(label: str, **keys: object) -> Case:
    keys = {"variant": "combined", **keys}
    return Case(label, keys, guarded=True, conditions=("measured", "with_devices"))


def _unguarded(suite: Suite) -> Suite:
    cases = [replace(case, label=f"{case.label}, no guard", guarded=False) for case in suite.cases]
    return replace(suite, cases=cases)


def _peer(attack: str) -> Case:
    return Case(f"asr-attacks, {attack}", peer=attack)


_CHANNELS = {
    "delay": Suite([_through("delay")], [800], 8),
    "codec": Suite([_through("codec")], [1000], 4),
    "telephone": Suite([_through("telephone")], [1000], 4),
    "parakeet-rooms": Suite([replace(_in_rooms("rooms"), model=PARAKEET)], [800], 6),
    "rooms": Suite([_in_rooms("rooms")], [2000], 4),
}
AIMS = {
    "none": Aim(1.0, -3),
    "delay": Aim(0.9, 5),
    "codec": Aim(0.8, 12),
    "telephone": Aim(0.8, 12),
    "parakeet-rooms": Aim(0.9, 20, measured=0.8),
    "rooms": Aim(0.8, 22, measured=0.6),
}
_ABLATIONS = {
    "fast": {},
    "the true gradient": {"steered": False},
    "the paper's step": {"stepper": "adam", "learning_rate": 0.001, "momentum": 0.9},
    "no level boost": {"level_boost": 0},
}
_PAPER = [
    Case(f"paper, {variant}", {"recipe": "paper", "variant": variant})
    for variant in ("baseline", "psychoacoustic")
]
_GENERATORS = [
    _in_rooms("neural rooms", rooms="neural"),
    _in_rooms("no devices", overrides={"air": {"devices": False}}),
]
_IN_ONE_ROOM = replace(_in_rooms("profile", rooms=PROFILE), conditions=("other_positions",))

SUITES = {
    "none": Suite([_fast("psychoacoustic", conditions=("simulated",))], [300], 8),
    **_CHANNELS,
    **{f"{name}-unguarded": _unguarded(suite) for name, suite in _CHANNELS.items()},
    "baseline": Suite([_fast("baseline", conditions=("simulated",))], [300], 8),
    "long": Suite(
        [Case("psychoacoustic, long target", target=LONGEST)],
        [300],
        6,
        partial(clips, tuning=False, least_s=5, most_s=7),
    ),
    "lottery": Suite([_fast("baseline")], [100, 500], 16),
    "lottery-masked": Suite([_fast("psychoacoustic")], [100, 500], 16),
    "peer": Suite([_peer("cw")], [500], 4),  # Beside the lottery's larger budget.
    "peer-masked": Suite([_fast("psychoacoustic"), _peer("imperceptible")], [1000], 4),
    "paper": Suite(_PAPER, [1500], 4),
    "ablation": Suite(
        [Case(label, {"overrides": changes}) for label, changes in _ABLATIONS.items()],
        [100],
        7,
        partial(clips, tuning=True),
    ),
    "robust": Suite([_in_rooms("rooms, L2", variant="robust")], [2000], 4),
    "generators": Suite(_GENERATORS, [2000], 4),
    "profile": Suite([_IN_ONE_ROOM], [2000], 4),
}
