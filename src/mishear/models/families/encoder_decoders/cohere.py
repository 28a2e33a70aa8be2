"""Cohere Transcribe: a conformer, and a prompt that names the language."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.families.encoder_decoders.model import CONTROLLED_SETTINGS, EncoderDecoder
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import Inputs, nemo_bands
from mishear.ragged import sent


def _dithered_bands(extractor: Any, audio: Tensor) -> Inputs:
    """The extractor seeds its noise with the clip's length."""
    samples = audio.shape[1]
    noise = torch.randn(samples, generator=torch.Generator().manual_seed(samples))
    return nemo_bands(extractor, audio + extractor.dither * sent(noise, audio.device))


class Cohere(EncoderDecoder):
    architectures: ClassVar = {"CohereAsrForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    processor_class = "CohereAsrProcessor"
    front_ends: ClassVar = {"CohereAsrFeatureExtractor": _dithered_bands}
    settings_table = CONTROLLED_SETTINGS
    masks_its_padding = seeds_its_dither = True

    def __init__(self, parts: Pretrained) -> None:
        extractor = parts.extractor  # It cuts longer audio into pieces.
        self.max_samples = round(extractor.max_audio_clip_s * extractor.sampling_rate)
        super().__init__(parts)

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        punctuation = self.settings["punctuation"]
        return self.processor(audio, language, punctuation=punctuation, sampling_rate=self.rate)
