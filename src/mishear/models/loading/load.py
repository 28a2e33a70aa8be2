"""From what a user calls a model to a `Recogniser`, or to a `Transcriber` that only judges."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import torch

from mishear.errors import InputError, first_line, import_extra
from mishear.inputs.parts import import_object, is_reference, users_code
from mishear.models import traits
from mishear.models.base import Recogniser, Transcriber
from mishear.models.decoding.settings import with_decoding
from mishear.models.ensemble import Ensemble
from mishear.models.families.table import Family, adapt, find_by_model_type, find_family
from mishear.models.families.whisper.ctranslate2 import CTranslate2Whisper
from mishear.models.loading.hub import Location, quiet_transformers
from mishear.models.loading.in_memory import copy_pretrained, is_in_memory
from mishear.models.loading.names import DEFAULT_MODEL, code_of
from mishear.models.loading.peft_adapters import PeftFiles
from mishear.models.loading.pretrained import Pretrained, load_pretrained
from mishear.models.sample_speech import sample_speech
from mishear.models.weights import first_sights, holds_weights
from mishear.storage.files import read_json

ModelSource: TypeAlias = str | os.PathLike[str] | Transcriber | torch.nn.Module


def load_model(
    source: ModelSource | Sequence[ModelSource] | None = DEFAULT_MODEL,
    *,
    revision: str | None = None,
    language: str | None = None,
    device: str | torch.device | None = None,
    trust: bool = False,
    decode: Mapping[str, Any] | None = None,
    processor: Any = None,
) -> Recogniser:
    """Load a hub name, a folder or "package.module:factory"; a list gives an ensemble.

    A `Recogniser` is returned as it is; None or an empty list stands for the default model. A
    transformers model in memory comes with its `processor`, and is copied. `language` is what a
    multilingual model writes, and chooses any model's guard and witness. `device` is CUDA when
    present. `decode` holds the decoder's settings, such as num_beams. Without `trust`, no file of
    the model is run or unpickled.
    """
    loader = _Loader(revision, language, None if device is None else choose_device(device), trust)
    return with_decoding(_searchable(loader.load(source, processor)), decode)


def load_transcriber(
    source: ModelSource | Sequence[ModelSource] | None = DEFAULT_MODEL,
    *,
    revision: str | None = None,
    language: str | None = None,
    device: str | torch.device | None = None,
    trust: bool = False,
    decode: Mapping[str, Any] | None = None,
    processor: Any = None,
) -> Transcriber:
    """As `load_model`, and also what only judges.

    That is a CTranslate2 folder, whatever else transformers' speech pipeline runs, or any
    `Transcriber`.
    """
    loader = _Loader(revision, language, None if device is None else choose_device(device), trust)
    return with_decoding(loader.load(source, processor), decode)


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


@dataclass(frozen=True)
class _Loader:
    revision: str | None
    language: str | None
    asked_device: torch.device | None
    trust: bool

    @property
    def device(self) -> torch.device:
        return self.asked_device or choose_device(None)

    @torch.inference_mode(False)  # Or no gradient could pass through its weights.
    def load(self, source: Any, processor: Any) -> Transcriber:
        if processor is not None:
            return self._adapted(copy_pretrained((source, processor)))
        several = isinstance(source, list | tuple) and not is_in_memory(source)
        sources = (source or [DEFAULT_MODEL]) if several or source is None else [source]
        if len(sources) == 1:
            return self._one(sources[0])
        if self.revision is not None:
            raise InputError(
                "--revision fits one model only: give the others as folders, or omit it"
            )
        return Ensemble([_searchable(self._one(each)) for each in sources])

    def _one(self, source: object) -> Transcriber:
        if not isinstance(source, str | os.PathLike):
            return self._from_object(source, "the model")
        name = os.fspath(source)
        if is_reference(name) and not Path(name).exists():
            return self._from_factory(name)
        if not name.strip():
            raise InputError("the model's name is empty")
        if Path(name).is_file():
            raise InputError(
                f"{name} is a file: give the model's folder, or package.module:factory"
            )
        path = os.path.expanduser(name)  # noqa: PTH111  Path drops "./".
        try:
            # Building a network draws its first weights from the global stream.
            with torch.random.fork_rng(devices=[]), quiet_transformers():
                return self._from_files(Location(path, self.revision))
        except InputError:
            raise
        except Exception as error:  # A damaged file fails in any library, with any type of error.
            message = first_line(error)
            if not self.trust and "custom code" in message:
                message = "it runs its own code: add --trust-model if you trust its author"
            raise InputError(f"cannot load the model {name}: {message}") from error

    def _from_files(self, location: Location) -> Transcriber:
        adapter = PeftFiles.find(location, self.trust)
        base = adapter.base() if adapter else location
        config_file = base.file("config.json")
        config = read_json(config_file) if config_file else {}
        architectures = [str(each) for each in config.get("architectures") or []]
        found = find_family([*architectures, adapter.architecture if adapter else ""])
        if found and "speechbrain_interface" not in config:
            return self._pretrained(base, adapter, *found)
        if hyperparams := location.file("hyperparams.yaml"):
            from mishear.models.families.speechbrain.load import load_speechbrain

            model = load_speechbrain(location, hyperparams, device=self.device, trust=self.trust)
            model.language = code_of(self.language)
            return model
        if not architectures and location.has("model.bin"):
            return CTranslate2Whisper(location, language=self.language, device=self.asked_device)
        if config_file is None:
            at = f" at revision {location.revision!r}" if location.revision else ""
            raise InputError(
                f"found no model in {location.name!r}{at}, neither a config.json nor a "
                "hyperparams.yaml: check the name, or give the folder that holds the weights"
            )
        if found := find_by_model_type(str(config.get("model_type"))):
            return self._pretrained(base, adapter, *found)
        kind = ", ".join(architectures) or config.get("model_type", "of an unknown kind")
        raise InputError(
            f"{base.name} ({kind}) is not a speech recogniser that mishear knows: give one of "
            "the families in docs/models.md, or wrap it and give package.module:factory"
        )

    def _pretrained(
        self, base: Location, adapter: PeftFiles | None, family: Family, auto_class: str
    ) -> Transcriber:
        if family.extra:
            import_extra(*family.extra, base.name)
        prompted = family.processor_class is not None
        parts = load_pretrained(
            base, adapter, auto_class, prompted=prompted, language=self.language, trust=self.trust
        )
        return self._adapted(parts)

    def _adapted(self, loaded: Pretrained) -> Transcriber:
        loaded.network.requires_grad_(False).eval().to(self.device)
        return adapt(replace(loaded, language=loaded.language or code_of(self.language)))

    def _from_factory(self, name: str) -> Transcriber:
        made = import_object(name)
        if isinstance(made, type) or not (isinstance(made, Transcriber) or is_in_memory(made)):
            with users_code(name):
                made = made()
        model = self._from_object(made, f"what {name} returned")
        _note_as_new(model)
        return model

    def _from_object(self, thing: object, what: str) -> Transcriber:
        if is_in_memory(thing):
            return self._adapted(copy_pretrained(thing))
        if isinstance(thing, Transcriber):
            return thing
        raise InputError(
            f"{what} is no recogniser: {_lacking(thing)}; wrap a CTC network in mishear.CtcModel"
        )


def _note_as_new(model: Transcriber) -> None:
    """Fix what its hash covers before anything uses it, once it has loaded its weights."""
    if hasattr(type(model), "weights_sha256"):
        return
    if not holds_weights(model):
        with suppress(Exception):  # Its faults are reported where it is given the user's audio.
            model.transcribe(sample_speech(model.rate)[: traits.max_samples(model)])
    first_sights(model, model)


def _searchable(model: Transcriber) -> Recogniser:
    if isinstance(model, Recogniser):
        return model
    why = getattr(model, "why_only_judge", None) or _lacking(model)
    raise InputError(
        f"{traits.name(model)} can only judge, since {why}: search on a model with "
        "gradients, and give this one to `mishear check`, or as --witness or --deployed"
    )


def _lacking(thing: object) -> str:
    missing = [name for name in vars(Recogniser) if name[0] != "_" and not hasattr(thing, name)]
    return f"{type(thing).__name__} lacks {', '.join(missing)}"
