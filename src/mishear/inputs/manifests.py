"""Lists of audio files: spreadsheets, Common Voice's, JSON Lines and NeMo's."""

import json
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mishear.errors import InputError
from mishear.inputs.columns import (
    AUDIO_COLUMNS,
    PLACE,
    as_cell,
    choose_columns,
    column_name,
    read_cells,
    time_columns,
)
from mishear.inputs.notices import named_errors, shown
from mishear.inputs.spreadsheets import read_lines, read_table

_NEMO_KEYS = ("audio_filename", "audio_filepath")
_ROWS_SOUGHT = 100

Row = tuple[Path, dict[str, str]]
"""The audio file, and the cells by lower-case name. A role's cell also stands under the role."""


def read_rows(path: Path) -> Iterator[Row]:
    header, table = read_table(path)
    with named_errors(shown(path)):
        choose_columns(tuple(header))
    rows = []
    for line, cells in table:
        values = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        rows.append(values | listed_cells(values, f"{shown(path)}, line {line}"))
    folder = _audio_folder(path.parent, [row["audio"] for row in rows[:_ROWS_SOUGHT]])
    return ((located(row["audio"], folder), row) for row in rows)


def _audio_folder(folder: Path, names: list[str]) -> Path:
    """Common Voice lists bare names, and keeps the files in clips/."""
    beside = any("/" in name or _exists(located(name, folder)) for name in names)
    return folder / "clips" if (folder / "clips").is_dir() and not beside else folder


def listed_cells(values: dict[str, Any], place: str) -> dict[str, str]:
    with named_errors(place):
        row = read_cells(values)
        if not row["audio"]:
            raise InputError("the audio cell is empty")
    return row | {PLACE: place}


def located(name: str, folder: Path, *others: Path) -> Path:
    """A path as lists hold them: from a folder or from ~, with either kind of slash.

    It is sought in the `others` too, and with its accents composed or not, as macOS stores them.
    """
    if "\\" in name and not _exists(folder / name):
        name = name.replace("\\", "/")
    if name.startswith("~/"):
        name = os.path.expanduser(name)  # noqa: PTH111 (Path's raises without a home)
    if name.isascii() and not others:
        return folder / name
    found = (_as_stored(name, each) for each in (folder, *others))
    return next(filter(_exists, found), folder / name)


def _as_stored(name: str, folder: Path) -> Path:
    if name.isascii():
        return folder / name
    for part in Path(name).parts:
        forms = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        folder /= next((form for form in forms if os.path.lexists(folder / form)), part)
    return folder


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises on a name that is too long)


def read_json_rows(path: Path) -> Iterator[Row]:
    """One object to a line, or one array of them."""
    for place, value in _json_values(path):
        if not isinstance(value, dict):
            raise InputError(f"{place}: a row must be a JSON object")
        values = flattened(value)
        segments = values.get("segments")
        if isinstance(segments, list) and segments and "text" not in listed_cells(values, place):
            values.pop("duration", None)  # That of the whole recording.
        else:
            segments = [{}]
        for segment in segments:
            if not isinstance(segment, dict):
                raise InputError(f"{place}: a segment must be a JSON object")
            yield _json_row(values | flattened(segment), place, path.parent)


def _json_values(path: Path) -> Iterator[tuple[str, Any]]:
    lines = [(number, line) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    place = "it"
    try:
        if lines and lines[0][1].lstrip().startswith("["):
            for number, value in enumerate(json.loads("".join(line for _, line in lines)), 1):
                yield f"{shown(path)}, row {number}", value
            return
        for number, line in lines:
            place = f"line {number}"
            yield f"{shown(path)}, {place}", json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(
            f"{shown(path)}: {place} is not JSON ({cause}); write one object to a line"
        ) from error


def flattened(value: dict[str, Any]) -> dict[str, Any]:
    """By column names. Hugging Face and SpeechBrain put a file and its times in one cell."""
    values = {column_name(key): cell for key, cell in value.items()}
    for name in AUDIO_COLUMNS:
        if isinstance(values.get(name), dict):
            inner = {column_name(key): cell for key, cell in values[name].items()}
            file = next((inner.pop(key) for key in AUDIO_COLUMNS if key in inner), None)
            values |= {key: inner[key] for _, key, _ in time_columns(tuple(inner))} | {name: file}
    return values


def _json_row(values: dict[str, Any], place: str, folder: Path) -> Row:
    nemo = next((key for key in _NEMO_KEYS if key in values), None)
    if not nemo:
        row = listed_cells(values, place)
        return located(row["audio"], folder), row
    # NeMo cuts to a duration even without an offset, and takes paths from the working folder too.
    row = listed_cells({"offset": None, **values, "audio": values[nemo]}, place)
    if "text" not in values and values.get("text_filepath"):
        name = as_cell(values["text_filepath"], "text_filepath")
        row["text"] = " ".join("".join(read_lines(located(name, folder, Path.cwd()))).split())
    return located(row["audio"], folder, Path.cwd()), row
