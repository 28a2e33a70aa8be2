"""Which files hold a model's weights, and whether they may be read."""

from collections.abc import Iterable
from pathlib import Path

from mishear.errors import InputError
from mishear.models.loading.hub import Location
from mishear.storage.files import read_json

MODEL_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TRAINING_ONLY = ("masked_spec_embed", "num_batches_tracked")


def weight_files(location: Location, choices: Iterable[str], trust: bool) -> dict[str, Path]:
    """The first of `choices` that is there, then the shards that it lists; empty if none is."""
    for choice in choices:
        if is_pickle(choice) and not trust:
            if location.has(choice):  # Without downloading it.
                raise _untrusted(location, choice)
        elif path := location.file(choice):
            shards = read_json(path)["weight_map"].values() if choice.endswith(".json") else ()
            return {choice: path} | {s: _shard(location, s, trust) for s in sorted(set(shards))}
    return {}


def lacking(absent: Iterable[str]) -> list[str]:
    """Those of a checkpoint's absent weights that reading needs."""
    return sorted(key for key in absent if not key.endswith(_TRAINING_ONLY))


def is_pickle(filename: str) -> bool:
    """transformers unpickles whatever does not end so."""
    return not filename.endswith((".safetensors", ".safetensors.index.json"))


def _untrusted(location: Location, filename: str) -> InputError:
    return InputError(
        f"{location.name} keeps weights in {filename}, a pickle, which can run code: add "
        "--trust-model if you trust its author"
    )


def _shard(location: Location, filename: str, trust: bool) -> Path:
    if not (trust or filename.endswith(".safetensors")):
        raise _untrusted(location, filename)
    if path := location.file(filename):
        return path
    raise InputError(f"{location.name} lacks {filename}, which its index of weights lists")
