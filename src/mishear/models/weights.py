"""A hash of a model that follows its weights, and that using the model does not change.

A model's code and settings count as they were when it was first seen. After that, only the places
where it then kept weights are read again. So the caches, counters and search copies that it
gathers do not count, while training it, or giving it another network, does.
"""

import contextlib
import hashlib
import inspect
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from mishear.storage.digests import Hasher, content_digest, package_of, weighs_itself
from mishear.storage.files import file_sha256
from mishear.storage.sources import is_users

_STAMP_SAMPLES = 64
_OF_THE_FILE = ("architectures", "dtype", "transformers_version")
_first_sights = WeakIdKeyDictionary()
_tensor_digests = WeakIdKeyDictionary()


@dataclass(frozen=True)
class FirstSight:
    settings: bytes
    """A hash of all but the weights."""
    places: list[str]
    """The part's attributes that held weights."""
    unregistered: list[Any]
    """Weights inside its networks that torch does not list."""


def weights_digest(owner: object, *parts: object) -> str:
    """The `weights_sha256` of the model `owner`: of its networks, tokenizer and other `parts`."""
    digest = hashlib.sha256()
    for part, sight in zip(parts, first_sights(owner, *parts), strict=True):
        digest.update(sight.settings)
        for weights in (*_weights_at(part, sight.places), *sight.unregistered):
            digest.update(_weigh(weights).encode())
    return digest.hexdigest()


def first_sights(owner: object, *parts: object) -> list[FirstSight]:
    """Note how the parts are now, unless that has been done. No weights are read."""
    with contextlib.suppress(KeyError, TypeError):  # A class with slots has no weak references.
        return _first_sights[owner]
    sights = [_first_sight(part) for part in parts]
    with contextlib.suppress(TypeError):
        _first_sights[owner] = sights
    return sights


def holds_weights(thing: object) -> bool:
    return bool(_weights_at(thing, list(_places(thing))))


def _first_sight(part: Any) -> FirstSight:
    if _is_stock(part):
        outline = b"\0".join(repr(each).encode() for each in (1, *_outline(part, set())))
        return FirstSight(hashlib.sha256(outline).digest(), [""] * isinstance(part, Module), [])
    places = [name for name in _places(part) if _weights_at(part, [name])]
    survey, listed = _Survey(part, into_networks=True), set(map(id, _weights_at(part, places)))
    settings = survey.digest(part).encode()
    return FirstSight(settings, places, [each for each in survey.weights if id(each) not in listed])


def _places(part: Any) -> dict[str, Any]:
    whole = isinstance(part, Module | partial) or inspect.isroutine(part) or weighs_itself(part)
    return {"": part} if whole or not hasattr(part, "__dict__") else {"": type(part), **vars(part)}


def _weights_at(part: Any, places: list[str]) -> list[Any]:
    survey = _Survey(part, into_networks=False)
    survey.read([_places(part).get(name) for name in places])
    return survey.weights


class _Survey(Hasher):
    """Notes the networks, loose arrays and models that it meets, instead of reading them."""

    def __init__(self, part: object, *, into_networks: bool) -> None:
        super().__init__(part)
        self.weights: list[Any] = []
        self._into_networks = into_networks
        self._registered: set[int] = set()

    def stand_in(self, thing: Any) -> tuple[Any, ...] | None:
        if isinstance(thing, Tensor | np.ndarray | Module) or weighs_itself(thing):
            if id(thing) not in self._registered:
                self.weights.append(thing)
            return self._network(thing) if isinstance(thing, Module) else ()
        if package_of(type(thing)) == "onnxruntime":
            path = getattr(
                thing, "_model_path", None
            )  # It keeps its weights out of Python's sight.
            return (file_sha256(Path(path)) if path else getattr(thing, "_model_bytes", None),)
        return tuple(_settings(thing)) if _is_stock(thing) else super().stand_in(thing)

    def _network(self, network: Module) -> tuple[Any, ...] | None:
        if not self._into_networks:
            return ()
        self._registered.update(map(id, (*network.children(), *dict(_tensors(network)).values())))
        if is_users(type(network).__module__, self.package):
            return super().stand_in(network)
        plain = {k: v for k, v in vars(network).items() if isinstance(v, int | float | str)}
        printed = [network.extra_repr(), plain | {"training": 0, "name_or_path": 0}]
        return type(network), printed, *_settings(network), *network.named_children()


def _is_stock(thing: Any) -> bool:
    """Whether it is a network, a tokenizer or a feature extractor of transformers alone."""
    if package_of(type(thing)) != "transformers":
        return False
    if isinstance(thing, Module):
        return {package_of(each) for each in thing.modules()} <= {"transformers", "torch"}
    return hasattr(thing, "get_vocab") or hasattr(thing, "sampling_rate")


def _outline(thing: Any, seen: set[Any]) -> Iterator[Any]:
    """Of a stock part. Checkpoints and trainings store the hash of this, so its form is fixed."""
    if type(thing) not in seen:
        yield f"{type(thing).__module__}:{type(thing).__qualname__}"
    seen |= {type(thing), id(thing)}
    if not isinstance(thing, Module):
        yield from (None, None, None, None, 1, *_settings(thing), 0)
        return
    members = [*_tensors(thing), *thing.named_children()]
    yield from (1 + len(members), thing.extra_repr())
    for name, member in members:
        yield from (2, name)
        if isinstance(member, Module) and id(member) not in seen:
            yield from _outline(member, seen)
    if settings := _settings(thing):
        yield from (2, *settings)


def _tensors(module: Module) -> list[tuple[str, Tensor]]:
    return [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]


def _settings(thing: Any) -> list[str | None]:
    if package_of(thing) != "transformers":
        return []
    if isinstance(thing, Module):
        configs = (vars(thing).get("config"), vars(thing).get("generation_config"))
        return [config and _public_json(config.to_diff_dict()) for config in configs]
    plain = {k: v for k, v in vars(thing).items() if isinstance(v, int | float)}
    return [json.dumps(thing.get_vocab() if hasattr(thing, "get_vocab") else plain, sort_keys=True)]


def _public_json(settings: dict[str, Any]) -> str:
    kept = {k: v for k, v in settings.items() if k[0] != "_" and k not in _OF_THE_FILE}
    return json.dumps(kept, sort_keys=True, default=str)


def _weigh(thing: Any) -> str:
    if weighs_itself(thing):
        return thing.weights_sha256
    if isinstance(thing, Module):
        tensors = (*thing.named_parameters(), *thing.named_buffers())
        return "".join(name + _tensor_digest(tensor) for name, tensor in tensors)
    return _tensor_digest(thing) if isinstance(thing, Tensor) else content_digest(thing)


def _tensor_digest(tensor: Tensor) -> str:
    stamp = _stamp(tensor)
    if _tensor_digests.get(tensor, (None,))[0] != stamp:
        _tensor_digests[tensor] = (stamp, content_digest(tensor))
    return _tensor_digests[tensor][1]


def _stamp(tensor: Tensor) -> tuple[Any, ...]:
    """Changes with the tensor, and is read at the speed of memory.

    torch counts changes in place, but not those made through `.data` or NumPy: a sum shows them.
    """
    raw = tensor.detach().reshape(-1).view(torch.uint8)
    whole_words = len(raw) % 4 == 0 and raw.storage_offset() % 4 == 0
    words = raw.view(torch.int32) if whole_words else raw
    samples = words[:: len(words) // _STAMP_SAMPLES + 1].tolist()
    version = None if tensor.is_inference() else tensor._version
    return version, tensor.dtype, tensor.shape, words.sum(dtype=words.dtype).item(), samples
