"""Qwen2-Audio. Its processor has no prompt for transcribing."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.families.language_models.model import AudioLanguageModel, windowed_bands
from mishear.models.networks.front_ends import Inputs

# The one with which its authors measure its error rates.
_PROMPT = "<|audio_bos|><|AUDIO|><|audio_eos|>Detect the language and recognize the speech: <|{}|>"


class Qwen2Audio(AudioLanguageModel):
    architectures: ClassVar = {"Qwen2AudioForConditionalGeneration": "AutoModelForSeq2SeqLM"}
    processor_class = "Qwen2AudioProcessor"
    front_ends: ClassVar = {"WhisperFeatureExtractor": windowed_bands}

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        """A prompt that places the audio is the whole text. Any other is asked in its chat."""
        text = self.settings["prompt"] or _PROMPT.format(language)
        if self.processor.audio_token not in text:
            content = [{"type": "audio", "audio_url": ""}, {"type": "text", "text": text}]
            text = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
            )
        return self.processor(text=text, audio=audio, sampling_rate=self.rate, return_tensors="pt")

    def embed_audio(self, module: Any, inputs: Inputs) -> Tensor:
        """Its encoder does not attend to the padding."""
        tower, valid = module.model.audio_tower, inputs["feature_attention_mask"].sum(1, True)
        frames, tokens = tower._get_feat_extract_output_lengths(valid)
        places = torch.arange(tower.config.max_source_positions, device=self.device)
        barred = torch.where(places < frames, 0.0, torch.finfo().min)[:, None, None]
        states = tower(inputs["input_features"], attention_mask=barred).last_hidden_state
        return module.model.multi_modal_projector(states[places[: states.shape[1]] < tokens])
