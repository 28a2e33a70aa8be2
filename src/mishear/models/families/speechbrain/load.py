"""Loading a SpeechBrain model, whose hyperparameter file is a program."""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mishear.errors import InputError, import_extra
from mishear.models.base import NumericalFailure
from mishear.models.families.speechbrain.model import SpeechBrainModel
from mishear.models.loading.hub import Location
from mishear.models.loading.weight_files import lacking


def load_speechbrain(
    location: Location, hyperparams_file: Path, *, device: torch.device, trust: bool
) -> SpeechBrainModel:
    name = location.name
    hyperparams = hyperparams_file.read_text("utf-8-sig")
    keys = set(re.findall(r"^(\w+)\s*:", hyperparams, re.MULTILINE))
    if not {"tokenizer", "modules", "pretrainer"} <= keys:
        raise InputError(
            f"{name} is no SpeechBrain recogniser made for inference: its hyperparams.yaml needs "
            "the keys tokenizer, modules and pretrainer"
        )
    if not trust:
        raise InputError(
            f"{name} is a SpeechBrain model, whose hyperparams.yaml runs code when it is loaded: "
            "add --trust-model if you trust its author"
        )
    import_extra("speechbrain", "speechbrain", name)
    from hyperpyyaml import load_hyperpyyaml
    from speechbrain.inference.ASR import EncoderASR, EncoderDecoderASR
    from speechbrain.integrations.huggingface.huggingface import HFTransformersInterface

    parts = load_hyperpyyaml(hyperparams) | {"savedir": None}
    _collect(parts["pretrainer"], location)
    _load_collected(parts["pretrainer"], name)
    interface = EncoderASR if "decoding_function" in keys else EncoderDecoderASR
    asr = interface(
        modules=parts["modules"],
        hparams=parts,
        run_opts={"device": str(torch.zeros(0, device=device).device)},  # It wants CUDA's index.
    )
    for part in asr.modules():
        part.to(device)  # A normaliser's statistics move only with its own `to`.
        if isinstance(part, HFTransformersInterface):
            part.freeze = False  # Or it runs under `no_grad`; its weights stay frozen.
    revision = location.commit(hyperparams_file.name)
    return SpeechBrainModel(asr, name=name, revision=revision, hyperparams=hyperparams)


def _collect(pretrainer: Any, location: Location) -> None:
    """SpeechBrain would ask every repository that the file names for this one's revision."""
    from speechbrain.utils.fetching import FetchConfig

    for key in filter(pretrainer.is_loadable, pretrainer.loadables):
        source, filename = pretrainer.split_path(
            pretrainer.paths.get(key, f"{location.name}/{key}.ckpt")
        )
        if source == location.name:
            if not (path := location.file(filename)):
                raise InputError(f"{source} lacks {filename}, which its hyperparams.yaml loads")
            pretrainer.paths[key] = str(path)
    pretrainer.set_collect_in(None)
    pretrainer.collect_files(fetch_config=FetchConfig(token=None))


def _load_collected(pretrainer: Any, name: str) -> None:
    """SpeechBrain only warns of a checkpoint that leaves some weights random."""

    def check(key: str, network: torch.nn.Module, outcome: Any) -> None:
        if missing := lacking(outcome.missing_keys):
            raise InputError(
                f"the checkpoint {key} of {name} lacks {len(missing)} of its weights, such as "
                f"{missing[0]}"
            )
        if any(weight.isnan().any() for weight in network.parameters()):
            raise NumericalFailure(f"numerical failure: the checkpoint {key} of {name} holds NaN")

    with ExitStack() as hooks:
        for key, part in pretrainer.loadables.items():
            if isinstance(part, torch.nn.Module):
                hooks.enter_context(part.register_load_state_dict_post_hook(partial(check, key)))
        pretrainer.load_collected()
