"""Data sets in parquet files, as Hugging Face exports them, read a few rows at a time."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line, import_extra
from mishear.inputs.columns import choose_columns, column_name
from mishear.inputs.manifests import as_cell
from mishear.inputs.notices import shown

_AUDIO_ROWS_AT_ONCE = 8
_BUFFER_BYTES = 1 << 20
_LOCK = threading.Lock()


def read_parquet_rows(path: Path) -> Iterator[tuple[dict[str, str], bool]]:
    """Each row's cells by role, and whether this file holds its audio. No audio is read."""
    with _named_errors(path), _open(path) as file:
        columns = _columns(file)
        kind = file.schema_arrow.field(columns["audio"]).type
        embedded = "string" not in str(kind) or kind.num_fields > 0
        if kind.num_fields and "path" in [field.name for field in kind]:
            columns["audio"] += ".path"
        elif embedded:
            del columns["audio"]
        # Without a column to read, the batches still count the rows.
        for batch in file.iter_batches(columns=list(columns.values()), use_threads=False):
            cells = {
                role: batch.column(name.removesuffix(".path")).to_pylist()
                for role, name in columns.items()
            }
            for index in range(batch.num_rows):
                row = {role: _plain(column[index]) for role, column in cells.items()}
                yield {role: as_cell(cell, role) for role, cell in row.items()}, embedded


def _plain(cell: Any) -> Any:
    return cell["path"] if isinstance(cell, dict) and "path" in cell else cell


def audio_cell(path: Path, row: int) -> Any:
    """A file's bytes, or a mapping with `bytes` and `path`, or with `array` and `sampling_rate`."""
    with _named_errors(path), _LOCK:
        status = path.stat()
        return _cursor(path.absolute(), status.st_mtime_ns, status.st_size).cell(row)


class _Cursor:
    """Keeps its place, since a group of rows can only be read from its start."""

    def __init__(self, path: Path, *version: int) -> None:
        self._path = path
        self._rows = self._group = range(0)
        self._batch: Any = None
        self._batches: Iterator[Any] = iter(())

    def cell(self, row: int) -> Any:
        if row not in self._group or row < self._rows.start:
            self._start_group(row)
        group, self._group = self._group, range(0)  # After an error, start anew.
        while row not in self._rows:
            self._batch = next(self._batches).column(0)
            self._rows = range(self._rows.stop, self._rows.stop + len(self._batch))
        self._group = group
        return self._batch[row - self._rows.start].as_py()

    def _start_group(self, row: int) -> None:
        file, first = _open(self._path), 0
        for group in range(file.num_row_groups):
            rows = range(first, first + file.metadata.row_group(group).num_rows)
            if row in rows:
                self._group, self._rows = rows, range(first, first)
                self._batches = file.iter_batches(
                    _AUDIO_ROWS_AT_ONCE, [group], [_columns(file)["audio"]], use_threads=False
                )
                return
            first = rows.stop
        raise InputError(f"there is no row {row}")


_cursor = functools.lru_cache(maxsize=1)(_Cursor)


def _open(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "parquet", "a parquet file")
    file = import_extra("pyarrow", "parquet", "a parquet file").OSFile(os.fsencode(path))
    return parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _columns(file: Any) -> dict[str, str]:
    names = file.schema_arrow.names
    chosen = choose_columns([column_name(name) for name in names])
    return {role: names[place] for role, place in chosen.items()}


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    arrow = import_extra("pyarrow", "parquet", f"reading {shown(path)}")
    try:
        yield
    except (arrow.ArrowException, OSError, InputError) as error:
        raise InputError(f"cannot read {shown(path)}: {first_line(error)}") from error
