"""Users' own code: finding it by `module:function`, and naming it."""

import importlib
import operator
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


class PartFailure(InputError):
    """A user's own part raised an error, or gave what the search cannot use."""


def is_own(part: object) -> bool:
    """Whether `part` is a user's own object or its module:function, and not a built-in name."""
    return is_reference(part) or not (part is None or isinstance(part, str))


def is_reference(name: object) -> bool:
    """Whether `name` has the form package.module:attribute."""
    return isinstance(name, str) and _REFERENCE.fullmatch(name.strip()) is not None


def import_object(name: str) -> Any:
    """What "package.module:attribute" names, in an installed package or the current folder."""
    module, _, attribute = name.strip().partition(":")
    with users_code(name):
        return operator.attrgetter(attribute)(importlib.import_module(module))


def own_function(part: Any) -> Any:
    """`part`, or what it names, which must be something to call."""
    function = import_object(part) if isinstance(part, str) else part
    if not callable(function):
        raise InputError(f"{part_name(part)} is no function")
    return function


def part_name(part: object) -> str:
    """The module:attribute of a function, or of an object's class. A name stays as it is."""
    if isinstance(part, str):
        return part.strip()
    named: Any = part if hasattr(part, "__qualname__") else type(part)
    return f"{named.__module__}:{named.__qualname__}"


@contextmanager
def running_part(what: str) -> Iterator[None]:
    """Turn whatever a user's part raises into one line that says where."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise PartFailure(
            f"{what} failed: {type(error).__name__}: {first_line(error)} "
            f"({Path(place.filename).name}, line {place.lineno})"
        ) from error


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """Run what `name` stands for, and turn its faults into one line."""
    # An installed command, unlike `python -m`, does not look in the current folder.
    folder = str(Path.cwd())
    sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"cannot import {name}: there is no module {error.name!r}; "
            "install it, or run from the folder that holds it"
        ) from error
    except Exception as error:
        raise InputError(f"{name} failed: {type(error).__name__}: {first_line(error)}") from error
    finally:
        sys.path.remove(folder)
