"""Which clips a hardened model was trained on. An audit on those would flatter it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mishear.errors import InputError
from mishear.hardening.record import FILE_NAME, Hardened
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips
from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json, strict_json, write_atomically
from mishear.storage.identity import identity

FORMAT = 1
SEEN, HELD_OUT = "trained_on.json", "proof/held_out.jsonl"
MOST_DECODED = 5000
"""A larger set takes too long to decode, so its clips are known by their files' names."""


class _Seen(Settings):
    """Hashes alone, so the file may be published with the model."""

    format: int = FORMAT
    samples: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()


def trained_on(model: object, clips: Sequence[Clip]) -> list[Clip]:
    """Those of `clips` that `mishear harden` trained `model` on; none unless it names a folder."""
    folder = _folder(model)
    if folder and (seen := _read(folder)):
        return [
            clip
            for clip in clips
            if _name_hash(clip) in seen.names
            or (seen.samples and samples_hash(clip) in seen.samples)
        ]
    return _not_held_out(folder, clips) if folder and (folder / FILE_NAME).exists() else []


def write_seen(folder: Path, clips: Sequence[Clip], base: str) -> None:
    """A model that was hardened before has seen its earlier training's clips too."""
    earlier = _read(Path(base).expanduser()) or _Seen()
    samples, names = set(earlier.samples), set(earlier.names)
    if len(clips) <= MOST_DECODED:
        samples.update(filter(None, map(samples_hash, clips)))
    else:
        names.update(filter(None, map(_name_hash, clips)))
    stored = {"format": FORMAT, "samples": sorted(samples), "names": sorted(names)}
    write_atomically(folder / SEEN, strict_json(stored, indent=None))


def _folder(model: object) -> Path | None:
    return Path(model).expanduser() if isinstance(model, str | os.PathLike) else None


def _read(folder: Path) -> _Seen | None:
    if not (path := folder / SEEN).exists():
        return None
    stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    return _Seen.parse(stored, path)


def _not_held_out(folder: Path, clips: Sequence[Clip]) -> list[Clip]:
    """Format 1 of harden.json names the checked clips. A list with them all is its own."""
    record = Hardened.read(folder)
    checked = set(record.checked_clips)
    is_whole = checked and checked <= {clip.name for clip in clips}
    if len(clips) <= record.held_out_clips or not is_whole:
        return []
    listing = folder / HELD_OUT
    held_out = set(map(_name_hash, read_clips(listing))) if listing.exists() else set()
    return [c for c in clips if c.name not in checked and _name_hash(c) not in held_out]


def samples_hash(clip: Clip) -> str | None:
    """Of its samples, whatever file holds them. None if it cannot be read."""
    with suppress(InputError):
        return clip.load().sha256()[:16]
    return None


def _name_hash(clip: Clip) -> str | None:
    with suppress(OSError):
        return identity(name=clip.path.name, size=clip.path.stat().st_size, part=clip.part)[:16]
    return None
