"""Which files under a folder are the user's own."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.notices import say_once, shown

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff"}
    | {".aifc", ".amr", ".au", ".caf", ".mka", ".sph", ".w64", ".webm", ".wma", ".wv"}
)
_INDEXES = {
    "audit.json": "an audit",
    "run.json": "a run",
    "study.json": "a study",
    "harden.json": "a hardened model",
}
_RECORDING = re.compile(r"(rejected-)?play-\d{3}(-[0-9a-f]{8})?\.wav")
_RECORDINGS_FOLDER = re.compile(r"(.*-)?[0-9a-f]{8}")
_HEAD_BYTES = 1 << 20


def files_in(folder: Path) -> list[Path]:
    """The files under a folder in a stable order, without hidden ones and mishear's own output."""
    real = folder.resolve()
    if real.name == "examples" and (kind := written_by_mishear(real.parent)):
        raise InputError(
            f"{shown(folder)} holds the examples of {kind}, which are not clean recordings: "
            "to use them all the same, name them in a list"
        )
    walked = _walk(folder, written_by_mishear)
    return sorted(path for here, names in walked for path in _own_files(here, names))


def every_file_in(folder: Path) -> list[Path]:
    """As `files_in`, with mishear's own output."""
    return sorted(here / name for here, names in _walk(folder, lambda _: None) for name in names)


def written_by_mishear(folder: Path) -> str | None:
    """What mishear keeps in this folder, such as "a run"."""
    for name, kind in _INDEXES.items():
        if re.search(rb'"format": *\d', _head(folder / name)):
            return kind
    # A run that has just begun, or whose index is damaged.
    begun = all((folder / name).is_dir() for name in ("originals", "examples", "jobs"))
    return "a run" if begun else None


def _walk(root: Path, output_in: Callable[[Path], str | None]) -> Iterator[tuple[Path, set[str]]]:
    """Each folder once, with its files' names. Links come last, so that real names win."""
    starts, seen, above = [root], set(), root.resolve().parents
    for start in starts:
        for top, subfolders, names in os.walk(start, onerror=_unreadable):
            here, real = Path(top), Path(top).resolve()
            ours = output_in(here)
            if real in seen or real in above or (ours and here != root):
                subfolders.clear()
                continue
            seen.add(real)
            # The user's clips may share the folder that was given with a run.
            subfolders[:] = sorted(_visible(subfolders) - _kept_by(ours))
            starts += [here / name for name in subfolders if (here / name).is_symlink()]
            yield here, _visible(names)


def _visible(names: Iterable[str]) -> set[str]:
    return {name for name in names if not name.startswith(".")}


def _kept_by(kind: str | None) -> set[str]:
    if kind == "a study":
        return {"audio"}
    return {"originals", "examples", "air"} if kind else set()


def _unreadable(error: OSError) -> None:
    say_once(f"left out {shown(error.filename)}: {error.strerror}")


def _own_files(folder: Path, names: set[str]) -> Iterator[Path]:
    recordings = _RECORDINGS_FOLDER.fullmatch(folder.name)
    for name in names:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 (no Path for each of a million names)
        if recordings and _RECORDING.fullmatch(name):
            continue
        described = suffix.lower() == ".wav" and f"{stem}.json" in names
        if not (described and _is_result(folder / f"{stem}.json")):
            yield folder / name


def _is_result(path: Path) -> bool:
    """Of an attack. A saved verdict of `check` has no cost, and may be on a clean clip."""
    head = _head(path)
    return b'"output_sha256"' in head and b'"passes"' in head


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""
