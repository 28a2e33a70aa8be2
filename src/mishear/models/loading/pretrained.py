"""A transformers model from a folder or the hub. What is incomplete or unsafe is refused."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch

from mishear.errors import InputError
from mishear.models.loading.hub import Location
from mishear.models.loading.peft_adapters import PeftFiles
from mishear.models.loading.weight_files import MODEL_WEIGHTS, is_pickle, lacking, weight_files
from mishear.storage.files import read_json

_TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.json",
    "tokenizer.model",
    "sentencepiece.bpe.model",
    "spm_char.model",
    "tekken.json",
)
_EXTRACTOR_FILES = ("preprocessor_config.json", "processor_config.json")
# Or transformers asks a bot on the hub to convert pickled weights, in the user's name.
_NO_CONVERSION = {"DISABLE_SAFETENSORS_CONVERSION": "1"}


@dataclass(frozen=True)
class Pretrained:
    """A network in float32 that nobody else holds, with what reads its input and its output."""

    network: Any
    extractor: Any
    tokenizer: Any
    name: str
    revision: str | None = None
    language: str | None = None
    """The one that was asked for; of MMS, the one whose weights it holds."""
    processing: Mapping[str, Any] = field(default_factory=dict)
    """The plain settings of its processor, such as the chat template."""

    def __post_init__(self) -> None:
        written = getattr(self.network.config.get_text_config(decoder=True), "vocab_size", 0)
        if 2 * len(self.tokenizer) < written:  # Some tokenizers leave out timestamps or padding.
            raise InputError(
                f"{self.name} writes {written} tokens, and its tokenizer knows "
                f"{len(self.tokenizer)}: give it the tokenizer that it was trained with"
            )


def load_pretrained(
    base: Location,
    adapter: PeftFiles | None,
    auto_class: str,
    *,
    prompted: bool,
    language: str | None,
    trust: bool,
) -> Pretrained:
    """Where an adapter's folder has a file that its base has too, the adapter's counts."""
    import transformers

    places = [adapter.location, base] if adapter else [base]
    extractor_at = _holder(places, _EXTRACTOR_FILES, "feature extractor")
    tokenizer_at = _holder(places, _TOKENIZER_FILES, "tokenizer")
    extractor = _read(_extractor_class(extractor_at), extractor_at, trust)
    config = _read(transformers.AutoConfig, base, trust)
    tokenizer = _read(transformers.AutoTokenizer, tokenizer_at, trust, config=config)
    network, commit = _network(getattr(transformers, auto_class), base, config, adapter, trust)
    if adapter and adapter.location.file("generation_config.json"):
        network.generation_config = _read(transformers.GenerationConfig, adapter.location, None)
    chosen = _choose_language(network, tokenizer, base, language, trust)
    if adapter:
        network, commit = adapter.merged_into(network), adapter.commit
    processing = _processing(places) if prompted else {}
    return Pretrained(network, extractor, tokenizer, places[0].name, commit, chosen, processing)


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if isinstance(value, str | int | float)}


def _extractor_class(location: Location) -> Any:
    from transformers import AutoFeatureExtractor, FeatureExtractionMixin
    from transformers.utils import is_torchaudio_available

    from mishear.models.loading.extractors import WITHOUT_TORCHAUDIO

    if is_torchaudio_available():
        return AutoFeatureExtractor
    settings, _ = FeatureExtractionMixin.get_feature_extractor_dict(
        location.name, revision=location.revision or "main"
    )
    return WITHOUT_TORCHAUDIO.get(settings.get("feature_extractor_type", ""), AutoFeatureExtractor)


def _processing(places: Sequence[Location]) -> dict[str, Any]:
    """Not by the processor's own loader, which would also load any model that its file names."""
    settings: dict[str, Any] = {}
    for place in reversed(places):
        for path in filter(None, map(place.file, ("processor_config.json", "chat_template.json"))):
            settings |= plain_settings(read_json(path))
        if template := place.file("chat_template.jinja"):
            settings["chat_template"] = template.read_text(encoding="utf-8")
    return settings


def _holder(places: Sequence[Location], filenames: Sequence[str], what: str) -> Location:
    for place in places:
        if any(map(place.file, filenames)):
            return place
    raise InputError(
        f"{places[0].name} has no {what} files, such as {' or '.join(filenames[:2])}: write them "
        "there with processor.save_pretrained(folder), from the model that it was tuned from"
    )


def _read(kind: Any, location: Location, trust: bool | None, **options: Any) -> Any:
    if trust is not None:
        options["trust_remote_code"] = trust
    return kind.from_pretrained(location.name, revision=location.revision or "main", **options)


def _network(
    kind: Any, base: Location, config: Any, adapter: PeftFiles | None, trust: bool
) -> tuple[Any, str | None]:
    """With the commit that held its weights."""
    named = getattr(config, "transformers_weights", None)
    files = weight_files(base, [named] if named else MODEL_WEIGHTS, trust)
    if not files:
        raise InputError(f"{base.name} has no weights: found no {named or MODEL_WEIGHTS[0]}")
    if "/" in str(config._attn_implementation) and not trust:
        config._attn_implementation = None  # It names a kernel on the hub, which is code.
    supplied = adapter.whole_weights() if adapter else {}
    if "lm_head.weight" in supplied:  # A head for another alphabet than the base's.
        config.vocab_size = supplied["lm_head.weight"][0]
    first = next(iter(files))
    # transformers would apply an adapter beside the weights unchecked. A file holds none.
    elsewhere = {"subfolder": first} if base.file("adapter_config.json") else {}
    with patch.dict(os.environ, _NO_CONVERSION):
        network, loading = _read(
            kind,
            base,
            trust,
            config=config,
            dtype=torch.float32,
            adapter_kwargs=elsewhere,
            use_safetensors=not is_pickle(first),
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            output_loading_info=True,
        )
    _check_complete(base.name, loading, supplied)
    for key in loading["missing_keys"]:
        network.state_dict()[key].zero_()  # Random ones would change the model's hash at each load.
    return network, base.commit(first)


def _check_complete(name: str, loading: Mapping[str, Any], supplied: Mapping[str, Any]) -> None:
    """transformers fills each gap with random weights."""
    for key, stored, wanted in sorted(loading["mismatched_keys"]):
        if key not in supplied:
            raise InputError(
                f"the weights of {name} do not fit its config.json: {key} has the shape "
                f"{list(stored)}, not {list(wanted)}"
            )
    missing = lacking(set(loading["missing_keys"]) - set(supplied))
    if missing and all(key.startswith(("lm_head", "ctc_head")) for key in missing):
        raise InputError(
            f"{name} has no trained CTC head, since it lacks the weights {missing[-1]}: choose a "
            "model tuned for recognition"
        )
    if missing:
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")


def _choose_language(
    network: Any, tokenizer: Any, base: Location, language: str | None, trust: bool
) -> str | None:
    """MMS has a vocabulary and adapter weights for each language."""
    current = getattr(tokenizer, "target_lang", None)
    if not (current and language and getattr(network.config, "adapter_attn_dim", None)):
        return current
    codes = {code.lower(): code for code in tokenizer.vocab}
    asked = language.strip().lower()
    if asked not in codes:
        near = [code for code in codes.values() if code.startswith(asked[:2])] or codes.values()
        raise InputError(
            f"{base.name} has no language {language!r}: it takes ISO 639-3 codes, such as "
            f"{' '.join(sorted(near)[:20])}"
        )
    code = codes[asked]
    files = weight_files(base, [f"adapter.{code}.safetensors", f"adapter.{code}.bin"], trust)
    if files:
        network.config._name_or_path = str(next(iter(files.values())).parent)
        network.load_adapter(code, use_safetensors=not is_pickle(next(iter(files))))
        tokenizer.set_target_lang(code)
    elif code != current:
        raise InputError(f"{base.name} lacks adapter.{code}.safetensors, its weights for {code}")
    return code
