"""Data sets in parquet files, as Hugging Face exports them, read a few rows at a time."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mishear.errors import InputError, import_extra
from mishear.inputs.columns import PLACE, choose_columns, column_name, read_cells, time_columns
from mishear.inputs.manifests import flattened
from mishear.inputs.notices import named_errors, shown

_RATE_COLUMNS = ("sampling_rate", "sample_rate", "samplerate", "sr")
_AUDIO_ROWS_AT_ONCE = 8
_BUFFER_BYTES = 1 << 20
_LOCK = threading.Lock()


def read_parquet_rows(path: Path) -> Iterator[tuple[dict[str, str], bool]]:
    """Each row's cells by role, and whether this file holds its audio. No audio is read."""
    with _named_errors(path), _open(path) as file:
        audio, *others = _columns(file)
        kind = file.schema_arrow.field(audio).type
        inner = [field.name for field in kind] if str(kind).startswith("struct") else []
        embedded = bool({"bytes", "array"} & {*inner}) if inner else "string" not in str(kind)
        if "int8" in str(kind):
            raise InputError("its samples have 8 bits: store them as float, int16 or int32")
        wanted = [f"{audio}.{name}" for name in inner if name not in ("bytes", "array")]
        wanted += others if inner or embedded else [audio, *others]
        # Without a column to read, the batches still count the rows.
        batches = file.iter_batches(columns=wanted, use_threads=False)
        for number, values in enumerate(row for batch in batches for row in batch.to_pylist()):
            row = read_cells(flattened({audio: None, **values}))
            if not (embedded or row["audio"]):
                raise InputError(f"the audio cell of row {number} is empty")
            yield row | {PLACE: f"{shown(path)}, row {number}"}, embedded


def audio_cell(path: Path, row: int) -> dict[str, Any]:
    """A mapping with a file's `bytes` or `path`, or with `array` and `sampling_rate`."""
    with _named_errors(path), _LOCK:
        status = path.stat()
        cell, *rates = _cursor(path.absolute(), status.st_mtime_ns, status.st_size).cells(row)
    held = (
        cell if isinstance(cell, dict) else {"array" if isinstance(cell, list) else "bytes": cell}
    )
    rates += [held.get(name) for name in _RATE_COLUMNS]
    return held | {"sampling_rate": next(filter(None, rates[::-1]), None)}


class _Cursor:
    """Keeps its place, since a group of rows can only be read from its start."""

    def __init__(self, path: Path, *version: int) -> None:
        self._path = path
        self._rows = self._group = range(0)
        self._batch: Any = None
        self._batches: Iterator[Any] = iter(())

    def cells(self, row: int) -> list[Any]:
        """The row's audio, and any rates that stand beside it."""
        if row not in self._group or row < self._rows.start:
            self._start_group(row)
        group, self._group = self._group, range(0)  # After an error, start anew.
        while row not in self._rows:
            self._batch = next(self._batches)
            self._rows = range(self._rows.stop, self._rows.stop + len(self._batch))
        self._group = group
        return [column[row - self._rows.start].as_py() for column in self._batch.columns]

    def _start_group(self, row: int) -> None:
        file, first = _open(self._path), 0
        rates = [name for name in file.schema_arrow.names if column_name(name) in _RATE_COLUMNS]
        for group in range(file.num_row_groups):
            rows = range(first, first + file.metadata.row_group(group).num_rows)
            if row in rows:
                self._group, self._rows = rows, range(first, first)
                self._batches = file.iter_batches(
                    _AUDIO_ROWS_AT_ONCE, [group], [_columns(file)[0], *rates], use_threads=False
                )
                return
            first = rows.stop
        raise InputError(f"there is no row {row}")


_cursor = functools.lru_cache(maxsize=1)(_Cursor)


def _open(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "parquet", "a parquet file")
    file = import_extra("pyarrow", "parquet", "a parquet file").OSFile(os.fsencode(path))
    return parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _columns(file: Any) -> list[str]:
    """Those that mishear reads, with the audio first."""
    names = file.schema_arrow.names
    plain = tuple(map(column_name, names))
    times = [plain.index(name) for _, name, _ in time_columns(plain)]
    return [names[place] for place in (*choose_columns(plain).values(), *times)]


def _named_errors(path: Path) -> AbstractContextManager[None]:
    arrow = import_extra("pyarrow", "parquet", f"reading {shown(path)}")
    return named_errors(f"cannot read {shown(path)}", arrow.ArrowException, OSError)
