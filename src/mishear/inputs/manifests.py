"""Lists of audio files as spreadsheets save them, and Common Voice's."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from mishear.errors import InputError

MAX_MANIFEST_MB = 1000
_HEADER_LINES = 50
_COLUMNS = ("audio", "text", "target", "room")
_COMMON_VOICE = {"path": "audio", "sentence": "text"}


def read_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_MANIFEST_MB * 1e6:
        raise InputError(f"{path} is too large for a list of files: over {MAX_MANIFEST_MB} MB")
    try:
        return io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)") from error


def read_rows(path: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    """Each row's audio file, and its cells by lower-case column name."""
    lines = read_lines(path)
    start, delimiter, header = _header(lines, path)
    common_voice = "audio" not in header
    names = [_COMMON_VOICE.get(name, name) for name in header] if common_voice else header
    folder = path.parent / "clips" if common_voice else path.parent
    for name in _COLUMNS:
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}")
    rows = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines[start + 1 :]),
        delimiter=delimiter,
        # Common Voice's sentences hold bare quotation marks.
        quoting=csv.QUOTE_NONE if common_voice else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and [cell.lower() for cell in cells] != header:
                named = _named(names, cells)
                yield folder / named["audio"].replace("\\", "/"), named
    except (csv.Error, InputError) as error:
        raise InputError(f"{path}, line {start + 1 + rows.line_num}: {error}") from error


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The line, separator and column names of the header, which a title may stand above."""
    found = []
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if "audio" in names or _COMMON_VOICE.keys() <= set(names):
                found.append((number, delimiter, names))
    if not found:
        raise InputError(f"{path} has no header with a column named audio")
    # A title may be the word "Audio" too: the header is the line that names the most columns.
    return max(found, key=lambda header: (len(set(header[2]) & set(_COLUMNS)), len(header[2])))


def _named(names: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(names) :]):
        raise InputError("more cells than the header has; quote text that holds the separator")
    named = dict(zip(names, cells, strict=False))
    if not named.get("audio"):
        raise InputError("the audio cell is empty")
    return named
