"""Copying a study, and withdrawing a listener from it. Both work while it is served."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mishear.errors import InputError
from mishear.study.folder import INDEX, new_study_folder, read_study
from mishear.study.store import DATABASE, Store

_MADE_FROM_ANSWERS = ("results.csv", "report.html", "tables/study-*.md", "tables/study-*.tex")


def back_up_study(folder: str | os.PathLike[str], copy: str | os.PathLike[str]) -> int:
    """Copy a study to a new folder, with its answers as they stand. Returns how many sessions."""
    folder = Path(folder)
    study = read_study(folder)
    if Path(copy).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{copy} lies in the study's own folder: choose one outside it")
    sounds = (version.file for clip in study.clips for version in clip.versions.values())
    with new_study_folder(Path(copy)) as draft:
        for name in (INDEX, *sounds):
            shutil.copy(folder / name, draft / name)
        with _store(folder, "cannot copy") as store:
            store.copy_to(draft)
        with closing(Store(draft)) as copied:
            sessions = len(copied.everything())
        for name in (DATABASE, "audio", "."):
            shutil.copymode(folder / name, draft / name)
    return sessions


def withdraw_listener(folder: str | os.PathLike[str], code: str) -> None:
    """Erase a listener's session and answers, and the report that was made from them.

    A copy of the study that was put into its folder is treated alike.
    """
    folder = Path(folder)
    read_study(folder)
    erased = [_erase(database.parent, code) for database in list(folder.rglob(DATABASE))]
    if not any(erased):
        raise InputError(f"{folder} holds nothing of a listener with the code {code!r}")


def _erase(folder: Path, code: str) -> bool:
    with _store(folder, "run this again, since it could not finish erasing from") as store:
        if known := code.isascii() and store.delete(code.strip().lower()):
            for pattern in _MADE_FROM_ANSWERS:
                for path in folder.glob(pattern):
                    path.unlink()
        store.purge()  # For an unknown code too: that completes a withdrawal that was cut short.
    return known


@contextmanager
def _store(folder: Path, failure: str) -> Iterator[Store]:
    try:
        with closing(Store(folder)) as store:
            yield store
    except sqlite3.Error as error:
        raise InputError(f"{failure} {folder / DATABASE}: {error}") from error
