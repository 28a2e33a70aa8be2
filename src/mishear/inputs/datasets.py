"""Data sets: a folder (LibriSpeech's too), Common Voice TSV, NeMo JSON Lines, or a spreadsheet."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import soundfile
from pydantic import BaseModel, Field, ValidationError

from mishear.errors import InputError, first_line
from mishear.inputs.audio import MAX_CLIP_S, Audio, as_audio, audio_files, load_audio
from mishear.inputs.manifests import read_lines, read_rows


@dataclass(frozen=True)
class Clip:
    """One row of a data set. Its file may be missing or unreadable: that shows when it is used."""

    name: str
    path: Path
    text: str | None = None
    target: str | None = None
    span_s: tuple[float, float] | None = None
    """Start and length, where the clip is a part of its file."""
    example: Path | None = None
    """An adversarial example that was made of this clip elsewhere."""
    speaker: str | None = None

    def load(self) -> Audio:
        if self.span_s is None:
            return load_audio(self.path)
        start_s, length_s = self.span_s
        if length_s > MAX_CLIP_S:
            raise InputError(f"{self.name} lasts {length_s:.1f} s; the limit is {MAX_CLIP_S:g} s")
        try:
            with soundfile.SoundFile(self.path) as file:
                file.seek(round(start_s * file.samplerate))
                samples = file.read(round(length_s * file.samplerate), "float32", always_2d=True)
                return as_audio((samples.mean(axis=1), file.samplerate))
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot read {self.name}: {first_line(error)}") from error

    def duration_s(self) -> float:
        """From the file's header where that will do, so that long lists are quick."""
        try:
            return self.span_s[1] if self.span_s else soundfile.info(self.path).duration
        except (soundfile.LibsndfileError, UnicodeError):
            return self.load().duration_s


def read_clips(source: str | os.PathLike[str]) -> list[Clip]:
    """The clips of a folder or a manifest, in its order. Paths are relative to the manifest."""
    path = Path(source)
    if path.is_dir():
        clips = _folder_clips(path)
    elif not path.is_file():
        raise InputError(f"there is no data set {path}")
    elif path.suffix.lower() in (".json", ".jsonl"):
        clips = list(_nemo_clips(path))
    else:
        clips = [
            Clip(
                row["audio"],
                file,
                row.get("text") or None,
                row.get("target") or None,
                example=path.parent / row["example"] if row.get("example") else None,
                speaker=row.get("speaker") or row.get("client_id") or None,
            )
            for file, row in read_rows(path)
        ]
    if not clips:
        raise InputError(f"{path} holds no clips")
    return clips


def _folder_clips(folder: Path) -> list[Clip]:
    texts = {}
    for chapter in folder.rglob("[!.]*.trans.txt"):
        for line in read_lines(chapter):
            stem, _, text = line.strip().partition(" ")
            texts[chapter.parent / stem] = text
    return [
        Clip(
            path.relative_to(folder).as_posix(),
            path,
            texts.get(path.with_suffix("")) or None,
            speaker=path.name.partition("-")[0] if path.with_suffix("") in texts else None,
        )
        for path in audio_files(folder)
    ]


class _NemoRow(BaseModel):
    audio_filepath: str
    text: str | None = None
    target: str | None = None
    offset: float | None = Field(None, ge=0, allow_inf_nan=False)
    duration: float | None = Field(None, ge=0, allow_inf_nan=False)


def _nemo_clips(path: Path) -> Iterator[Clip]:
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            row = _NemoRow.model_validate_json(line)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join([*map(str, fault["loc"]), fault["msg"]])
            raise InputError(f"{path}, line {number}, is not a NeMo row: {cause}") from error
        name, span_s = row.audio_filepath, None
        if row.offset is not None and row.duration:
            name, span_s = f"{name}@{row.offset:g}s", (row.offset, row.duration)
        elif row.offset:
            raise InputError(f"{path}, line {number}: an offset needs a duration")
        yield Clip(name, path.parent / row.audio_filepath, row.text or None, row.target, span_s)
