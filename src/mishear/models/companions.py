"""The published models that may stand beside an attacked one, as its guard or its witness."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from huggingface_hub import try_to_load_from_cache

from mishear.models import traits


@dataclass(frozen=True)
class Companion:
    name: str
    family: str
    size_mb: int
    roles: Collection[str]
    languages: Collection[str] | None = ("en",)
    """None for any."""

    @property
    def is_cached(self) -> bool:
        return isinstance(try_to_load_from_cache(self.name, "model.safetensors"), str)


_EUROPEAN = "bg cs da de el es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
DEFAULTS = (
    # A guard takes part in the search's steps, so only small models are guards.
    Companion("openai/whisper-tiny", "whisper", 150, ["guard"], None),
    Companion("openai/whisper-base", "whisper", 290, ["witness"], None),
    Companion("facebook/wav2vec2-base-960h", "wav2vec2", 380, ["guard", "witness"]),
    Companion("nvidia/parakeet-ctc-0.6b", "parakeet", 2400, ["witness"]),
    Companion("nvidia/parakeet-tdt-0.6b-v3", "parakeet", 2500, ["witness"], _EUROPEAN.split()),
)


def companions_for(model: object, role: Literal["guard", "witness"]) -> list[Companion]:
    """Those of other families that know its language, best first. None fits a user's own model."""
    families, language = traits.families(model), traits.language(model) or "en"
    return [
        each
        for each in DEFAULTS
        if families and each.family not in families and role in each.roles
        if each.languages is None or language in each.languages
    ]
