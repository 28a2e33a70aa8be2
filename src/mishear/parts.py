"""Users' own code: finding it by `module:function`, and naming it."""

import importlib
import operator
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def is_reference(name: object) -> bool:
    """Whether `name` has the form package.module:attribute."""
    return isinstance(name, str) and _REFERENCE.fullmatch(name.strip()) is not None


def import_object(name: str) -> Any:
    """What "package.module:attribute" names, in an installed package or the current folder."""
    module, _, attribute = name.strip().partition(":")
    with users_code(name):
        return operator.attrgetter(attribute)(importlib.import_module(module))


def part_name(part: object) -> str:
    """The module:attribute of a function, or of an object's class. A name stays as it is."""
    if isinstance(part, str):
        return part.strip()
    named: Any = part if hasattr(part, "__qualname__") else type(part)
    return f"{named.__module__}:{named.__qualname__}"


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
