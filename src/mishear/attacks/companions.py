"""The guard and the witness of an attack: those that are named, and what "auto" chooses."""

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from huggingface_hub import try_to_load_from_cache

from mishear.attacks.spec import AUTO
from mishear.errors import InputError
from mishear.inputs.notices import say_once
from mishear.models import traits
from mishear.models.base import Recogniser, Transcriber
from mishear.models.loading.load import load_model, load_transcriber
from mishear.verdicts.witness import Witness, call_witness

Load: TypeAlias = Callable[[str, Transcriber], Transcriber]
"""Loads a model by its name, to stand beside the attacked one."""


@dataclass(frozen=True)
class Default:
    """A model on the hub that "auto" may choose."""

    name: str
    family: str
    size_mb: int
    roles: Collection[str]
    languages: Collection[str] | None = ("en",)
    """None for any."""


_EUROPEAN = "bg cs da de el es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
DEFAULTS = (
    # A guard takes part in the search's steps, so only small models are guards.
    Default("openai/whisper-tiny", "whisper", 150, ["guard"], None),
    Default("openai/whisper-base", "whisper", 290, ["witness"], None),
    Default("facebook/wav2vec2-base-960h", "wav2vec2", 380, ["guard", "witness"]),
    Default("nvidia/parakeet-ctc-0.6b", "parakeet", 2400, ["witness"]),
    Default("nvidia/parakeet-tdt-0.6b-v3", "parakeet", 2500, ["witness"], _EUROPEAN.split()),
)


def load_companion(
    name: str, model: Transcriber, *, device: Any = None, trusted: Collection[str | None] = ()
) -> Transcriber:
    """In the attacked model's language, and on its device. Those `trusted` may run their code."""
    device = getattr(getattr(model, "members", [model])[0], "device", device)
    if any(name == each.name for each in DEFAULTS):
        return _load_default(name, language_of(model), device)
    return load_transcriber(name, language=language_of(model), device=device, trust=name in trusted)


@functools.lru_cache(maxsize=2)
def _load_default(name: str, language: str | None, device: Any) -> Transcriber:
    """A guard and a witness are kept, so that a loop over `attack` loads them once."""
    return load_transcriber(name, language=language, device=device)


def language_of(model: object) -> str | None:
    language = getattr(model, "language", None)
    return "en" if str(language).lower() in ("eng", "english") else language


def choose_guard(
    source: Any, model: Recogniser, witness: Witness | None, load: Load
) -> tuple[str | None, Recogniser | None]:
    """The guard's name, and the guard. An automatic one is not the named `witness`."""
    if source == AUTO:
        taken = witness and traits.name(witness.model)
        fitting = [each for each in _fitting("guard", model) if each.name != taken]
        source, guard = next(_loaded("guard", fitting, model, load), (None, None))
    else:
        guard = load(source, model) if isinstance(source, str) else source
    if guard is None:
        return None, None
    searchable, members = load_model(guard), getattr(model, "members", (model,))
    if traits.weights_sha256(searchable) in map(traits.weights_sha256, members):
        raise InputError(
            f"the guard {searchable.name} is the attacked model, which cannot write both "
            "sentences: choose another recogniser"
        )
    return source if isinstance(source, str) else searchable.name, searchable


def choose_witness(
    source: Any, model: Recogniser, guard: Recogniser | None, load: Load
) -> Witness | None:
    """An automatic one is of the guard's family only if none of a third can be loaded."""
    if source == AUTO:
        taken = guard and traits.name(guard)
        fitting = [each for each in _fitting("witness", model) if each.name != taken]
        fitting.sort(key=lambda each: each.family in traits.families(guard))
        source, reader = next(_loaded("witness", fitting, model, load), (None, None))
    elif isinstance(source, Witness):
        source, reader = source.name, source.model
    else:
        reader = load(source, model) if isinstance(source, str) else source
    witness = call_witness(reader, model, guard)
    return replace(witness, name=source) if witness and isinstance(source, str) else witness


def _fitting(role: str, model: Recogniser) -> list[Default]:
    """Nothing is known of the family or the language of a user's own model, so none fits it."""
    families, language = traits.families(model), language_of(model) or "en"
    return [
        each
        for each in DEFAULTS
        if families and each.family not in families and role in each.roles
        if each.languages is None or language in each.languages
    ]


def _loaded(
    role: str, defaults: list[Default], model: Recogniser, load: Load
) -> Iterator[tuple[str, Transcriber]]:
    for each in defaults:
        if not isinstance(try_to_load_from_cache(each.name, "model.safetensors"), str):
            say_once(
                f"Downloading {each.name} ({each.size_mb:,} MB) as the {role}. "
                f"--{role} names another, or none."
            )
        try:
            yield each.name, load(each.name, model)
        except InputError as error:
            say_once(f"Warning: {each.name} cannot be the {role}: {error}")


@dataclass(frozen=True)
class Companions:
    guard: str | None = None
    witness: str | None = None


def default_companions(model: Any) -> Companions:
    """For auditing/companions.py."""
    roles = ("guard", "witness")
    return Companions(*(next((each.name for each in _fitting(r, model)), None) for r in roles))


def load_guard(source: Any, model: Recogniser, **loading: Any) -> Recogniser | None:
    """For auditing/companions.py."""
    return choose_guard(source, model, None, lambda name, _: load_model(name, **loading))[1]
