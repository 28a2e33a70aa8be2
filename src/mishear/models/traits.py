"""What a recogniser may say of itself beyond the protocol, and what holds where it does not."""

from typing import Any

from mishear.digests import content_digest


def weights_sha256(model: object) -> str:
    """A hash of the weights, and of whatever else in the model decides what it reads."""
    return getattr(model, "weights_sha256", None) or content_digest(model)


def decoding(model: object) -> dict[str, Any]:
    """The decoder's settings as plain JSON values; empty where there is nothing to set."""
    return dict(getattr(model, "decoding", None) or {})


def family(model: object) -> str | None:
    """Such as "wav2vec2" (with its kin), "whisper" or "parakeet"; None for a user's own."""
    return getattr(model, "family", None)


def has_damped_gradient(model: object) -> bool:
    """Whether a steered search view damps the gradient of the residual branches."""
    return bool(getattr(model, "damped", False))
