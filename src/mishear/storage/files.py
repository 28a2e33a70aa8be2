"""Writing files so that a kill leaves either the old content or the new."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mishear.errors import InputError


def write_atomically(path: Path, content: bytes | str | Iterable[bytes]) -> None:
    content = _utf8(content) if isinstance(content, str) else content
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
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


@contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    """Hold `lock`, or refuse at once. The system frees it however this process ends."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout as error:
            raise InputError(refusal) from error
        yield


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a second command that writes `path`, or a file of its stem. No lock is left behind."""
    stem = hashlib.sha256(os.fsencode(path.stem)).hexdigest()[:16]
    lock = path.with_name(f".{stem}.lock")
    with locked(lock, f"another command is writing {path}: wait for it, or choose another name"):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file, and there filelock does it.
                lock.unlink()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def strict_json(value: Any, *, indent: int | None = 2, ensure_ascii: bool = False) -> str:
    """JSON in which whatever is not finite is null."""
    text = json.dumps(_finite(value), indent=indent, ensure_ascii=ensure_ascii, allow_nan=False)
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


def check_not_an_input(path: Path, inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """`inputs` are what the user gave: files, folders, lists of files, and names that are none."""
    if not path.exists():
        return
    from mishear.storage.identity import members  # It imports torch.

    given = [Path(name) for name in inputs if name]
    files = (file for each in given if each.exists() for file in members(each).values())
    if any(file.exists() and path.samefile(file) for file in files):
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
