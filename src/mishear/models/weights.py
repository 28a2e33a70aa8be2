"""A hash of a model that follows its weights, and that using the model does not change.

A model's code and settings count as they were when it was first seen. After that, only the places
where it then kept weights are read again. So the caches, counters and search copies that it
gathers do not count, while training it, or giving it another network, does.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from mishear.storage.digests import _package, _Walk, content_digest

_STAMP_SAMPLES = 64
_OF_THE_FILE = ("architectures", "dtype", "transformers_version")
_first_sights = WeakIdKeyDictionary()
_tensor_digests = WeakIdKeyDictionary()


@dataclass(frozen=True)
class FirstSight:
    settings: bytes
    """A hash of all but the weights."""
    routes: Sequence[Sequence[int]]
    """The way from the part to each network, loose array or model inside it."""


def weights_digest(owner: object, *parts: object) -> str:
    """The `weights_sha256` of the model `owner`: of its networks, tokenizer and other `parts`."""
    digest = hashlib.sha256()
    for part, sight in zip(parts, first_sights(owner, *parts), strict=True):
        digest.update(sight.settings)
        for route in sight.routes:
            digest.update(_weigh(_Survey(part).follow(route)).encode())
    return digest.hexdigest()


def first_sights(owner: object, *parts: object) -> list[FirstSight]:
    """Note how the parts are now, unless that has been done. No weights are read."""
    with contextlib.suppress(KeyError, TypeError):  # A class with slots has no weak references.
        return _first_sights[owner]
    sights = [_Survey(part).first_sight() for part in parts]
    with contextlib.suppress(TypeError):
        _first_sights[owner] = sights
    return sights


def holds_weights(thing: object) -> bool:
    return bool(_Survey(thing).first_sight().routes)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Survey(_Walk):
    """Walks as `content_digest` does, but notes where weights are instead of reading them."""

    def __init__(self, root: object) -> None:
        super().__init__(_package(root))
        self._root = [root]
        self._route: list[int] = []
        self._routes: list[tuple[int, ...]] = []
        self._in_networks: set[int] = set()

    def first_sight(self) -> FirstSight:
        return FirstSight(
            hashlib.sha256(b"\0".join(self.pieces(self._root))).digest(), self._routes
        )

    def follow(self, route: Sequence[int]) -> object:
        thing: Any = self._root
        for index in route:
            parts = super()._parts(thing)
            thing = parts[index] if index < len(parts) else None
        return thing

    def _parts(self, thing: Any) -> Any:
        for index, part in enumerate(super()._parts(thing)):
            self._route.append(index)
            if not self._note(part):
                yield part
            self._route.pop()

    def _note(self, part: Any) -> bool:
        """Keep the route to `part` if it holds weights. True if it holds nothing else."""
        is_network = isinstance(part, torch.nn.Module)
        only_weights = isinstance(part, Tensor | np.ndarray) or _weighs_itself(part)
        if (is_network or only_weights) and id(part) not in self._in_networks:
            self._routes.append(tuple(self._route))
            if is_network:
                inside = (*part.modules(), *part.parameters(), *part.buffers())
                self._in_networks.update(map(id, inside))
        return only_weights

    def _instance(self, thing: Any) -> list[Any]:
        parts = super()._instance(thing)
        state = getattr(thing, "__dict__", {})
        if _package(thing) == "transformers":
            parts.append(list(_transformers_settings(thing)))
        if not isinstance(thing, torch.nn.Module):  # Such as a library's pipeline.
            parts.append([each for each in state.values() if isinstance(each, torch.nn.Module)])
        if _package(thing) == "onnxruntime":  # A session keeps its weights out of Python's sight.
            path = state.get("_model_path")
            parts.append(file_digest(Path(path)) if path else state.get("_model_bytes"))
        return parts


def _transformers_settings(thing: Any) -> Iterator[Any]:
    if isinstance(thing, torch.nn.Module):
        for settings in (vars(thing).get("config"), vars(thing).get("generation_config")):
            yield settings and _public_json(settings.to_diff_dict())
    elif hasattr(thing, "get_vocab"):
        yield json.dumps(thing.get_vocab(), sort_keys=True)
    elif hasattr(thing, "model_input_names") and hasattr(thing, "sampling_rate"):
        plain = {k: v for k, v in vars(thing).items() if isinstance(v, int | float)}
        yield json.dumps(plain, sort_keys=True)
    else:
        yield from (vars(thing).get(name) for name in ("tokenizer", "feature_extractor"))


def _public_json(settings: dict[str, Any]) -> str:
    kept = {k: v for k, v in settings.items() if k[0] != "_" and k not in _OF_THE_FILE}
    return json.dumps(kept, sort_keys=True, default=str)


def _weighs_itself(thing: object) -> bool:
    return getattr(type(thing), "weights_sha256", None) is not None


def _weigh(thing: Any) -> str:
    if _weighs_itself(thing):
        return thing.weights_sha256
    if isinstance(thing, torch.nn.Module):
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
