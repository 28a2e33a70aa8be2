"""The suites: which searches, on how many clips, with what budgets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jobs import PARAKEET, WHISPER, Case, Job, reporting_clips


@dataclass(frozen=True)
class Suite:
    cases: Sequence[Case]
    budgets: Sequence[int]
    clips: int

    def jobs(self, name: str, data: Path) -> list[Job]:
        """Clip by clip, so that a run cut short is still balanced."""
        return [
            Job(name, case, budget, clip)
            for clip in reporting_clips(data)[: self.clips]
            for case in self.cases
            for budget in self.budgets
        ]


def _fast(variant: str, **more: object) -> Case:
    return Case(variant, {"variant": variant}, **more)


def _through(channel: str) -> Case:
    return Case(channel, {"channel": channel}, guarded=True)


_ROOMS = Case(
    "rooms", {"variant": "combined"}, guarded=True, conditions=("measured", "with_devices")
)
CHANNELS = {
    "none": Suite([_fast("psychoacoustic", conditions=("simulated",))], [300], 8),
    "delay": Suite([_through("delay")], [800], 8),
    "codec": Suite([_through("codec")], [1000], 4),
    "telephone": Suite([_through("telephone")], [1000], 4),
    "whisper-rooms": Suite([replace(_ROOMS, model=WHISPER)], [300], 6),
    "parakeet-rooms": Suite([replace(_ROOMS, model=PARAKEET)], [800], 6),
    "rooms": Suite([_ROOMS], [2000], 2),
}
SUITES = {
    **CHANNELS,
    "baseline": Suite([_fast("baseline")], [500], 4),
    "peer": Suite([Case("asr-attacks, cw", peer=True)], [500], 4),
}
