"""The guard and the witness of an attack: those that are named, and what "auto" chooses."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from mishear.attacks.spec import AUTO
from mishear.errors import InputError
from mishear.inputs.notices import say_once
from mishear.models import companions, traits
from mishear.models.base import Recogniser, Transcriber
from mishear.models.loading.load import load_model, load_transcriber
from mishear.verdicts.witness import Witness, call_witness

Load: TypeAlias = Callable[[str, Transcriber], Transcriber]
"""Loads a model by its name, to stand beside the attacked one."""


def load_companion(
    name: str, model: Transcriber, *, device: Any = None, trusted: Collection[str | None] = ()
) -> Transcriber:
    """In the attacked model's language, and on `device` or its. Those `trusted` may run code."""
    language, place = traits.language(model), traits.device(getattr(model, "members", [model])[0])
    # The first GPU is left unsaid: it is the default, except for a model that might fail there.
    device = device or (None if place in ("cuda", "cuda:0") else place)
    if any(name == each.name for each in companions.DEFAULTS):
        return _load_default(name, language, device)
    return load_transcriber(name, language=language, device=device, trust=name in trusted)


@functools.lru_cache(maxsize=2)
def _load_default(name: str, language: str | None, device: Any) -> Transcriber:
    """A guard and a witness are kept, so that a loop over `attack` loads them once."""
    return load_transcriber(name, language=language, device=device)


def choose_guard(
    source: Any, model: Recogniser, witness: Witness | None, load: Load
) -> tuple[str | None, Recogniser | None]:
    """The guard's name, and the guard."""
    name, guard = _chosen("guard", source, model, witness and witness.model, load)
    if guard is None:
        return None, None
    guard, members = load_model(guard), getattr(model, "members", (model,))
    if traits.weights_sha256(guard) in map(traits.weights_sha256, members):
        raise InputError(
            f"the guard {name} is the attacked model, which cannot write both sentences: "
            "choose another recogniser"
        )
    return name, guard


def choose_witness(
    source: Any, model: Recogniser, guard: Recogniser | None, load: Load
) -> Witness | None:
    name, reader = _chosen("witness", source, model, guard, load)
    witness = call_witness(reader, model, guard)
    return witness and replace(witness, name=name)


def _chosen(
    role: Literal["guard", "witness"], source: Any, model: Recogniser, other: Any, load: Load
) -> tuple[str, Any]:
    """A name and its model. "auto" takes the `other` companion's kin only if nothing else loads."""
    if isinstance(source, Witness):
        return source.name, source.model
    if source != AUTO:
        named = isinstance(source, str)
        return (source, load(source, model)) if named else (traits.name(source), source)
    fitting = companions.companions_for(model, role)
    for each in sorted(fitting, key=lambda each: each.family in traits.families(other)):
        if each.name == traits.name(other):
            continue
        if not each.is_cached:
            say_once(
                f"Downloading {each.name} ({each.size_mb:,} MB) as the {role}. "
                f"--{role} names another, or none."
            )
        try:
            return each.name, load(each.name, model)
        except InputError as error:
            say_once(f"Warning: {each.name} cannot be the {role}: {error}")
    return AUTO, None
