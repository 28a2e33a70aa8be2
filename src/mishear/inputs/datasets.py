"""Data sets: the clips of a folder or of a list. docs/data.md names the kinds."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.clip import Clip
from mishear.inputs.folders import AUDIO_SUFFIXES, files_in, written_by_mishear
from mishear.inputs.manifests import located, read_json_rows, read_rows
from mishear.inputs.notices import say_once, shown
from mishear.inputs.parquet import read_parquet_rows
from mishear.inputs.spreadsheets import NoHeaderError, read_lines

__all__ = ["Clip", "read_clips"]

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_clips(source: str | os.PathLike[str]) -> list[Clip]:
    """The clips of a folder or a list, in its order. Paths are relative to the list."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"there is no data set {shown(path)}")
    clips = _folder_clips(path) if path.is_dir() else _listed_clips(path)
    if not clips and path.is_dir():
        kind = written_by_mishear(path)
        cause = f"it is {kind}, and " if kind else ""
        raise InputError(f"{shown(path)} holds no clips: {cause}what mishear wrote is not data")
    if not clips:
        raise InputError(f"{shown(path)} holds no clips")
    return clips


def _listed_clips(path: Path) -> list[Clip]:
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        return [Clip(shown(path.name), path)]
    if suffix == ".parquet":
        return _parquet_clips([path], path.parent)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return [_timed(_clip(file, row, path), row) for file, row in read_json_rows(path)]
    return [_clip(file, row, path) for file, row in read_rows(path)]


def _clip(file: Path, row: dict[str, str], listing: Path) -> Clip:
    name, channel = shown(row.get("audio", "")), row.get("audio_channel")
    if channel and not (channel.isdecimal() and len(channel) < 5 and int(channel) > 0):
        raise InputError(
            f"{shown(listing)}: the audio_channel of {name} is {channel!r}; count them from 1"
        )
    return Clip(
        name,
        file,
        row.get("text") or None,
        row.get("target") or None,
        example=located(row["example"], listing.parent) if row.get("example") else None,
        speaker=row.get("speaker") or None,
        audio_channel=int(channel) if channel else None,
    )


def _timed(clip: Clip, row: dict[str, str]) -> Clip:
    """As NeMo takes them: no duration, or 0, is the rest of the file."""
    offset_s, duration_s = float(row.get("offset", 0)), float(row.get("duration", 0))
    if offset_s or ("offset" in row and duration_s):
        span_s = offset_s, duration_s or math.inf
        return replace(clip, name=f"{clip.name}@{offset_s:g}s", span_s=span_s)
    return replace(clip, listed_s=duration_s) if duration_s else clip


def _parquet_clips(files: Sequence[Path], folder: Path) -> list[Clip]:
    clips = []
    for path in files:
        for number, (row, embedded) in enumerate(read_parquet_rows(path)):
            file = path if embedded else located(row["audio"], path.parent)
            clips.append(replace(_clip(file, row, path), row=number if embedded else None))
    names = {clip.name for clip in clips}
    if "" not in names and len(names) == len(clips):
        return clips
    return [
        clip
        if clip.row is None
        else replace(clip, name=f"{shown(clip.path.relative_to(folder).as_posix())}#{clip.row}")
        for clip in clips
    ]


def _folder_clips(folder: Path) -> list[Clip]:
    files = files_in(folder)
    described: dict[str, list[Clip]] = defaultdict(list)
    for clip in _metadata_clips(files):
        described[_key(clip.path)].append(clip)
    for clip in _librispeech_clips(files):
        described.setdefault(_key(clip.path), [clip])
    examples = {_key(clip.example) for same in described.values() for clip in same if clip.example}
    clips = [
        clip
        for path in files
        if path.suffix.lower() in AUDIO_SUFFIXES and not _is_room_response(path)
        for clip in described.pop(_key(path), None) or [Clip("", path)]
        if clip.name or _key(path) not in examples
    ]
    clips += [clip for same in described.values() for clip in same]
    if not clips:
        return _parquet_clips([path for path in files if path.suffix == ".parquet"], folder)
    return [_named_from(folder, clip) for clip in clips]


def _key(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (resolve() would ask the disk for each file)


def _named_from(folder: Path, clip: Clip) -> Clip:
    if clip.span_s or clip.row is not None or not clip.path.is_relative_to(folder):
        return clip
    return replace(clip, name=shown(clip.path.relative_to(folder).as_posix()))


def _metadata_clips(files: Sequence[Path]) -> Iterator[Clip]:
    """Those that an audiofolder lists, in one file or in one for each split."""
    for path in files:
        if path.name.lower() in _METADATA:
            try:
                yield from _listed_clips(path)
            except NoHeaderError as error:
                say_once(f"{error}, so it is not used")


def _librispeech_clips(files: Sequence[Path]) -> Iterator[Clip]:
    utterances = {}
    for path in files:
        if path.name.endswith(".trans.txt"):
            for line in read_lines(path):
                stem, _, text = line.strip().partition(" ")
                utterances[path.parent, stem] = text
    for path in files if utterances else ():
        if path.suffix.lower() in AUDIO_SUFFIXES and (path.parent, path.stem) in utterances:
            text = utterances[path.parent, path.stem]
            yield Clip(path.name, path, text or None, speaker=shown(path.stem.partition("-")[0]))


def _is_room_response(path: Path) -> bool:
    """As `mishear air measure` and `mishear rooms sample` write them."""
    if path.name == "response.wav":
        return path.with_name("profile.toml").exists()
    return path.name.startswith("room-") and (
        path.match("room-[0-9][0-9][0-9][0-9][0-9].wav") and path.with_name("manifest.csv").exists()
    )
