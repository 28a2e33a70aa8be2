"""What hardening trains in Whisper."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.families.whisper.network import LogMel
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.trained_part import TrainedPart

_PADDING_FRAMES = 25  # A cut window keeps 0.5 s of the silence that follows a clip.


class WhisperEncoder(TrainedPart):
    """The encoder. The decoder stays as it is, so the encoder's states are what must hold."""

    damped = False
    whole_every = 8

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        super().__init__(model.network.model.encoder, model.network.device, dtype)
        self._log_mel = LogMel(model.extractor, self.device)
        self._window_frames = model.network.config.max_source_positions
        self._frame_samples = model.extractor.n_samples // self._window_frames

    def forward(self, clips: Sequence[Tensor], whole: bool) -> Tensor:
        """The stock encoder refuses any window but the whole one."""
        needed = math.ceil(max(map(len, clips)) / self._frame_samples) + _PADDING_FRAMES
        frames = self._window_frames if whole else min(needed, self._window_frames)
        features, encoder = (
            self._log_mel(self._audio(clips, frames * self._frame_samples)),
            self.part,
        )
        with self._rounding():
            hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(features))))
            hidden = (hidden.mT + encoder.embed_positions.weight[:frames]).contiguous()
            for layer in encoder.layers:
                hidden = layer(hidden, None)
            return encoder.layer_norm(hidden).float()

    def distance(self, heard: Tensor, meant: Tensor) -> Tensor:
        return (heard - meant).square().mean(-1).sum(-1)
