"""Telling the user what was done to their input, wherever it was read."""

import functools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from mishear.errors import InputError, first_line


def shown(path: str | os.PathLike[str]) -> str:
    """A file's name as text that can be stored: bytes that are not UTF-8 become \\xe9."""
    return os.fsencode(path).decode(errors="backslashreplace")


@functools.lru_cache(maxsize=4096)
def say_once(message: str) -> None:
    """To standard error, unless the program has set up logging. A file is often read again."""
    printable = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
    logging.getLogger("mishear").warning(printable)


@contextmanager
def named_errors(place: str, *foreign: type[Exception]) -> Iterator[None]:
    """Put `place` before the message of an input's fault, or of a library's `foreign` error."""
    faults: tuple[type[Exception], ...] = (InputError, *foreign)
    try:
        yield
    except faults as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{place}: {getattr(error, 'strerror', None) or first_line(error)}") from error
