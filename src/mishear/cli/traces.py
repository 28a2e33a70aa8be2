"""The trace of a search: a line of JSON for each step."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mishear.storage.files import strict_json, writing

if TYPE_CHECKING:
    from mishear.attacks.problem import Progress

TRACE_FORMAT = 1
_MARK_CHARACTERS = 16
_LONGEST_LINE_BYTES = 1 << 20


@contextmanager
def tracing(
    path: Path | None, identity: str | None, *, append: bool
) -> Iterator[Callable[["Progress"], None]]:
    """Yield a progress callback that writes to `path`, if there is one."""
    if path is None:
        yield lambda _: None
        return
    marks = {"format": TRACE_FORMAT, "attack": _mark(identity)}
    # Unbuffered: a buffer that the disk refused would fail again, unnamed, on closing.
    with path.open("ab" if append else "wb", buffering=0) as file:

        def write(step: "Progress") -> None:
            with writing(path):
                file.write(f"{strict_json(marks | asdict(step), indent=None)}\n".encode())

        yield write


def is_trace_of(path: Path, identity: str | None) -> bool:
    """Whether the file begins as this attack's trace, or as one that names no attack."""
    try:
        with path.open("rb") as file:
            first = json.loads(file.readline(_LONGEST_LINE_BYTES))
    except FileNotFoundError:
        return False
    except ValueError:
        return path.stat().st_size == 0
    is_trace = isinstance(first, dict) and first.keys() >= {"format", "step", "share_done"}
    return is_trace and first.get("attack", _mark(identity)) == _mark(identity)


def _mark(identity: str | None) -> str | None:
    return identity and identity[:_MARK_CHARACTERS]
