"""Moonshine, which reads the waveform and begins from a start token alone."""

from typing import ClassVar

from mishear.models.families.encoder_decoders.model import EncoderDecoder


class Moonshine(EncoderDecoder):
    architectures: ClassVar = {"MoonshineForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
