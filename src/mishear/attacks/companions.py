"""The guard and the witness that the command line and the audit choose, and their loading."""

import os
from dataclasses import dataclass
from typing import Any

from mishear.errors import InputError
from mishear.models import traits
from mishear.models.base import Recogniser
from mishear.models.loading.load import load_model

_TINY, _BASE = "openai/whisper-tiny", "openai/whisper-base"
_WAV2VEC2 = "facebook/wav2vec2-base-960h"


@dataclass(frozen=True)
class Companions:
    """Names on the hub."""

    guard: str | None = None
    witness: str | None = None


def default_companions(model: object) -> Companions:
    """Small models of other families, for a search through a channel. None for a user's own."""
    families, name = traits.families(model), traits.name(model).lower()
    english = str(getattr(model, "language", None) or "en").lower() in ("en", "eng", "english")
    if not families:
        return Companions()
    if "whisper" in families:
        guard = _WAV2VEC2 if english and "wav2vec2" not in families else None
        return Companions(guard, _TINY if "whisper-base" in name else _BASE)
    return Companions(_TINY, _WAV2VEC2 if english and "wav2vec2" not in families else _BASE)


def load_guard(source: Any, model: Recogniser, **loading: Any) -> Recogniser | None:
    """The guard for an attack on `model`, or None for "none". `loading` is for `load_model`."""
    if source is None or (isinstance(source, str) and source.strip().lower() == "none"):
        return None
    if isinstance(source, str | os.PathLike):
        loading.setdefault("language", getattr(model, "language", None))
    guard = load_model(source, **loading)
    members = getattr(model, "members", (model,))
    if any(traits.weights_sha256(guard) == traits.weights_sha256(each) for each in members):
        raise InputError(
            f"the guard {guard.name} is the attacked model, which cannot write both sentences: "
            "choose another recogniser"
        )
    return guard
