"""The settings of transformers' `generate` that users deploy, checked and made explicit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mishear.errors import InputError

_MOST_BEAMS = 64


@dataclass(frozen=True)
class DecoderSetting:
    kind: type
    default: Any = None
    least: float = -math.inf
    most: float = math.inf

    def checked(self, key: str, value: Any) -> Any:
        if value is None:
            return self.default
        if self.kind in (str, bool):
            if isinstance(value, self.kind):
                return value
            wanted = "text" if self.kind is str else "true or false"
        else:
            is_number = type(value) in (int, float) and math.isfinite(value)
            if is_number and value == self.kind(value) and self.least <= value <= self.most:
                return self.kind(value)
            wanted = "a whole number" if self.kind is int else "a number"
            wanted += f" from {self.least:g}" if math.isfinite(self.least) else ""
            wanted += f" to {self.most:g}" if math.isfinite(self.most) else ""
        raise InputError(f"the decoder's {key} must be {wanted}, not {value!r}")


GENERATE_SETTINGS = {
    "num_beams": DecoderSetting(int, 1, least=1, most=_MOST_BEAMS),
    "length_penalty": DecoderSetting(float, 1.0),
    "repetition_penalty": DecoderSetting(float, 1.0, least=0.01),
    "no_repeat_ngram_size": DecoderSetting(int, 0, least=0),
    "max_new_tokens": DecoderSetting(int, least=1),
}


def effective(
    table: Mapping[str, DecoderSetting], stored: object, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Every setting of `table`: as `given`, else as in the model's `stored` configuration."""
    return {
        key: setting.checked(key, given.get(key, getattr(stored, key, None)))
        for key, setting in table.items()
    }


def recorded(
    table: Mapping[str, DecoderSetting], settings: Mapping[str, Any], stored: object = None
) -> dict[str, Any]:
    """What a verdict keeps: the beams, and whatever is not its default or the model's own."""
    return {
        key: value
        for key, value in settings.items()
        if key == "num_beams"
        or value != table[key].default
        or getattr(stored, key, None) not in (None, value)
    }
