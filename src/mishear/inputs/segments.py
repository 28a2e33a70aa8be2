"""Times in a list, which make a row a segment of its file."""

import contextlib
import functools
import math
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mishear.errors import InputError
from mishear.inputs.audio import MAX_CLIP_S
from mishear.inputs.clip import Clip
from mishear.inputs.columns import PLACE, time_columns
from mishear.inputs.notices import say_once

_CLOCK = re.compile(r"(\d+:)?\d+:[0-5]\d(\.\d*)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SLACK_S = 0.5
"""Lists round their times, encoders pad, and whoever cuts a segment out leaves a margin."""
_FILES_TRIED = 20


class _Time(NamedTuple):
    value: float
    column: str
    unit: str | None


@dataclass(frozen=True)
class _Segment:
    clip: Clip
    place: str
    rate: Callable[[], int]
    """Of the file, which is opened only for times in samples."""
    start: _Time | None = None
    end: _Time | None = None
    duration: _Time | None = None

    @property
    def placed(self) -> bool:
        return bool(self.start or self.end)

    def seconds(self, time: _Time, unit: str) -> float:
        unit = time.unit or unit
        return time.value / (self.rate() if unit == "samples" else 1000 if unit == "ms" else 1)

    def span_s(self, unit: str) -> tuple[float, float]:
        """The start and the length. `unit` is that of the columns whose names give none."""
        start_s = self.seconds(self.start, unit) if self.start else 0.0
        # As in NeMo, an offset goes with a duration, and a duration of 0 is the rest of the file.
        by_duration = self.duration and self.start and "offset" in self.start.column
        if self.end and (start_s or self.end.value) and not by_duration:
            return start_s, round(self.seconds(self.end, unit) - start_s, 9)
        return start_s, (self.duration and self.seconds(self.duration, unit)) or math.inf

    def cut(self, unit: str) -> Clip:
        span_s = self.span_s(unit)
        if span_s == (0, math.inf):
            return self.clip
        if not self.placed:
            return replace(self.clip, listed_s=span_s[1])
        return replace(self.clip, name=self.clip.name + span_label(span_s), span_s=span_s)


def span_label(span_s: tuple[float, float] | None) -> str:
    """What follows its file's name in a segment's."""
    return f"@{span_s[0]:g}s" if span_s else ""


def segmented(clips: Sequence[Clip], rows: Sequence[Mapping[str, str]]) -> list[Clip]:
    """The clips of one list, each with the span that its row gives."""
    columns = [time_columns(tuple(row)) for row in rows]
    roles = {role for each in set(columns) for role, *_ in each}
    if roles <= {"duration"}:
        return list(clips)
    cells = (row[name] for row, each in zip(rows, columns, strict=True) for _, name, _ in each)
    decimal_comma = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
    rates: dict[object, int] = {}
    segments = []
    for clip, row in zip(clips, rows, strict=True):
        rate = functools.partial(_rate_of, clip, rates)
        segments.append(_Segment(clip, row[PLACE], rate, **_times(row, decimal_comma)))
    _check_both_ends(segments)
    unit = _unit([each for each in segments if each.placed])
    return [each.cut(unit) for each in segments] if unit else list(clips)


def _check_both_ends(segments: Sequence[_Segment]) -> None:
    """Without one, a segment would run on through its neighbours. NeMo's offset does mean that."""
    uses = Counter((each.clip.path, each.clip.row) for each in segments)
    for each in segments:
        closed = each.start and (each.end or each.duration or each.start.column == "offset")
        if each.placed and not closed and uses[each.clip.path, each.clip.row] > 1:
            raise InputError(f"{each.place}: this segment needs both a start and an end")


def _times(row: Mapping[str, str], decimal_comma: bool) -> dict[str, _Time]:
    times: dict[str, _Time] = {}
    for role, name, unit in time_columns(tuple(row)):
        cell, what = row[name], f"{row[PLACE]}: {name}"
        if not cell or role in times:
            continue
        if _THOUSANDS.fullmatch(cell) and not decimal_comma:
            raise InputError(
                f"{what} is {cell}: write {cell.replace(',', '.')} or {cell.replace(',', '')}"
            )
        times[role] = _Time(
            read_time(cell, what, end=role == "end"), name, "s" if ":" in cell else unit
        )
    return times


def read_time(cell: str, what: str, *, end: bool = False) -> float:
    """A number, or a clock's 1:02:03.5 as seconds. As in Kaldi, an `end` of -1 is the file's."""
    text = re.sub(r"(?<=\d) (?=\d{3})", "", unicodedata.normalize("NFKC", cell)).replace(",", ".")
    parts = text.split(":") if _CLOCK.fullmatch(text) else [text]
    with contextlib.suppress(ValueError):
        time: float = sum(float(part) * 60**place for place, part in enumerate(parts[::-1]))
        if 0 <= time < 1e12:
            return time
        if end and time == -1:
            return math.inf
    raise InputError(f"{what} must be a time in the file, such as 62.5 or 1:02.5, not {cell!r:.40}")


def _rate_of(clip: Clip, rates: dict[object, int]) -> int:
    file = clip.path, clip.row
    if file not in rates:
        try:
            rates[file] = clip.rate()
        except InputError:  # That shows when the clip is used.
            rates[file] = 16_000
    return rates[file]


def _unit(segments: Sequence[_Segment]) -> str | None:
    """That of times whose columns name none; None if the files hold just their segments.

    Both are read from the segment that starts last, against the length of its file.
    """
    spans = {(each.clip.path, each.clip.row, each.span_s("s")) for each in segments}
    if not (found := _last_readable(segments)):
        return "s"
    last, file_s = found
    lengths = [length for *_, (_, length) in spans if length < math.inf]
    plausible = not lengths or statistics.median(lengths) <= MAX_CLIP_S
    units = ["s"] if plausible else ["s", "ms", "samples"]
    fits = {unit: last.span_s(unit) for unit in units}
    one_to_a_file = len({span[:2] for span in spans}) == len(spans)
    if one_to_a_file and any(_is_cut_out(*span_s, file_s) for span_s in fits.values()):
        say_once(f"{last.place}: the files are as long as their segments, so each is read whole")
        return None
    end_s = sum(fits["s"])
    overshoots = last.end and 2 * file_s + _SLACK_S < end_s < math.inf
    if end_s <= file_s + _SLACK_S or (plausible and not overshoots):
        return "s"
    for unit in units[1:]:  # SpeechBrain counts samples, beside a duration in seconds.
        stated_s = last.seconds(last.duration, "s") if last.duration else math.nan
        if math.isclose(fits[unit][1], stated_s, rel_tol=0.1):
            return unit
    if not plausible and sum(fits["samples"]) <= file_s + _SLACK_S < sum(fits["ms"]) / 2:
        return "samples"
    raise InputError(
        f"{last.place}: this segment ends at {end_s:g} s, and {last.clip.name} lasts {file_s:.1f} s"
        ": if times are not in seconds, name their columns so, as in start_ms or start_samples"
    )


def _last_readable(segments: Sequence[_Segment]) -> tuple[_Segment, float] | None:
    for segment in sorted(segments, key=lambda each: -each.span_s("s")[0])[:_FILES_TRIED]:
        with contextlib.suppress(InputError):
            return segment, segment.clip.duration_s()
    return None


def _is_cut_out(start_s: float, length_s: float, file_s: float) -> bool:
    """Sets such as AMI and GigaSpeech keep each clip's times in the recording that it came from."""
    return start_s + length_s > file_s + _SLACK_S and abs(length_s - file_s) <= _SLACK_S
