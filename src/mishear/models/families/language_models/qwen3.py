"""Qwen3-ASR. Its answer begins with the language, which the prompt writes for it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import pad

from mishear.models.decoding.words import Tokens
from mishear.models.families.language_models.model import AudioLanguageModel
from mishear.models.networks.front_ends import Inputs, whisper_bands
from mishear.text import normalise


def _chunked_bands(extractor: Any, audio: Tensor) -> Inputs:
    """Whisper's features of the clip alone, filled up to whole chunks of the encoder."""
    bands = whisper_bands(extractor, pad(audio, (0, max(0, extractor.min_length - audio.shape[1]))))
    return {"input_features": pad(bands, (0, -bands.shape[2] % (2 * extractor.n_window)))}


class Qwen3Asr(AudioLanguageModel):
    architectures: ClassVar = {"Qwen3ASRForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    processor_class = "Qwen3ASRProcessor"
    front_ends: ClassVar = {"Qwen3ASRFeatureExtractor": _chunked_bands}

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        return self.processor.apply_transcription_request(audio, language, self.settings["prompt"])

    def text(self, tokens: Tokens) -> str:
        return normalise(self.processor.decode(list(tokens), return_format="transcription_only"))
