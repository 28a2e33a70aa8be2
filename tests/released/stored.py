"""Reading a release's files as they lie on disk."""

import json
from pathlib import Path

import pytest

TOY = ("--model", "toy:model")


def stored(name):
    return json.loads(Path(name).read_text())


def contents(folder, pattern):
    return {path: path.read_bytes() for path in Path(folder).glob(pattern)}


def holds(new, old):
    """Whether `new` has all of `old`, at any depth."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old, abs=1e-3) if isinstance(old, float) else old)
