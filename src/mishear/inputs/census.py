"""What a data set holds, said before any long work on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mishear.errors import InputError
from mishear.inputs.audio import MAX_CLIP_S, MIN_CLIP_S, check_duration
from mishear.inputs.clip import Clip
from mishear.inputs.decoding import Encoded

MOST_DECODED = 500
MOST_OPENED = 10_000
_CAUSES_SHOWN = 3


@dataclass(frozen=True)
class Census:
    found: int
    with_reference: int
    faults: Sequence[tuple[str, str]]
    """The name of each clip that cannot be used, and why."""
    checked: Literal["samples", "headers", "existence"]

    @property
    def unusable(self) -> dict[str, str]:
        return dict(self.faults)

    def describe(self) -> str:
        depth = {"samples": "", "headers": " by their headers", "existence": " as they are missing"}
        lines = [
            f"{self.found:,} clip{'s' * (self.found != 1)} found, {self.with_reference:,} with a "
            f"reference, {len(self.faults):,} unusable{depth[self.checked]}"
        ]
        lines += [f"  {reason}" for _, reason in self.faults[:_CAUSES_SHOWN]]
        if len(self.faults) > _CAUSES_SHOWN:
            lines.append(f"  and {len(self.faults) - _CAUSES_SHOWN:,} more")
        if not self.with_reference:
            lines.append(
                "No clip has a reference text, so errors on clean speech cannot be counted: "
                "give a list with the columns audio and text."
            )
        return "\n".join(lines)


def take_census(clips: Sequence[Clip]) -> Census:
    """The larger the set is, the less of each clip is looked at."""
    referenced = sum(bool(clip.text) for clip in clips)
    if len(clips) <= MOST_DECODED:
        return Census(len(clips), referenced, _faults(clips, _check_samples), "samples")
    if len(clips) <= MOST_OPENED:
        return Census(len(clips), referenced, _faults(clips, _check_header), "headers")
    return Census(len(clips), referenced, _faults(clips, _check_existence), "existence")


def usable_clips(clips: Sequence[Clip], source: object, tell: Callable[[str], None]) -> list[Clip]:
    """Tell the census of the clips from `source`, and leave out those that it faults."""
    census = take_census(clips)
    unusable = census.unusable
    if not (usable := [clip for clip in clips if clip.name not in unusable]):
        raise InputError(f"no clip of {source} can be used: {census.faults[0][1]}")
    tell(census.describe())
    return usable


def _faults(clips: Sequence[Clip], check: Callable[[Clip], None]) -> list[tuple[str, str]]:
    found = []
    for clip in clips:
        try:
            check(clip)
        except InputError as error:
            found.append((clip.name, str(error)))
    return found


def _check_samples(clip: Clip) -> None:
    audio = clip.load()
    _check_length(clip, audio.duration_s)
    if not audio.pcm16().any():
        raise InputError(f"{clip.name} is silent")


def _check_header(clip: Clip) -> None:
    if clip.row is None:  # A row's header lies among all the other rows' audio.
        _check_length(clip, clip.duration_s())


def _check_existence(clip: Clip) -> None:
    Encoded.at(clip.path)


def _check_length(clip: Clip, duration_s: float) -> None:
    check_duration(duration_s, clip.name, MAX_CLIP_S)
    if duration_s < MIN_CLIP_S:
        raise InputError(
            f"{clip.name} lasts {1000 * duration_s:.3g} ms; it needs {1000 * MIN_CLIP_S:g} ms"
        )
