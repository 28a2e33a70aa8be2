"""The settings of a deployed decoder, as users write them. Nothing here imports torch."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from mishear.errors import InputError

_Model = TypeVar("_Model")
_TEXT_KEYS = ("prompt", "hotwords")


def parse_decode(pairs: Iterable[str] | None) -> dict[str, Any]:
    """From each KEY=VALUE. A value is JSON where it can be, and a prompt is always text."""
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        key = key.strip().lower().replace("-", "_")
        if not (key and equals):
            raise InputError(f"--decode takes KEY=VALUE, such as num_beams=5, not {pair!r}")
        if key in settings:
            raise InputError(f"--decode gives {key} twice")
        settings[key] = text if key in _TEXT_KEYS else _value(text)
    return settings


def decode_keys(model: object) -> tuple[str, ...]:
    """What can be set on a model that has `with_decoding(settings)`, which returns a copy."""
    return tuple(getattr(model, "decode_keys", ()))


def with_decoding(model: _Model, settings: Mapping[str, Any] | None) -> _Model:
    """A model that shares the weights of `model`, and decodes with `settings` over its own."""
    keys = decode_keys(model)
    wanted = dict(settings or {})
    if "num_beams" not in keys and wanted.get("num_beams") == 1:
        del wanted["num_beams"]  # Which is what a decoder without beams does.
    if unknown := [key for key in wanted if key not in keys]:
        name = getattr(model, "name", "the model")
        known = f"choose from {', '.join(keys)}" if keys else "it has none, so omit --decode"
        raise InputError(f"the decoder of {name} has no setting {unknown[0]!r}: {known}")
    return model.with_decoding(wanted) if wanted else model  # type: ignore[attr-defined]


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError:
        return text
