"""From what a user calls a model to a `Recogniser`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch

from mishear.errors import InputError, first_line
from mishear.files import read_json
from mishear.models.base import Recogniser
from mishear.models.ensemble import Ensemble
from mishear.models.families import adapt, find_adapter
from mishear.models.hub import Location, quiet_transformers
from mishear.models.names import DEFAULT_MODEL
from mishear.parts import import_object, is_reference, users_code

ModelSource: TypeAlias = str | os.PathLike[str] | Recogniser


def load_model(
    source: ModelSource | Sequence[ModelSource] | None = DEFAULT_MODEL,
    *,
    revision: str | None = None,
    language: str | None = None,
    device: str | torch.device | None = None,
    trust: bool = False,
) -> Recogniser:
    """Load a hub name, a folder or "package.module:factory"; a list gives an ensemble.

    A `Recogniser` is returned as it is; None or an empty list stands for the default model.
    `language` is for multilingual Whisper models, and others ignore it. `device` is CUDA when
    present. Without `trust`, no file of the model is run or unpickled.
    """
    several = isinstance(source, list | tuple)
    sources: Any = (source or [DEFAULT_MODEL]) if several or source is None else [source]
    if revision is not None and len(sources) > 1:
        raise InputError("--revision fits one model only: give the others as folders, or omit it")
    chosen = choose_device(device)
    models = [_load_one(each, revision, language, chosen, trust) for each in sources]
    return models[0] if len(models) == 1 else Ensemble(models)


def choose_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # Each backend has its own.
        reason = first_line(error).split(". ")[0].split(", ipu")[0]
        raise InputError(
            f"cannot use the device {str(device)!r} ({reason}): try --device cpu"
        ) from error
    return torch.device(device)


def _load_one(
    source: object, revision: str | None, language: str | None, device: torch.device, trust: bool
) -> Recogniser:
    if not isinstance(source, str | os.PathLike):
        return _as_recogniser(source, "the model")
    name = os.fspath(source)
    if is_reference(name) and not Path(name).exists():
        return _from_factory(name)
    if not name.strip():
        raise InputError("the model's name is empty")
    if Path(name).is_file():
        raise InputError(f"{name} is a file: give the model's folder, or package.module:factory")
    location = Location(os.path.expanduser(name), revision)  # noqa: PTH111  Path drops "./".
    try:
        # Building a network draws its first weights from the global stream.
        with torch.random.fork_rng(devices=[]), quiet_transformers():
            return _from_files(location, language, device, trust)
    except InputError:
        raise
    except Exception as error:  # A damaged file fails in any library, with any type of error.
        raise InputError(_explain(name, error, trust)) from error


def _from_files(
    location: Location, language: str | None, device: torch.device, trust: bool
) -> Recogniser:
    config_file = location.file("config.json")
    config = read_json(config_file) if config_file else {}
    architectures = [str(each) for each in config.get("architectures") or []]
    if "speechbrain_interface" not in config:
        if "WhisperForConditionalGeneration" in architectures:
            from mishear.models.whisper.model import load_whisper

            return load_whisper(location, language=language, device=device, trust=trust)
        if adapter := find_adapter(architectures):
            return _from_transformers(location, adapter.auto_class, device, trust)
    if hyperparams := location.file("hyperparams.yaml"):
        from mishear.models.speechbrain.model import load_speechbrain

        return load_speechbrain(location, hyperparams, device=device, trust=trust)
    if config_file is None:
        at = f" at revision {location.revision!r}" if location.revision else ""
        raise InputError(
            f"found no model in {location.name!r}{at}, neither a config.json nor a "
            "hyperparams.yaml: check the name, or give the folder that holds the weights"
        )
    kind = ", ".join(architectures) or config.get("model_type", "of an unknown kind")
    raise InputError(
        f"{location.name} ({kind}) is not a speech recogniser that mishear knows: give a CTC, "
        "Whisper or SpeechBrain model, or wrap it and give package.module:factory"
    )


def _from_transformers(
    location: Location, auto_class: str, device: torch.device, trust: bool
) -> Recogniser:
    import transformers

    name, source = location.name, {"revision": location.revision, "trust_remote_code": trust}
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name, **source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    network, loading = getattr(transformers, auto_class).from_pretrained(
        name,
        dtype=torch.float32,
        use_safetensors=None if trust else True,
        output_loading_info=True,
        **source,
    )
    if any(key.startswith(("lm_head", "ctc_head")) for key in loading["missing_keys"]):
        raise InputError(f"{name} has no trained CTC head: choose a model tuned for recognition")
    network.requires_grad_(False).eval().to(device)
    return adapt(network, extractor, tokenizer, name=name, revision=location.commit("config.json"))


def _explain(name: str, error: Exception, trust: bool) -> str:
    message = first_line(error)
    if not trust and isinstance(error, OSError) and "safetensors" in message:
        return (
            f"{name} has no weights in safetensors form, and pickled ones can run code: "
            "add --trust-model if it has those and you trust their author"
        )
    if not trust and "custom code" in message:
        return f"{name} runs its own code when loaded: add --trust-model if you trust its author"
    return f"cannot load the model {name}: {message}"


def _from_factory(name: str) -> Recogniser:
    model = import_object(name)
    if isinstance(model, type) or not isinstance(model, Recogniser):
        with users_code(name):
            model = model()
    return _as_recogniser(model, f"what {name} returned")


def _as_recogniser(model: object, what: str) -> Recogniser:
    if isinstance(model, Recogniser):
        return model
    missing = [name for name in vars(Recogniser) if name[0] != "_" and not hasattr(model, name)]
    raise InputError(
        f"{what} is no recogniser: {type(model).__name__} lacks {', '.join(missing)}; "
        "wrap a CTC network in mishear.CtcModel"
    )
