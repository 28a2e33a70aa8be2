"""A hash of what an object is made of, so that an edited function or other weights are noticed.

A user's function counts with its compiled code and with all that it reaches: defaults, closures
and the globals that it names. Comments, file names and the rest of its module do not count. An
installed library's code counts by name alone.
"""

import functools
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Enum, PurePath)
_LIBRARIES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
)


def content_digest(thing: object) -> str:
    digest = hashlib.sha256()
    for piece in _Walk(_package(thing)).pieces(thing):
        digest.update(piece)
        digest.update(b"\0")
    return digest.hexdigest()


def _package(thing: object) -> str:
    named = thing.func if isinstance(thing, functools.partial) else thing
    return str(getattr(named, "__module__", "")).partition(".")[0]


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package  # The part's own package is followed even if it is installed.
        self._seen: dict[int, object] = {}  # Holding each object keeps its id unique.

    def pieces(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, (*_PLAIN, np.generic, torch.dtype)):
            yield repr(thing).encode()
        elif isinstance(thing, torch.Tensor | np.ndarray):
            yield from _array(thing)
        elif isinstance(thing, tuple) or id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            for part in self._parts(thing):
                yield from self.pieces(part)

    def _parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, Mapping):
            return list(thing.items())
        if isinstance(thing, list | tuple):
            return [len(thing), *thing]
        if isinstance(thing, set | frozenset):
            return sorted(map(content_digest, thing))
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_consts, thing.co_names]
        if isinstance(thing, MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, FunctionType | type):
            return self._definition(thing)
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        return self._instance(thing)

    def _instance(self, thing: Any) -> list[Any]:
        state = getattr(thing, "__dict__", {})
        if isinstance(thing, torch.nn.Module):  # Less its mode and hooks, which come and go.
            own = {k: v for k, v in state.items() if k != "training" and "hook" not in k}
            return [type(thing), own if self._is_users(type(thing).__module__) else _weights(thing)]
        if self._is_users(type(thing).__module__) or _package(thing) == "mishear":
            slots = [getattr(thing, name, None) for name in getattr(thing, "__slots__", ())]
            return [type(thing), state, *slots]
        wrapped = [getattr(thing, name, None) for name in ("__wrapped__", "__func__", "fget")]
        return [type(thing), getattr(thing, "__name__", None), *wrapped]

    def _definition(self, thing: Any) -> list[Any]:
        cells = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
        if not self._is_users(thing.__module__):
            return [f"{thing.__module__}:{thing.__qualname__}", *cells]
        if isinstance(thing, type):
            members = {k: v for k, v in vars(thing).items() if callable(v) or k[:2] != "__"}
            return [thing.__name__, *thing.__bases__, members]
        names = list(dict.fromkeys(_names(thing.__code__)))
        reached = self._named(thing.__globals__, names, set())
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells, *reached]

    def _named(self, scope: Mapping[str, Any], names: list[str], visited: set[str]) -> list[Any]:
        """The values of `names` in `scope`, and in the user's modules that are among them."""
        values = [scope[name] for name in names if name in scope]
        for module in [value for value in values if isinstance(value, ModuleType)]:
            if module.__name__ not in visited and self._is_users(module.__name__):
                visited.add(module.__name__)
                values += self._named(vars(module), names, visited)
        return values

    def _is_users(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package in ("mishear", "torch", "transformers", "numpy", *sys.stdlib_module_names):
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None)
        installed = file and any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)
        return package == self._package or not installed


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _weights(module: torch.nn.Module) -> list[Any]:
    """A library's module: its settings as it prints them, its own tensors, and its children."""
    tensors = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
    return [module.extra_repr(), *tensors, *module.named_children()]


def _array(array: torch.Tensor | np.ndarray) -> Iterator[Any]:
    yield f"{array.dtype}{tuple(array.shape)}".encode()
    if isinstance(array, torch.Tensor):
        yield array.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    else:
        yield array.tobytes()
