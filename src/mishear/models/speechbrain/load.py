"""Loading a SpeechBrain model, whose hyperparameter file is a program."""

import re
from pathlib import Path

import torch

from mishear.errors import InputError, import_extra
from mishear.models.hub import Location
from mishear.models.speechbrain.model import SpeechBrainModel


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
    from speechbrain.inference.ASR import EncoderASR, EncoderDecoderASR
    from speechbrain.integrations.huggingface.huggingface import HFTransformersInterface
    from speechbrain.utils.fetching import FetchConfig

    interface = EncoderASR if "decoding_function" in keys else EncoderDecoderASR
    asr = interface.from_hparams(
        source=name,
        fetch_config=FetchConfig(revision=location.revision, token=None),
        run_opts={"device": str(torch.zeros(0, device=device).device)},  # It wants CUDA's index.
    )
    for part in asr.modules():
        part.to(device)  # A normaliser's statistics move only with its own `to`.
        if isinstance(part, HFTransformersInterface):
            part.freeze = False  # Or it runs under `no_grad`; its weights stay frozen.
    revision = location.commit(hyperparams_file.name)
    return SpeechBrainModel(asr, name=name, revision=revision, hyperparams=hyperparams)
