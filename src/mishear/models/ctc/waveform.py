"""Hugging Face CTC models that read the waveform: wav2vec2, HuBERT, WavLM and their kin."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.base import Recogniser
from mishear.models.ctc.model import ClipLogits, CtcModel
from mishear.models.ctc.wav2vec2_tuned import (
    EXACT,
    STEERING,
    VARIANCE_FLOOR,
    TunedWav2Vec2,
    is_tunable,
)
from mishear.models.hub import Location


class _Logits(torch.nn.Module):
    """The network behind its feature extractor's normalisation, so that gradients cross both."""

    def __init__(self, network: Any, normalises: bool) -> None:
        super().__init__()
        self.network, self.normalises = network, normalises

    def forward(self, audio: Tensor) -> Tensor:
        if self.normalises:
            audio = torch.nn.functional.layer_norm(audio, audio.shape[-1:], eps=VARIANCE_FLOOR)
        return self.network(audio).logits


class HuggingFaceCtc(CtcModel):
    def __init__(
        self, network: Any, extractor: Any, tokenizer: Any, *, name: str, revision: str | None
    ) -> None:
        self._module = _Logits(network, extractor.do_normalize)
        self._tuned: dict[torch.dtype, TunedWav2Vec2] = {}
        super().__init__(
            self._module,
            tokenizer.convert_ids_to_tokens(list(range(network.config.vocab_size))),
            rate=extractor.sampling_rate,
            blank=tokenizer.pad_token_id,
            word_delimiter=getattr(tokenizer, "word_delimiter_token", None) or "|",
            name=name,
            revision=revision,
            device=network.device,
        )

    def _frames(self, samples: int) -> int:
        return int(self._module.network._get_feat_extract_output_lengths(torch.tensor(samples)))

    def _search_logits(self, dtype: torch.dtype, steered: bool) -> ClipLogits:
        network = self._module.network
        if not is_tunable(network.config):
            return super()._search_logits(dtype, steered)
        if dtype not in self._tuned:
            self._tuned[dtype] = TunedWav2Vec2(network, self._module.normalises, dtype)
        return partial(self._tuned[dtype], damping=STEERING if steered else EXACT)


def load_hf_ctc(
    name: str, *, revision: str | None, device: torch.device, trust: bool
) -> Recogniser:
    from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

    source = {"revision": revision, "trust_remote_code": trust}
    extractor = AutoFeatureExtractor.from_pretrained(name, **source)
    if "input_values" not in extractor.model_input_names:
        raise InputError(f"{name} does not read the waveform: wrap it in mishear.CtcModel")
    tokenizer = AutoTokenizer.from_pretrained(name, **source)
    network, loading = AutoModelForCTC.from_pretrained(
        name,
        dtype=torch.float32,
        use_safetensors=None if trust else True,
        output_loading_info=True,
        **source,
    )
    if any(key.startswith("lm_head") for key in loading["missing_keys"]):
        raise InputError(f"{name} has no trained CTC head: choose a model tuned for recognition")
    commit = Location(name, revision).commit("config.json")
    network.requires_grad_(False).eval().to(device)
    return HuggingFaceCtc(network, extractor, tokenizer, name=name, revision=commit)
