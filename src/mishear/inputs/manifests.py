"""Lists of audio files: spreadsheets, Common Voice's, JSON Lines and NeMo's."""

import functools
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mishear.errors import InputError
from mishear.inputs.columns import choose_columns, column_name
from mishear.inputs.notices import shown
from mishear.inputs.spreadsheets import read_lines, read_table

_NEMO_KEYS = ("audio_filename", "audio_filepath")
_ROWS_SOUGHT = 100

Row = tuple[Path, dict[str, str]]
"""The audio file, and the cells by lower-case name. A role's cell also stands under the role."""


def read_rows(path: Path) -> Iterator[Row]:
    header, table = read_table(path)
    try:
        columns = choose_columns(header)
    except InputError as error:
        raise InputError(f"{shown(path)}: {error}") from error
    rows = []
    for line, cells in table:
        row = dict(zip(header, cells, strict=False))
        row |= {role: cells[place] for role, place in columns.items() if place < len(cells)}
        if not row.get("audio"):
            raise InputError(f"{shown(path)}, line {line}: the audio cell is empty")
        rows.append(row)
    folder = _audio_folder(path.parent, [row["audio"] for row in rows[:_ROWS_SOUGHT]])
    return ((located(row["audio"], folder), row) for row in rows)


def _audio_folder(folder: Path, names: list[str]) -> Path:
    """Common Voice lists bare names, and keeps the files in clips/."""
    beside = any("/" in name or _exists(located(name, folder)) for name in names)
    return folder / "clips" if (folder / "clips").is_dir() and not beside else folder


def located(name: str, folder: Path) -> Path:
    """A path as lists hold them: from the list's folder or from ~, with either kind of slash."""
    if "\\" in name and not _exists(folder / name):
        name = name.replace("\\", "/")
    return folder / (os.path.expanduser(name) if name.startswith("~/") else name)  # noqa: PTH111


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises on a name that is too long)


def read_json_rows(path: Path) -> Iterator[Row]:
    """One object to a line, or one array of them. Only NeMo's rows keep `offset` and `duration`."""
    lines = [(number, line) for number, line in enumerate(read_lines(path), 1) if line.strip()]
    place = "it"
    try:
        if lines and lines[0][1].lstrip().startswith("["):
            for number, value in enumerate(json.loads("".join(line for _, line in lines)), 1):
                place = f"row {number}"
                yield _json_row(value, path.parent)
            return
        for number, line in lines:
            place = f"line {number}"
            yield _json_row(json.loads(line), path.parent)
    except InputError as error:
        raise InputError(f"{shown(path)}, {place}: {error}") from error
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(
            f"{shown(path)}: {place} is not JSON ({cause}); write one object to a line"
        ) from error


def _json_row(value: Any, folder: Path) -> Row:
    if not isinstance(value, dict):
        raise InputError("a row must be a JSON object")
    value = {column_name(key): cell for key, cell in value.items()}
    nemo = next((key for key in _NEMO_KEYS if key in value), None)
    if nemo:
        value["audio"] = value[nemo]
    if isinstance(value.get("audio"), dict):  # As Hugging Face exports it.
        value["audio"] = value["audio"].get("path")
    cells = list(value.values())
    row = {role: as_cell(cells[place], role) for role, place in _columns(tuple(value)).items()}
    if not row["audio"]:
        raise InputError("the audio cell is empty")
    return _nemo_row(row, value, folder) if nemo else (located(row["audio"], folder), row)


_columns = functools.lru_cache(maxsize=64)(choose_columns)


def as_cell(value: Any, role: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise InputError(f"the {role} must be text, not {type(value).__name__}")
    # A lone surrogate is valid in JSON, and stands for a byte in a file's name.
    text = "" if value is None else str(value).strip()
    return text if role in ("audio", "example") else text.encode(errors="replace").decode()


def _nemo_row(row: dict[str, str], value: Mapping[str, Any], folder: Path) -> Row:
    for key in ("offset", "duration"):
        if value.get(key) is not None:
            row[key] = str(_seconds(value[key], key))
    if "text" not in value and value.get("text_filepath"):
        text_file = _nemo_path(as_cell(value["text_filepath"], "text_filepath"), folder)
        row["text"] = " ".join("".join(read_lines(text_file)).split())
    return _nemo_path(row["audio"], folder), row


def _nemo_path(name: str, folder: Path) -> Path:
    """NeMo also takes a path from the working folder."""
    beside = located(name, folder)
    if not _exists(beside) and _exists(here := located(name, Path.cwd())):
        return here
    return beside


def _seconds(value: Any, key: str) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise InputError(f"{key} must be a number of seconds from 0 up, not {value!r:.40}")
    return seconds
