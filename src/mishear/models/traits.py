"""What a recogniser may say of itself beyond the protocol, and what holds where it does not."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from mishear.models.networks.trained_part import TrainedPart
from mishear.models.weights import weights_digest


def name(model: object) -> str:
    return getattr(model, "name", None) or type(model).__name__


def revision(model: object) -> str | None:
    return getattr(model, "revision", None)


def max_samples(model: object) -> int | None:
    return getattr(model, "max_samples", None)


def device(model: object) -> str | None:
    """Where it runs, such as "cuda:0"; for an ensemble, each place once."""
    places = [getattr(each, "device", None) for each in getattr(model, "members", [model])]
    return " + ".join(dict.fromkeys(str(each) for each in places if each is not None)) or None


def language(model: object) -> str | None:
    """The code of the language that it was loaded for."""
    code = getattr(model, "language", None)
    return "en" if str(code).lower() in ("eng", "english") else code


def weights_sha256(model: object) -> str:
    """A hash of the weights, and of whatever else in the model decides what it reads."""
    return getattr(model, "weights_sha256", None) or weights_digest(model, model)


def decoding(model: object) -> dict[str, Any]:
    """The decoder's settings as plain JSON values; empty where there is nothing to set."""
    return dict(getattr(model, "decoding", None) or {})


def family(model: object) -> str | None:
    """Such as "wav2vec2" (with its kin), "whisper" or "parakeet"; None for a user's own."""
    return getattr(model, "family", None)


def families(model: object) -> set[str]:
    """The family of a model, or those of an ensemble's members."""
    return {kind for each in getattr(model, "members", [model]) if (kind := family(each))}


def has_damped_gradient(model: object) -> bool:
    """Whether a steered search view damps the gradient of the residual branches."""
    return bool(getattr(model, "damped", False))


def trained_part(model: object) -> Callable[[Any, torch.dtype], TrainedPart] | None:
    """Makes what hardening trains from a `Pretrained` copy; None if it cannot be hardened."""
    return getattr(model, "trained_part", None)


def transcribe_many(model: object) -> Callable[[Sequence[torch.Tensor]], list[str]] | None:
    """Reads as `transcribe` does, up to rounding. None where a batch would save no time."""
    return getattr(model, "transcribe_many", None) if getattr(model, "batches", False) else None


def deployed(model: object) -> str | None:
    """The name of the user's pipeline, if that is what reads for it."""
    return getattr(model, "deployed", None)
