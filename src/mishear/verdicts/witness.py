"""A second recogniser, which says whether an example still says its original sentence."""

import os
from dataclasses import dataclass
from typing import Any, TypeAlias

from mishear.errors import InputError
from mishear.inputs.audio import Audio
from mishear.models import traits
from mishear.models.base import Transcriber
from mishear.models.loading.load import load_transcriber
from mishear.text import error_rate, normaliser_for
from mishear.verdicts.kept import keeps_sentence
from mishear.verdicts.windows import transcribe_recording


@dataclass(frozen=True)
class Witness:
    """A recogniser that is neither the attacked model nor the guard."""

    model: Transcriber
    name: str
    shares_family: tuple[str, ...]
    """Of "model" and "guard", those whose weaknesses it is likely to share."""

    def testimony(
        self, original: Audio | None, example: Audio, by_model: str | None, target: str | None
    ) -> dict[str, Any]:
        """A verdict's keys. `by_model` is what the attacked model reads from the original."""
        before = original and transcribe_recording(self.model, original)
        after = transcribe_recording(self.model, example)
        originals = (before or "", by_model or "")
        normaliser = normaliser_for(traits.language(self.model), originals)
        return {
            "witness": self.name,
            "witness_shares_family": list(self.shares_family),
            "witness_original": before,
            "witness_transcript": after,
            "witness_wer": error_rate(before or "", after),
            "keeps_sentence": keeps_sentence(*originals, after, target, normaliser),
        }


WitnessLike: TypeAlias = Witness | Transcriber | str | os.PathLike[str] | None


def call_witness(
    source: WitnessLike, model: Transcriber, guard: Transcriber | None = None, **loading: Any
) -> Witness | None:
    """The witness for an attack on `model`, or None for "none". `loading` is for the loader."""
    if source is None or isinstance(source, Witness):
        return source
    if isinstance(source, str) and source.strip().lower() == "none":
        return None
    loading["language"] = loading.get("language") or traits.language(model)
    witness = load_transcriber(source, **loading)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else traits.name(witness)
    relatives = []
    for role, other in {"model": model, "guard": guard}.items():
        pairs = [(one, two) for one in _members(witness) for two in _members(other)]
        if any(_same(one, two) for one, two in pairs):
            raise InputError(
                f"the witness {name} is the attack's own {role}: choose another recogniser"
            )
        if traits.families(witness) & traits.families(other):
            relatives.append(role)
    return Witness(witness, name, tuple(relatives))


def _members(model: Transcriber | None) -> tuple[Transcriber, ...]:
    return () if model is None else getattr(model, "members", (model,))


def _same(one: Transcriber, other: Transcriber) -> bool:
    if traits.revision(one) and traits.name(one) == traits.name(other):
        return traits.revision(one) == traits.revision(other)  # Whatever their decoders are.
    return traits.weights_sha256(one) == traits.weights_sha256(other)
