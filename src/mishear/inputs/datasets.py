"""Data sets: the clips of a folder or of a list. docs/data.md names the kinds."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.clip import Clip
from mishear.inputs.columns import NoListError, channel_in, spoken_words
from mishear.inputs.folders import AUDIO_SUFFIXES, files_in, written_by_mishear
from mishear.inputs.kaldi import kaldi_clips
from mishear.inputs.manifests import located, read_json_rows, read_rows
from mishear.inputs.notices import say_once, shown
from mishear.inputs.parquet import read_parquet_rows
from mishear.inputs.segments import segmented, span_label
from mishear.inputs.spreadsheets import read_lines
from mishear.text import normalise

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "wav.scp")


def read_clips(source: str | os.PathLike[str]) -> list[Clip]:
    """The clips of a folder or a list, in its order. Paths are relative to the list."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"there is no data set {shown(path)}")
    if path.is_dir() and (path / "wav.scp").is_file():
        path /= "wav.scp"
    clips = _folder_clips(path) if path.is_dir() else _listed_clips(path)
    if not clips:
        kind = written_by_mishear(path)
        cause = f": it is {kind}, and what mishear wrote is not data" if kind else ""
        raise InputError(f"{shown(path)} holds no clips{cause}")
    _check_one_text(clips, path)
    return clips


def _check_one_text(clips: Iterable[Clip], source: Path) -> None:
    texts: dict[object, str] = {}
    for clip in clips:
        if clip.text and not clip.span_s:
            first = texts.setdefault((clip.path, clip.part), clip.text)
            if first != clip.text and normalise(first) != normalise(clip.text):
                raise InputError(
                    f"{shown(source)} gives {clip.name} several texts and no times "
                    f"({first!r:.40}, {clip.text!r:.40}): if they are segments, add the columns "
                    "start and end"
                )


def _listed_clips(path: Path) -> list[Clip]:
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        return [Clip(shown(path.name), path)]
    if suffix == ".parquet":
        return _parquet_clips([path], path.parent)
    if suffix == ".scp":
        return kaldi_clips(path)
    rows = list(
        read_json_rows(path) if suffix in (".json", ".jsonl", ".ndjson") else read_rows(path)
    )
    return segmented([_clip(file, row, path) for file, row in rows], [row for _, row in rows])


def _clip(file: Path, row: dict[str, str], listing: Path) -> Clip:
    return Clip(
        shown(row["audio"]),
        file,
        spoken_words(row.get("text", "")),
        row.get("target") or None,
        example=located(row["example"], listing.parent) if row.get("example") else None,
        speaker=row.get("speaker") or None,
        audio_channel=channel_in(row),
    )


def _parquet_clips(files: Sequence[Path], folder: Path) -> list[Clip]:
    clips, rows = [], []
    for path in files:
        for number, (row, embedded) in enumerate(read_parquet_rows(path)):
            file = path if embedded else located(row["audio"], path.parent)
            clips.append(replace(_clip(file, row, path), row=number if embedded else None))
            rows.append(row)
    names = {clip.name for clip in clips}
    if "" in names or len(names) < len(clips):
        clips = [
            clip if clip.row is None else replace(clip, name=f"{_name(folder, clip)}#{clip.row}")
            for clip in clips
        ]
    return segmented(clips, rows)


def _folder_clips(folder: Path) -> list[Clip]:
    files = files_in(folder)
    audio = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    audio = [path for path in audio if not _is_room_response(path)]
    listed = _metadata_clips(files)
    known = {_key(clip.path) for clip in listed}
    listed += [clip for clip in _librispeech_clips(files) if _key(clip.path) not in known]
    shards = _parquet_clips(list(_shards(files, beside_audio=bool(audio or listed))), folder)
    if not (audio or listed):
        return shards
    known = {_key(path) for clip in listed for path in (clip.path, clip.example) if path}
    in_shards = {Path(clip.name).name for clip in shards}
    places = {_key(path): place for place, path in enumerate(audio)}
    listed += [
        Clip("", path) for path in audio if _key(path) not in known and path.name not in in_shards
    ]
    listed.sort(key=lambda clip: places.get(_key(clip.path), len(places)))
    return [_named_from(folder, clip) for clip in listed] + shards


def _key(path: Path) -> str:
    """Without asking the disk for each file, as resolve() would."""
    return unicodedata.normalize("NFC", os.path.abspath(path))  # noqa: PTH100


def _name(folder: Path, clip: Clip) -> str:
    return shown(clip.path.relative_to(folder).as_posix())


def _named_from(folder: Path, clip: Clip) -> Clip:
    if clip.row is not None or not clip.path.is_relative_to(folder):
        return clip
    return replace(clip, name=_name(folder, clip) + span_label(clip.span_s))


def _metadata_clips(files: Sequence[Path]) -> list[Clip]:
    """Those that the folder's lists name. What two lists say of one clip counts once."""
    clips: list[Clip] = []
    places: dict[object, int] = {}
    for path in (path for path in files if path.name.lower() in _METADATA):
        earlier = len(clips)
        try:
            listed = _listed_clips(path)
        except NoListError as error:
            say_once(f"{error}, so it is not used")
            continue
        for clip in listed:
            place = places.setdefault((_key(clip.path), clip.part), len(clips))
            if place >= earlier:
                clips.append(clip)
                continue
            _check_one_text([clips[place], clip], path.parent)
            given = {key: value for key, value in vars(clips[place]).items() if value is not None}
            clips[place] = replace(clip, **given)
    return clips


def _shards(files: Sequence[Path], *, beside_audio: bool) -> Iterator[Path]:
    """Beside audio files, a table that only names them may as well hold a model's output."""
    for path in files:
        if path.suffix.lower() == ".parquet" and path.name.lower() not in _METADATA:
            try:
                if not beside_audio or next(read_parquet_rows(path), ({}, False))[1]:
                    yield path
                else:
                    say_once(f"{shown(path)} holds no audio: to use it as a list, give it by name")
            except NoListError as error:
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
            yield Clip(
                path.name, path, spoken_words(text), speaker=shown(path.stem.partition("-")[0])
            )


def _is_room_response(path: Path) -> bool:
    """As `mishear air measure` and `mishear rooms sample` write them."""
    if path.name == "response.wav":
        return path.with_name("profile.toml").exists()
    return path.name.startswith("room-") and (
        path.match("room-[0-9][0-9][0-9][0-9][0-9].wav") and path.with_name("manifest.csv").exists()
    )
