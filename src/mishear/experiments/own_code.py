"""The user's modules that a plan names: those beside it or in the current folder."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mishear.storage.sources import imported_by


@dataclass(frozen=True)
class OwnModule:
    """A top-level module or package, and the folder in which it lies."""

    name: str
    folder: Path
    files: tuple[Path, ...]


@contextmanager
def own_modules(references: Iterable[str], base: Path) -> Iterator[list[OwnModule]]:
    """Let the block import from `base`. What it imports of the user's is forgotten afterwards,
    so that the next run in this process meets the files as they are then.
    """
    folders, known = [base.absolute(), Path.cwd()], set(sys.modules)
    added = [name for name in dict.fromkeys(map(str, folders)) if name not in sys.path]
    sys.path.extend(added)
    importlib.invalidate_caches()
    modules: list[OwnModule] = []
    try:
        modules = _find([reference.partition(":")[0] for reference in references], folders)
        yield modules
    finally:
        forget({module.name for module in modules} - known)
        sys.path[:] = [name for name in sys.path if name not in added]


def forget(names: set[str]) -> None:
    """Have the next import of these top-level modules read their files again."""
    for loaded in [name for name in list(sys.modules) if name.partition(".")[0] in names]:
        del sys.modules[loaded]
    importlib.invalidate_caches()


def _find(wanted: list[str], folders: Sequence[Path]) -> list[OwnModule]:
    """Those of the wanted modules, and of what they import, that lie in the folders."""
    found: dict[str, OwnModule | None] = {"mishear": None, "__main__": None}
    while wanted:
        name = wanted.pop().strip().partition(".")[0]
        if name not in found:
            found[name] = module = _locate(name, folders)
            for file in module.files if module else ():
                wanted += imported_by(file.read_bytes())
    return list(filter(None, found.values()))


def _locate(name: str, folders: Sequence[Path]) -> OwnModule | None:
    with suppress(ValueError):  # A module that was made in memory has no spec.
        if spec := importlib.util.find_spec(name):
            place = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
            if place.parent in folders:
                files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
                return OwnModule(name, place.parent, tuple(files))
    return None
