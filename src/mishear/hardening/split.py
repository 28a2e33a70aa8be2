"""Which clips are trained on, and which are held out."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from mishear.errors import InputError
from mishear.hardening.seen import MOST_DECODED, samples_hash
from mishear.inputs.census import usable_clips
from mishear.inputs.clip import Clip
from mishear.inputs.columns import NoListError
from mishear.inputs.datasets import read_clips
from mishear.inputs.manifests import read_json_rows, read_rows
from mishear.seeds import derive_seed
from mishear.storage.files import file_sha256, strict_json, write_atomically
from mishear.storage.identity import identity

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 200
_SPLIT_NAME = re.compile(
    r"(?<![a-z])(?:(?P<train>train(ing)?)|(?P<dev>dev|val(id(ation)?)?)|(?P<test>test(ing)?|eval))"
    r"(?![a-z])"
)
_ROWS = {".csv": read_rows, ".tsv": read_rows, ".jsonl": read_json_rows, ".json": read_json_rows}


@dataclass(frozen=True)
class DataSplit:
    training: Sequence[Clip]
    held_out: Sequence[Clip]
    by: Literal["speakers", "clips"]
    identity: str
    """Of the audio and the texts, whatever the files are called."""
    test: Sequence[Clip] = ()
    """A data set's own test split, where other clips are held out: only the proof reads it."""

    @property
    def listed_identity(self) -> str:
        """As format 1 of harden.json has it."""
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
        for number, clip in enumerate(self.test or self.held_out):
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
    clips, dev, test = _own_splits(_usable(data, tell), Path(data))
    if dev or test:
        tell(
            f"Keeping the data set's own splits: {len(dev) + len(test):,} clips are not trained on"
        )
    kept_apart = _usable(held_out, tell) if held_out else dev or test or _drawn(clips, seed)
    unseen = [*kept_apart, *dev, *test]
    contents = _contents([*clips, *unseen])
    rest = _apart_from(unseen, clips, contents)
    speakers = {clip.speaker for clip in kept_apart if clip.speaker}
    strangers = [clip for clip in rest if clip.speaker not in speakers]
    if not (rest and kept_apart):
        raise InputError(
            "hardening needs two usable clips or more that differ: to train on, and to hold out"
        )
    training = strangers or rest
    by_speakers = strangers and all(clip.speaker for clip in (*strangers, *kept_apart))
    sides = [[[contents[clip], clip.text] for clip in side] for side in (training, kept_apart)]
    by: Literal["speakers", "clips"] = "speakers" if by_speakers else "clips"
    return DataSplit(training, kept_apart, by, identity(sides=sides), () if held_out else test)


def _usable(data: str | os.PathLike[str], tell: Callable[[str], None]) -> list[Clip]:
    return usable_clips(read_clips(data), data, tell)


def _own_splits(clips: list[Clip], data: Path) -> tuple[list[Clip], list[Clip], list[Clip]]:
    """Training, development and test clips, by a column or the names of folders or shards."""
    listed, root, found = _listed_splits(data), data if data.is_dir() else data.parent, []
    for clip in clips:
        place = clip.path.parent if clip.row is None else clip.path
        parts = place.relative_to(root).parts if place.is_relative_to(root) else place.parts[::-1]
        names = (_SPLIT_NAME.search(name.lower()) for name in (listed.get(clip.path, ""), *parts))
        found.append(next((name.lastgroup for name in names if name), None))
    dev, test = (
        [c for c, at in zip(clips, found, strict=True) if at == k] for k in ("dev", "test")
    )
    others = [clip for clip, at in zip(clips, found, strict=True) if at not in ("dev", "test")]
    return (others, dev, test) if "train" in found else (clips, [], [])


def _listed_splits(data: Path) -> dict[Path, str]:
    splits: dict[Path, str] = {}
    for listing in data.glob("metadata.*") if data.is_dir() else [data]:
        if read := _ROWS.get(listing.suffix.lower()):
            with suppress(NoListError):
                splits |= {file: row.get("split", "") for file, row in read(listing)}
    return splits


def _contents(clips: Sequence[Clip]) -> dict[Clip, str]:
    """By the samples; in a set too large to decode, by the bytes of the file."""
    file_hash, is_small = cache(file_sha256), len(set(clips)) <= MOST_DECODED
    return {
        clip: (is_small and samples_hash(clip))
        or identity(file=file_hash(clip.path), part=clip.part)
        for clip in dict.fromkeys(clips)
    }


def _apart_from(
    unseen: Sequence[Clip], clips: Sequence[Clip], contents: Mapping[Clip, str]
) -> list[Clip]:
    """Without the copies of `unseen` clips, or a stretch of a file that overlaps one."""
    taken, spans = {contents[clip] for clip in unseen}, defaultdict(list)
    for clip in unseen:
        spans[_recording(clip)].append(_ends_s(clip))

    def overlaps(clip: Clip) -> bool:
        start, end = _ends_s(clip)
        return any(min(end, b) - max(start, a) > 1e-6 for a, b in spans[_recording(clip)])

    return [clip for clip in clips if contents[clip] not in taken and not overlaps(clip)]


def _recording(clip: Clip) -> Hashable:
    return clip.path.resolve(), clip.row, clip.audio_channel


def _ends_s(clip: Clip) -> tuple[float, float]:
    start, length = clip.span_s or (0.0, clip.listed_s or math.inf)
    return start, start + length


def _drawn(clips: Sequence[Clip], seed: int) -> list[Clip]:
    """Whole speakers, or failing that whole files, or single clips."""
    groups = _grouped(clips, lambda clip: clip.speaker or (clip.path, clip.row))
    if len(groups) < 2:
        groups = _grouped(clips, lambda clip: (clip.path.resolve(), clip.part))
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
