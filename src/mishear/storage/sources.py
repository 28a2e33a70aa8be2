"""Which modules are the user's own, and the hashes of their source files."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from mishear.storage.files import file_sha256

_NEVER_OWN = {"mishear", "torch", "transformers", "numpy", *sys.stdlib_module_names}
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))


def is_users(module: str | None, own_package: str) -> bool:
    """Whether it is no library's: it is not installed, or is of the package that the user named."""
    package = str(module).partition(".")[0]
    return package not in _NEVER_OWN and (package == own_package or not _installed(_place(package)))


def source_hashes(modules: Iterable[str], own_package: str) -> list[str]:
    """Of every file of the user's packages among `modules`, and of those that they import."""
    wanted, seen, hashes = list(modules), {"__main__", "__mp_main__"}, []
    while wanted:
        package = wanted.pop().partition(".")[0]
        if package not in seen and is_users(package, own_package) and (place := _place(package)):
            for file in filter(Path.is_file, place.rglob("*.py") if place.is_dir() else [place]):
                hashes.append(file_sha256(file))
                wanted += () if _installed(place) else imported_by(file.read_bytes())
        seen.add(package)
    return sorted(hashes)


@lru_cache(maxsize=4096)
def imported_by(source: bytes) -> tuple[str, ...]:
    """The modules that a file imports by their full names, inside its functions too."""
    names = []
    with suppress(SyntaxError, ValueError):  # Importing the file will say what is wrong.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return tuple(names)


def _place(package: str) -> Path | None:
    """Its file or folder, whether or not it has been imported yet."""
    spec = getattr(sys.modules.get(package), "__spec__", None)
    spec = spec or PathFinder.find_spec(package, [*sys.path, str(Path.cwd())])
    place = spec and next(iter(spec.submodule_search_locations or [spec.origin]))
    return Path(place) if place else None


@lru_cache(maxsize=4096)
def _installed(place: Path | None) -> bool:
    return place is not None and any(map(place.is_relative_to, _INSTALLED))
