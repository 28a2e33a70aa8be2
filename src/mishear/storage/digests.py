"""A hash of a user's part: of its pickle, which is never loaded, and of their source files.

pickle reads the values, whatever their class. What it would store by name or by address is given
a stand-in. What it cannot read makes the hash a random one, so that the work is done again.
"""

import copyreg
import dis
import functools
import hashlib
import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import torch

from mishear.storage.sources import is_users, source_hashes

_PROTOCOL = 4
_ATOMS = (type(None), bool, int, float, str, bytes, tuple)
_INERT = (io.TextIOWrapper, type(threading.Lock()), type(threading.RLock()))
_WRAPPED_AT: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    functools.cached_property: "func",
    type(functools.cache(len)): "__wrapped__",
}


def content_digest(thing: object) -> str:
    if isinstance(thing, torch.Tensor):
        raw = thing.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return _joined([f"{thing.dtype}{tuple(thing.shape)}".encode(), raw])
    if isinstance(thing, list) and all(isinstance(each, str) for each in thing):
        return _joined(repr(each).encode() for each in (len(thing), *thing))
    return Hasher(thing).digest(thing)


def _joined(pieces: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
        digest.update(b"\0")
    return digest.hexdigest()


def package_of(thing: object) -> str:
    named = thing.func if isinstance(thing, functools.partial) else thing
    return str(getattr(named, "__module__", "")).partition(".")[0]


def weighs_itself(thing: object) -> bool:
    return getattr(type(thing), "weights_sha256", None) is not None


class Hasher(pickle.Pickler):
    """Pickles into a hash, once. The package of `part` counts as the user's even if installed."""

    def __init__(self, part: object) -> None:
        self._hash, self.package = hashlib.sha256(), package_of(part)
        super().__init__(SimpleNamespace(write=self._hash.update), _PROTOCOL)
        self.fast = True  # pickle's own memo would tell equal strings apart by their addresses.
        self._seen: dict[int, tuple[int, object]] = {}  # Holding an object keeps its id unique.
        self._modules: set[str] = set()

    def digest(self, thing: object) -> str:
        self.read(thing)
        return content_digest([self._hash.hexdigest(), *source_hashes(self._modules, self.package)])

    def read(self, thing: object) -> None:
        try:
            self.dump(thing)
        except (pickle.PicklingError, RecursionError, ValueError):
            self._hash.update(uuid.uuid4().bytes)

    def persistent_id(self, thing: Any) -> Any:
        if type(thing) in _ATOMS:
            return None
        if id(thing) in self._seen:
            return self._seen[id(thing)][0]
        self._seen[id(thing)] = (len(self._seen), thing)
        return self.stand_in(thing)

    def reducer_override(self, thing: Any) -> Any:
        try:
            reducer = copyreg.dispatch_table.get(type(thing))
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(_PROTOCOL)
        except Exception:
            reduced = uuid.uuid4().hex
        return (str, (reduced,)) if isinstance(reduced, str) else reduced

    def stand_in(self, thing: Any) -> tuple[Any, ...] | None:
        """What is pickled in its place, or None for the thing itself."""
        if isinstance(thing, FunctionType | type | ModuleType | CodeType):
            return self._code(thing)
        if weighs_itself(thing):
            return (thing.weights_sha256,)
        if isinstance(thing, torch.Tensor):
            return (content_digest(thing),)
        if isinstance(thing, torch.nn.Module):  # Less its mode and hooks, which come and go.
            state = {k: v for k, v in vars(thing).items() if k != "training" and "hook" not in k}
            return type(thing), state
        if type(thing) in (set, frozenset):  # Their order differs between processes.
            return tuple(sorted(thing, key=repr))
        if type(thing) in _WRAPPED_AT:
            return (getattr(thing, _WRAPPED_AT[type(thing)]),)
        if isinstance(thing, MappingProxyType | weakref.ref):
            return (thing() if callable(thing) else dict(thing),)
        return () if isinstance(thing, _INERT) else None

    def _code(self, thing: Any) -> tuple[Any, ...]:
        """The user's code counts as it is in memory too: a notebook's has no file."""
        if isinstance(thing, CodeType):
            steps = dis.get_instructions(thing)
            self._modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME"}
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, ModuleType):
            self._modules.add(thing.__name__)
            return (thing.__name__,)
        cells = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
        if not is_users(thing.__module__, self.package):
            return thing.__module__, thing.__qualname__, cells
        self._modules.add(str(thing.__module__))
        if isinstance(thing, type):
            own = {k: v for k, v in vars(thing).items() if callable(v) or k[:2] != "__"}
            return thing.__name__, thing.__bases__, own | {"_abc_impl": None}
        named = self._named(thing.__globals__, list(dict.fromkeys(_names(thing.__code__))), set())
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, named

    def _named(self, scope: Mapping[str, Any], names: list[str], visited: set[str]) -> list[Any]:
        """The values of `names` in `scope`, and in the user's modules that are among them."""
        values = [scope[name] for name in names if name in scope]
        for module in [value for value in values if isinstance(value, ModuleType)]:
            if module.__name__ not in visited and is_users(module.__name__, self.package):
                visited.add(module.__name__)
                values += self._named(vars(module), names, visited)
        return values


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
