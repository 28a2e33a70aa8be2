"""The one gate for code that a stored file names.

Results and run folders are passed around, and to import `module:function` is to run it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mishear.errors import InputError
from mishear.inputs.parts import part_name

_MODEL_ROLES = ("model", "guard", "witness")
_ROLES = ("defences", "method", "penalty", "goal", "channel", "detector", *_MODEL_ROLES)
_DEFENCE_WITH_NUMBERS = re.compile(r"[^:]*(:\s*[-+.0-9][^:]*)+")


def require_trust(
    stored: Mapping[str, Any], source: object, *, named: Iterable[Any] = (), trust: bool = False
) -> None:
    """Refuse the code in `stored`, unless the user `named` the same or gave `trust`.

    `stored` holds, by role, only what the caller is about to use of the file `source`.
    """
    if trust:
        return
    allowed = {name.strip() for name in _names(list(named))}
    for role in _ROLES:
        for name in _names(stored.get(role), ensemble=role == "model"):
            if name.strip() not in allowed and _is_code(role, name):
                flag = "--defence" if role == "defences" else f"--{role}"
                raise InputError(
                    f"{source} names {name.strip()!r} as its {flag[2:]}, which runs code: "
                    f"if you trust it, name it yourself with {flag}, or add --trust-code"
                )


def _names(value: Any, *, ensemble: bool = False) -> Iterator[str]:
    """The names in a name, an ensemble's name, a description, a function, or a list of those."""
    if isinstance(value, str):
        yield from value.split(" + ") if ensemble else [value]
    elif isinstance(value, Mapping):
        yield from _names(value.get("name"))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _names(item, ensemble=ensemble)
    elif callable(value):
        yield part_name(value)


def _is_code(role: str, name: str) -> bool:
    """Whatever has a colon is, but for the two forms that are known to be harmless."""
    if ":" not in name or (
        role in ("defences", "detector") and _DEFENCE_WITH_NUMBERS.fullmatch(name)
    ):
        return False
    return not (role in _MODEL_ROLES and Path(name).is_dir())
