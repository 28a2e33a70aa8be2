"""Telling the user what was done to their input, wherever it was read."""

import functools
import logging
import os


def shown(path: str | os.PathLike[str]) -> str:
    """A file's name as text that can be stored: bytes that are not UTF-8 become \\xe9."""
    return os.fsencode(path).decode(errors="backslashreplace")


@functools.lru_cache(maxsize=4096)
def say_once(message: str) -> None:
    """To standard error, unless the program has set up logging. A file is often read again."""
    printable = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
    logging.getLogger("mishear").warning(printable)
