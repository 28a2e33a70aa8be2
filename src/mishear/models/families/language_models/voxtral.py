"""Mistral's Voxtral, whose processor leaves its prompts to the library mistral-common."""

import base64
import io
from collections.abc import Mapping
from typing import Any, ClassVar

import soundfile

from mishear.models.families.language_models.model import AudioLanguageModel, windowed_bands


class Voxtral(AudioLanguageModel):
    architectures: ClassVar = {"VoxtralForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    processor_class = "VoxtralProcessor"
    extra = ("mistral_common", "voxtral")
    front_ends: ClassVar = {"WhisperFeatureExtractor": windowed_bands}

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        """Its mode for transcribing takes no prompt, so one is asked in its chat."""
        if (prompt := self.settings["prompt"]) is None:
            return self.processor.apply_transcription_request(
                audio, self.name, language, sampling_rate=self.rate, format=["WAV"]
            )
        soundfile.write(file := io.BytesIO(), audio, self.rate, format="WAV")
        sound = {"type": "audio", "base64": base64.b64encode(file.getvalue()).decode()}
        content = [sound, {"type": "text", "text": prompt}]
        return self.processor.apply_chat_template([{"role": "user", "content": content}])
