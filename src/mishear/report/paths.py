"""Keeping the folders of the user's machine out of what may be published."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PureWindowsPath

_ROOT = r"(?:[A-Za-z]:[\\/]+|\\\\+|(?:~|\.\.)?/)"
_WORD = r'[^\\/:"\s]+'
_FOLDER = rf"{_WORD}(?: (?!{_ROOT}){_WORD})*[\\/]+"
_FOLDERS = re.compile(rf"""(?<![^\s"'“(\[=:,]){_ROOT}(?:{_FOLDER}){{1,64}}(?=\.?\w)""")
_SEPARATOR = re.compile(r"[\\/]+")


def without_paths(text: str) -> str:
    """`text` with each path from the root, the home or the parent folder cut to its last name."""
    return _FOLDERS.sub(_after_folders, text)


def last_name(model: str) -> str:
    """A model's folder without those above it, and so for an ensemble. A hub's name stays whole."""
    members = model.split(" + ")
    return " + ".join(PureWindowsPath(m).name if re.match(_ROOT, m) else m for m in members)


def short_names(names: Iterable[str]) -> dict[str, str]:
    """For each of `names` that is such a path, as few of its last parts as tell it apart."""
    parts = {name: _SEPARATOR.split(name) for name in names}
    waiting = {name for name in parts if _FOLDERS.match(name)}
    short: dict[str, str] = {}
    for kept in range(1, max(map(len, parts.values()), default=0) + 1):
        ends = {name: "/".join(own[-kept:]) for name, own in parts.items()}
        uses = Counter(ends.values())
        short |= {name: ends[name] for name in waiting}
        waiting = {name for name in waiting if uses[ends[name]] > 1}
    return short


def _after_folders(match: re.Match[str]) -> str:
    """In "/a/b against c/d", only the disk can say whether "b against c" is a folder."""
    found = match[0]
    prefixes = (found[: separator.end()] for separator in _SEPARATOR.finditer(found))
    folders = [each for each in prefixes if " " not in each or os.path.isdir(each)]  # noqa: PTH112
    return found.removeprefix(folders[-1])
