"""Which clips are trained on, and which are held out."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mishear.errors import InputError
from mishear.inputs.census import usable_clips
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips
from mishear.seeds import derive_seed
from mishear.storage.files import strict_json, write_atomically
from mishear.storage.identity import identity

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 200


@dataclass(frozen=True)
class DataSplit:
    training: Sequence[Clip]
    held_out: Sequence[Clip]
    by: Literal["speakers", "clips"]

    @property
    def identity(self) -> str:
        """From the lists and the files' sizes: hashing the audio of a large set takes too long."""
        training, held_out = (
            [[clip.name, clip.part, clip.text, clip.path.stat().st_size] for clip in clips]
            for clips in (self.training, self.held_out)
        )
        return identity(training=training, held_out=held_out)

    def describe(self) -> str:
        kind = "of other speakers" if self.by == "speakers" else "whose speakers may be among them"
        return (
            f"Training on {len(self.training):,} clips; holding out {len(self.held_out):,} {kind}"
        )

    def write_held_out(self, listing: Path) -> None:
        """A list that names the user's files. Only rows of a parquet file have to be copied."""
        rows = []
        for number, clip in enumerate(self.held_out):
            row: dict[str, object] = {"text": clip.text, "speaker": clip.speaker}
            if clip.row is None:
                offset_s, length_s = clip.span_s or (None, clip.listed_s)
                row |= {
                    "audio_filepath": str(clip.path.resolve()),
                    "audio_channel": clip.audio_channel,
                }
                row |= {"offset": offset_s, "duration": None if length_s == math.inf else length_s}
            else:
                row["audio_filepath"] = name = f"{listing.stem}-{number}.wav"
                write_atomically(listing.with_name(name), clip.load().wav_bytes())
            known = {key: value for key, value in row.items() if value is not None}
            rows.append(strict_json(known, indent=None) + "\n")
        write_atomically(listing, "".join(rows))


def split_data(
    data: str | os.PathLike[str],
    held_out: str | os.PathLike[str] | None,
    seed: int,
    tell: Callable[[str], None],
) -> DataSplit:
    clips = _usable(data, tell)
    kept_apart = _usable(held_out, tell) if held_out else _drawn(clips, seed)
    places = set(map(_place, kept_apart))
    speakers = {clip.speaker for clip in kept_apart if clip.speaker}
    rest = [clip for clip in clips if _place(clip) not in places]
    strangers = [clip for clip in rest if clip.speaker not in speakers]
    if not (rest and kept_apart):
        raise InputError("hardening needs two usable clips or more: to train on, and to hold out")
    by_speakers = strangers and all(clip.speaker for clip in (*strangers, *kept_apart))
    return DataSplit(strangers or rest, kept_apart, "speakers" if by_speakers else "clips")


def _usable(data: str | os.PathLike[str], tell: Callable[[str], None]) -> list[Clip]:
    return usable_clips(read_clips(data), data, tell)


def _drawn(clips: Sequence[Clip], seed: int) -> list[Clip]:
    """Whole speakers, or failing that whole files, or single clips."""
    groups = _grouped(clips, lambda clip: clip.speaker or (clip.path, clip.row))
    if len(groups) < 2:
        groups = _grouped(clips, _place)
    groups.sort(key=lambda group: derive_seed(seed, "held out", group[0].name))
    wanted = min(math.ceil(_HELD_OUT_SHARE * len(clips)), _MOST_HELD_OUT)
    drawn: list[Clip] = []
    for group in groups:
        if len(drawn) < wanted and len(drawn) + len(group) <= len(clips) / 2:
            drawn += group
    return drawn


def _grouped(clips: Sequence[Clip], key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[key(clip)].append(clip)
    return list(groups.values())


def _place(clip: Clip) -> Hashable:
    return clip.path.resolve(), clip.part
