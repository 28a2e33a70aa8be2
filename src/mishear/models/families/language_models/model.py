"""The encoder's output takes the place of a repeated token in the language model's prompt."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mishear.errors import InputError
from mishear.models.decoding.generation import GENERATE_SETTINGS, DecoderSetting
from mishear.models.decoding.words import Tokens
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import Inputs, whisper_bands
from mishear.models.networks.generative import Damp, Decoder, GenerativeModel, alike
from mishear.ragged import sent

_FRAMES_PER_S, _TOKENS_PER_S = 50, 25  # At the most.
_SHORT_CLIP_S = 2


def windowed_bands(extractor: Any, audio: Tensor) -> Inputs:
    """Whisper's features, of a clip that is padded to its 30 s."""
    audio = functional.pad(audio, (0, extractor.n_samples - audio.shape[1]))
    return {"input_features": whisper_bands(extractor, audio)}


class AudioLanguageModel(GenerativeModel):
    settings_table = GENERATE_SETTINGS | {"prompt": DecoderSetting(str)}

    def __init__(self, parts: Pretrained) -> None:
        if self.front_ends.get(type(parts.extractor).__name__) is windowed_bands:
            self.max_samples = parts.extractor.n_samples
        super().__init__(parts)

    def embed_audio(self, module: Any, inputs: Inputs) -> Tensor:
        """[..., width]: what stands for each audio token, clip after clip."""
        mask = {key: inputs[key] for key in ["input_features_mask"] if key in inputs}
        return module.get_audio_features(inputs["input_features"], **mask).pooler_output

    def stock_features(self, clip: Tensor) -> Inputs:
        return {"input_features": self.stock_inputs(clip)["input_features"]}

    def prompt(self, samples: int) -> Tokens:
        tokens = tuple(self.layout(samples)["input_ids"][0].tolist())
        if self.stock.config.audio_token_id not in tokens[:-1]:
            raise InputError(
                f"the prompt of {self.name} needs a place for the audio, and text after it: check "
                "its chat template, its tokenizer and --decode prompt"
            )
        return tokens

    def hear(self, module: Any, damp: Damp, clips: Sequence[Tensor]) -> Decoder:
        """The prompts run once, padded on the left. Each sentence tried goes on from their keys."""
        prompts = [self.prompt(len(clip))[:-1] for clip in clips]
        longest = max(map(len, prompts))
        ids = sent([[-1] * (longest - len(each)) + list(each) for each in prompts], self.device)
        mask, is_audio = (ids >= 0).long(), ids == module.config.audio_token_id
        embedded = module.get_input_embeddings()(ids.masked_fill(is_audio, 0).clamp(min=0))
        prompted = module.get_decoder()(
            inputs_embeds=embedded.masked_scatter(
                is_audio[..., None], self._audio(module, damp, clips)
            ),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            use_cache=True,
        )
        known = inspect.signature(module.forward).parameters
        key = "cache" if "cache" in known else "past_key_values"  # transformers renamed it.

        def decode(tokens: Tensor) -> Tensor:
            cache = copy.copy(prompted[key])
            cache.layers = list(map(copy.copy, cache.layers))  # A run appends to them.
            return module(
                inputs_embeds=module.get_input_embeddings()(tokens),
                attention_mask=functional.pad(mask, (0, tokens.shape[1]), value=1),
                position_ids=mask.sum(1, True) + torch.arange(tokens.shape[1], device=self.device),
                **{key: cache},
            ).logits

        return decode

    def states_per_sample(self) -> float:
        config = self.stock.config
        audio = getattr(config, "audio_config", None) or config.encoder_config
        sizes = [each.num_hidden_layers * each.hidden_size for each in (audio, config.text_config)]
        # A clip that is padded to a window costs all of it, however short it is.
        padding = self.max_samples / self.rate / _SHORT_CLIP_S if self.max_samples else 1
        return padding * (sizes[0] * _FRAMES_PER_S + sizes[1] * _TOKENS_PER_S) / self.rate

    def _audio(self, module: Any, damp: Damp, clips: Sequence[Tensor]) -> Tensor:
        each = [self.front_end(clip[None]) | self._masks(len(clip)) for clip in clips]
        embedded = []
        for inputs in alike(each):
            embedded.append(self.embed_audio(module, inputs).flatten(0, -2))
            damp(embedded[-1], inputs["input_features"])
        return torch.cat(embedded)

    def _masks(self, samples: int) -> Inputs:
        return {key: each for key, each in self.layout(samples).items() if "feature" in key}
