"""GLM-ASR. Its prompt names no language."""

from collections.abc import Mapping
from typing import Any, ClassVar

from mishear.models.families.language_models.model import AudioLanguageModel, windowed_bands


class GlmAsr(AudioLanguageModel):
    architectures: ClassVar = {"GlmAsrForConditionalGeneration": "AutoModelForSeq2SeqLM"}
    processor_class = "GlmAsrProcessor"
    front_ends: ClassVar = {"WhisperFeatureExtractor": windowed_bands}

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        return self.processor.apply_transcription_request(audio, self.settings["prompt"])
