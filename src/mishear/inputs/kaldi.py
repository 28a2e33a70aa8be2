"""Kaldi's data folders: wav.scp, with text, segments and utt2spk if they are there."""

import re
from dataclasses import replace
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.clip import Clip
from mishear.inputs.columns import as_cell, spoken_words
from mishear.inputs.manifests import located
from mishear.inputs.notices import shown
from mishear.inputs.segments import read_time
from mishear.inputs.spreadsheets import read_lines

_SEGMENT = re.compile(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+(\d{1,3}))?")


def kaldi_clips(listing: Path) -> list[Clip]:
    """The utterances, by their ids, of the folder whose wav.scp is `listing`."""
    files = {name: _file(name, entry, listing) for name, entry in _table(listing).items()}
    texts, speakers = (_table(listing.with_name(name)) for name in ("text", "utt2spk"))
    segments = listing.with_name("segments")
    clips = []
    for name, entry in (_table(segments) if segments.is_file() else dict.fromkeys(files)).items():
        text = spoken_words(as_cell(texts.get(name), "text"))
        recording, span_s, channel = name, None, None
        if entry is not None:
            recording, span_s, channel = _segment(entry, f"{shown(segments)}, {name}")
        if recording not in files:
            raise InputError(f"{shown(segments)}, {name}: wav.scp has no recording {recording}")
        clip = Clip(name, files[recording], text, span_s=span_s, audio_channel=channel)
        clips.append(replace(clip, speaker=speakers.get(name) or None))
    if texts and texts.keys().isdisjoint(clip.name for clip in clips):
        raise InputError(
            f"{shown(listing.with_name('text'))} names none of the utterances, such as "
            f"{next(iter(texts))}: its ids must be those of segments, or without it of wav.scp"
        )
    return clips


def _table(path: Path) -> dict[str, str]:
    """Each line's id, and the rest of it."""
    table: dict[str, str] = {}
    for number, line in enumerate(read_lines(path) if path.is_file() else (), 1):
        if line.strip():
            name, *rest = line.split(maxsplit=1)
            entry = "".join(rest).strip()
            if table.setdefault(name, entry) != entry:
                raise InputError(f"{shown(path)}, line {number}: the id {name} comes twice")
    return table


def _file(name: str, entry: str, listing: Path) -> Path:
    if entry.endswith("|") or re.search(r"\.ark:\d+$", entry) or not entry:
        kind = "a command, which is never run" if entry.endswith("|") else "no audio file"
        raise InputError(f"{shown(listing)}: {name} is {kind}; give the path of its audio file")
    # Recipes are run from the folder above data/train.
    return located(entry, listing.parent, Path.cwd(), *listing.absolute().parents[1:3])


def _segment(entry: str, place: str) -> tuple[str, tuple[float, float], int | None]:
    """Kaldi counts channels from 0."""
    if not (fields := _SEGMENT.fullmatch(entry)):
        raise InputError(f"{place}: a segment is an id, a recording, a start and an end")
    recording, start, end, channel = fields.groups()
    start_s = read_time(start, f"{place}: the start")
    end_s = read_time(end, f"{place}: the end", end=True)
    return recording, (start_s, round(end_s - start_s, 9)), int(channel) + 1 if channel else None
