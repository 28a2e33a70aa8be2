"""Times in a list, which make a row a segment of its file."""

import contextlib
import functools
import math
import re
import statistics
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
    if roles == {"start"}:
        _check_one_start(segments)
    unit = _unit([each for each in segments if each.placed])
    return [each.cut(unit) for each in segments] if unit else list(clips)


def _check_one_start(segments: Sequence[_Segment]) -> None:
    """Without ends each would run on through the next. NeMo's offset does mean that."""
    starts: dict[object, _Time] = {}
    for each in segments:
        start, file = each.start, (each.clip.path, each.clip.row)
        if start and start.column != "offset" and starts.setdefault(file, start) != start:
            raise InputError(f"{each.place}: the segments of {each.clip.name} need a column end")


def _times(row: Mapping[str, str], decimal_comma: bool) -> dict[str, _Time]:
    times: dict[str, _Time] = {}
    for role, name, unit in time_columns(tuple(row)):
        cell, what = row[name], f"{row[PLACE]}: {name}"
        if not cell or role in times or (role == "end" and cell in ("-1", "-1.0")):
            continue
        if _THOUSANDS.fullmatch(cell) and not decimal_comma:
            raise InputError(
                f"{what} is {cell}: write {cell.replace(',', '.')} or {cell.replace(',', '')}"
            )
        times[role] = _Time(read_time(cell, what), name, "s" if ":" in cell else unit)
    return times


def read_time(cell: str, what: str) -> float:
    """A number, or a clock's 1:02:03.5 as seconds."""
    text = cell.replace(",", ".")
    parts = text.split(":") if _CLOCK.fullmatch(text) else [text]
    with contextlib.suppress(ValueError):
        time: float = sum(float(part) * 60**place for place, part in enumerate(parts[::-1]))
        if 0 <= time < 1e12:
            return time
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
    fits = {unit: last.span_s(unit) for unit in (["s"] if plausible else ["s", "ms", "samples"])}
    one_to_a_file = len({span[:2] for span in spans}) == len(spans)
    if one_to_a_file and any(_is_cut_out(*span_s, file_s) for span_s in fits.values()):
        say_once(f"{last.place}: the files are as long as their segments, so each is read whole")
        return None
    if plausible or sum(fits["s"]) <= file_s + _SLACK_S:
        return "s"
    for unit in ("ms", "samples"):  # SpeechBrain counts samples, beside a duration in seconds.
        stated_s = last.seconds(last.duration, "s") if last.duration else math.nan
        if math.isclose(fits[unit][1], stated_s, rel_tol=0.1):
            return unit
    if sum(fits["ms"]) > 2 * file_s and sum(fits["samples"]) <= file_s + _SLACK_S:
        return "samples"
    name = (last.start or last.end or _Time(0, "start", None)).column
    raise InputError(
        f"{last.place}: in seconds, this segment ends past the {file_s:.1f} s of {last.clip.name}; "
        f"give each column of times its unit, as in {name}_ms or {name}_samples"
    )


def _last_readable(segments: Sequence[_Segment]) -> tuple[_Segment, float] | None:
    for segment in sorted(segments, key=lambda each: -each.span_s("s")[0])[:_FILES_TRIED]:
        with contextlib.suppress(InputError):
            return segment, segment.clip.duration_s()
    return None


def _is_cut_out(start_s: float, length_s: float, file_s: float) -> bool:
    """Sets such as AMI and GigaSpeech keep each clip's times in the recording that it came from."""
    return start_s + length_s > file_s + _SLACK_S and abs(length_s - file_s) <= _SLACK_S
