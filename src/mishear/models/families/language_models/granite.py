"""IBM's Granite Speech. Its processor has no prompt for transcribing."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from mishear.models.families.language_models.model import AudioLanguageModel
from mishear.models.networks.front_ends import Inputs, htk_bands, scaled_log

# Both are from its model card. A chat template that writes today's date would change a verdict.
_PROMPT = "can you transcribe the speech into a written format?"
_TODAY = "{% macro strftime_now(format) %}April 09, 2025{% endmacro %}"


def stacked_bands(extractor: Any, audio: Tensor) -> Inputs:
    """Log-mel bands, with pairs of frames stacked."""
    bands = scaled_log(htk_bands(audio, **extractor.melspec_kwargs)).mT
    pairs = bands.shape[1] // 2
    return {"input_features": bands[:, : 2 * pairs].reshape(len(audio), pairs, -1)}


class GraniteSpeech(AudioLanguageModel):
    architectures: ClassVar = {
        "GraniteSpeechForConditionalGeneration": "AutoModelForSpeechSeq2Seq",
        "GraniteSpeechPlusForConditionalGeneration": "AutoModelForSpeechSeq2Seq",
    }
    processor_class = "GraniteSpeechProcessor"
    front_ends: ClassVar = {"GraniteSpeechFeatureExtractor": stacked_bands}

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        prompt, place = self.settings["prompt"] or _PROMPT, self.processor.audio_token
        tokenizer = self.processor.tokenizer
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt if place in prompt else place + prompt}],
            chat_template=_TODAY + tokenizer.get_chat_template(self.processor.chat_template),
            add_generation_prompt=True,
            tokenize=False,
        )
        return self.processor(text, audio, return_tensors="pt")

    def embed_audio(self, module: Any, inputs: Inputs) -> Tensor:
        return module.get_audio_features(inputs["input_features"]).pooler_output
