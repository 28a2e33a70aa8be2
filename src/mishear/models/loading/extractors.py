"""Granite's feature extractors, for where torchaudio is absent: transformers' own need it.

Each has the name, the settings and the output of the one that it stands for, so a folder that it is
saved in loads anywhere. They take one clip.
"""

from typing import Any

import torch
from transformers import BatchFeature, SequenceFeatureExtractor

from mishear.models.families.ctc.front_ends import granite_bands
from mishear.models.families.language_models.granite import stacked_bands

_BANDS = {"sampling_rate": 16_000, "n_fft": 512, "win_length": 400, "hop_length": 160}


class GraniteSpeech5FeatureExtractor(SequenceFeatureExtractor):
    model_input_names = ["input_features", "attention_mask"]  # noqa: RUF012  As in its base.

    def __init__(self, **settings: Any) -> None:
        own = {"num_mel_bins": 80, "delta_win_length": 3, "logmel_floor_db": 8.0}
        super().__init__(**_BANDS | own | {"feature_size": 320, "padding_value": 0.0} | settings)

    def __call__(self, clip: Any, **_: Any) -> BatchFeature:
        return BatchFeature(granite_bands(self, torch.as_tensor(clip).reshape(1, -1)))


class GraniteSpeechFeatureExtractor(SequenceFeatureExtractor):
    model_input_names = ["input_features"]  # noqa: RUF012

    def __init__(
        self, projector_window_size: int = 15, projector_downsample_rate: int = 5, **settings: Any
    ) -> None:
        super().__init__(**_BANDS | {"feature_size": 80, "padding_value": 0.0} | settings)
        self.projector_window_size = projector_window_size
        self.projector_downsample_rate = projector_downsample_rate
        sizes = {key: getattr(self, key) for key in ("n_fft", "win_length", "hop_length")}
        sizes |= {"sample_rate": self.sampling_rate, "n_mels": settings.get("n_mels", 80)}
        self.melspec_kwargs = settings.get("melspec_kwargs", sizes)

    def __call__(self, clips: Any, **_: Any) -> BatchFeature:
        clip = torch.as_tensor(clips[0] if isinstance(clips, list) else clips)
        inputs = stacked_bands(self, clip.reshape(1, -1))
        windows = -(-inputs["input_features"].shape[1] // self.projector_window_size)
        tokens = windows * (self.projector_window_size // self.projector_downsample_rate)
        mask = torch.ones(1, tokens, dtype=torch.bool)
        return BatchFeature(inputs | {"audio_embed_sizes": [tokens], "input_features_mask": mask})


WITHOUT_TORCHAUDIO = {
    each.__name__: each for each in (GraniteSpeech5FeatureExtractor, GraniteSpeechFeatureExtractor)
}
