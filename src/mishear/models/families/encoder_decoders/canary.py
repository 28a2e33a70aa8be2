"""NVIDIA's Canary: Parakeet's encoder, and a prompt that names the language."""

from collections.abc import Mapping
from typing import Any, ClassVar

from mishear.models.families.encoder_decoders.model import CONTROLLED_SETTINGS, EncoderDecoder
from mishear.models.networks.front_ends import nemo_bands


class Canary(EncoderDecoder):
    architectures: ClassVar = {"CanaryForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    processor_class = "CanaryProcessor"
    front_ends: ClassVar = {"ParakeetFeatureExtractor": nemo_bands}
    settings_table = CONTROLLED_SETTINGS
    masks_its_padding = True

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        punctuation = self.settings["punctuation"]
        return self.processor.apply_transcription_request(audio, language, punctuation=punctuation)
