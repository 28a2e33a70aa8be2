"""A transformers model that the user holds. It is copied, so theirs stays as it came."""

import copy
import warnings
from typing import Any

import torch

from mishear.errors import InputError
from mishear.models.loading.peft_adapters import merged
from mishear.models.loading.pretrained import Pretrained, plain_settings


def is_in_memory(source: Any) -> bool:
    """A network, a network and its processor as a pair, or a pipeline."""
    if isinstance(source, list | tuple):
        return len(source) == 2 and _is_network(source[0]) and _is_processor(source[1])
    return _is_network(source) or _is_pipeline(source)


def copy_pretrained(source: Any) -> Pretrained:
    if _is_network(source):
        raise InputError(
            f"a {type(source).__name__} needs its processor: give load_model(model, "
            "processor=processor), or return the two from a factory as a pair"
        )
    given, processor = (source.model, source) if _is_pipeline(source) else source
    if not (_is_network(given) and _is_processor(processor)):
        raise InputError(
            "expected a transformers model and a processor with feature_extractor and tokenizer, "
            f"not a {type(given).__name__} and a {type(processor).__name__}"
        )
    given = getattr(given, "_orig_mod", given)  # Inside `torch.compile`.
    name = given.config.name_or_path or type(given).__name__
    if any(weight.is_meta or not weight.is_floating_point() for weight in given.parameters()):
        raise InputError(f"{name} is quantised or offloaded: load all its weights as floats")
    with warnings.catch_warnings(action="ignore"):  # peft's, of layers that are merged already.
        network = merged(copy.deepcopy(given).float())
    if _is_pipeline(source) and network.can_generate():
        network.generation_config = _generation_config(source)
    extractor, tokenizer = copy.deepcopy((_extractor(processor), processor.tokenizer))
    # No revision: its weights may have been trained since they were loaded.
    language = getattr(tokenizer, "target_lang", None)
    processing = plain_settings(getattr(processor, "__dict__", {}))
    return Pretrained(network, extractor, tokenizer, name, None, language, processing)


def _generation_config(pipeline: Any) -> Any:
    """The model's, with the pipeline's own defaults and the settings that it was made with."""
    given = pipeline._prepare_generate_kwargs(plain_settings(pipeline._forward_params))
    config = copy.deepcopy(pipeline.model.generation_config)
    if whole := given.pop("generation_config", None):
        given = whole.to_diff_dict() | given
    vars(config).update(given)
    return config


def _extractor(processor: object) -> Any:
    found = (getattr(processor, name, None) for name in ("feature_extractor", "audio_processor"))
    return next((each for each in found if each is not None), None)


def _is_network(thing: object) -> bool:
    own_adapter = hasattr(thing, "transcribe") and hasattr(thing, "rate")
    stock = isinstance(thing, torch.nn.Module) and hasattr(thing, "main_input_name")
    return stock and not own_adapter


def _is_processor(thing: object) -> bool:
    parts = _extractor(thing), getattr(thing, "tokenizer", None)
    return all(part is not None for part in parts) and not hasattr(thing, "transcribe")


def _is_pipeline(thing: object) -> bool:
    return _is_processor(thing) and _is_network(getattr(thing, "model", None))
