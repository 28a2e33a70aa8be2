"""Writing files so that a kill leaves either the old content or the new."""

import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mishear.errors import InputError


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(_utf8(content) if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the system's errors: that of a full disk names no file by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def strict_json(value: Any, *, indent: int | None = 2) -> str:
    """JSON in which whatever is not finite is null."""
    text = json.dumps(_finite(value), indent=indent, ensure_ascii=False, allow_nan=False)
    return _utf8(text).decode()


def _utf8(text: str) -> bytes:
    """A file name's stray byte becomes an escape such as \\udce9, which JSON reads back."""
    return text.encode(errors="backslashreplace")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} does not hold a JSON object")
    return value


def check_format(stored: object, newest: int, what: object) -> None:
    """Refuse a stored format that this release cannot know."""
    if not isinstance(stored, int) or stored < 1:
        raise InputError(f"{what} has no format version: mishear did not write it")
    if stored > newest:
        raise InputError(f"{what} has format {stored}, newer than {newest}: upgrade mishear")


def check_wav_name(path: Path) -> None:
    if path.suffix.lower() != ".wav":
        raise InputError(f"audio is saved as WAV: the name {path} must end in .wav")


def check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command: choose another name")


def check_writable(path: Path, *, force: bool) -> None:
    """Settle, before any long work, that a file can be written at `path`."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    if path.exists() and not force:
        raise InputError(f"{path} exists: choose another name, or replace it with --force")
