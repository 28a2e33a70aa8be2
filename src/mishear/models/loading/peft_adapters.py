"""LoRA and its kin. They are merged into the weights, so that every search view sees them."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch.nn.utils import parametrize

from mishear.errors import InputError, import_extra
from mishear.models.loading.hub import Location
from mishear.models.loading.weight_files import MODEL_WEIGHTS, weight_files
from mishear.storage.files import read_json

BASE_PATH = "proof/base.txt"
"""`mishear harden` names a base folder without its path, and keeps that in this private file."""
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


@dataclass(frozen=True)
class PeftFiles:
    location: Location
    settings: dict[str, Any]
    weights: Path

    @classmethod
    def find(cls, location: Location, trust: bool) -> Self | None:
        name, config_file = location.name, location.file("adapter_config.json")
        if config_file is None:
            if location.is_folder and location.file(_WEIGHTS[0]):
                raise InputError(f"{name} has {_WEIGHTS[0]} but no adapter_config.json: restore it")
            return None
        settings = read_json(config_file)
        if settings.get("peft_type") == "XLORA" or settings.get("num_virtual_tokens"):
            raise InputError(
                f"{name} holds a {settings.get('peft_type')} adapter, which cannot be merged into "
                "its base: wrap it and give package.module:factory"
            )
        if settings.get("megatron_config") and not trust:
            raise InputError(
                f"the adapter in {name} names a module to import: add --trust-model if you trust "
                "its author"
            )
        files = weight_files(location, _WEIGHTS, trust)
        if not files:
            raise InputError(f"{name} has an adapter_config.json but no {_WEIGHTS[0]}")
        import_extra("peft", "peft", f"the adapter in {name}")
        return cls(location, settings, *files.values())

    @property
    def commit(self) -> str | None:
        return self.location.commit(self.weights.name)

    @property
    def architecture(self) -> str:
        """What it was trained on, which may have a head that its base's files do not name."""
        return str((self.settings.get("auto_mapping") or {}).get("base_model_class", ""))

    def base(self) -> Location:
        """The weights beside it, or else those that it names."""
        if any(map(self.location.has, MODEL_WEIGHTS)):
            return self.location
        named = self.settings.get("base_model_name_or_path")
        if self.location.is_folder and (file := self.location.file(BASE_PATH)):
            path = Path(os.fsdecode(file.read_bytes()))
            named = str(path) if path.name == named else named
        base = Location(str(named), self.settings.get("revision"))
        advice = "set base_model_name_or_path in its adapter_config.json"
        try:
            if named and base.file("config.json"):
                return base
        except InputError as error:
            advice += f" ({error})"
        raise InputError(
            f"{self.location.name} is an adapter, and its base {named!r} is not found: {advice}"
        )

    def whole_weights(self) -> dict[str, tuple[int, ...]]:
        """The shapes of its tensors, under the names by which they would replace the base's."""
        from peft.utils import load_peft_weights

        tensors = load_peft_weights(str(self.weights.parent), device="cpu")
        return {key.removeprefix("base_model.model."): each.shape for key, each in tensors.items()}

    def merged_into(self, network: Any) -> Any:
        import peft

        folder = str(self.weights.parent)
        with warnings.catch_warnings(action="ignore"):  # What matters is refused below.
            config = peft.PeftConfig.from_pretrained(folder)
            tuned = peft.PeftModel(network, config)
            loading = tuned.load_adapter(folder, "default", torch_device="cpu")
            if odd := [*loading.missing_keys, *loading.unexpected_keys]:
                how = "lacks" if loading.missing_keys else "has, beyond its base,"
                raise InputError(
                    f"the adapter in {self.location.name} {how} weights such as {odd[0]}: check "
                    "that it is whole, and that its base is the one it was trained on"
                )
            return merged(tuned)


def merged(network: Any) -> Any:
    """The plain network that computes what `network` does with its active adapters, in place."""
    if not hasattr(network, "peft_config"):
        return network
    if any(config.is_prompt_learning for config in network.peft_config.values()):
        raise InputError("a learned prompt cannot be merged into its base: wrap the model instead")
    plain = network.get_base_model() if hasattr(network, "get_base_model") else network
    vars(plain).pop("peft_config", None)
    return _merged_module(plain)


def _merged_module(module: Any) -> Any:
    """Not peft's `merge_and_unload`, which a network adapted by transformers does not have."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    if isinstance(module, AuxiliaryTrainingWrapper):
        return module.unload_and_optionally_merge_module(not module.disable_adapters, False, None)
    if not isinstance(module, BaseTunerLayer):
        for name, child in module.named_children():
            setattr(module, name, _merged_module(child))
        return module
    layer = module.get_base_layer()
    if parametrize.is_parametrized(layer):
        raise InputError("an adapter on a layer with weight normalisation cannot be merged")
    if hasattr(layer, "weight"):  # A head may share it with the embeddings, which must not change.
        layer.weight = torch.nn.Parameter(layer.weight.detach().clone())
    if module.disable_adapters:
        module.unmerge()
    else:
        module.merge()
    return layer
