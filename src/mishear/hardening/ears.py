"""The part of each family that is trained, and how far two of its outputs lie apart."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mishear.models.families.whisper.network import LogMel
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import checked_front_end

_PADDING_FRAMES = 25  # A cut window keeps 0.5 s of the silence that follows a clip.
_LEAST_S = 0.5  # Shorter audio may leave a CTC model no frame.


class Ear(nn.Module):
    """Maps CPU clips of any lengths to float32 [clips, frames, width] on the network's device."""

    damped: bool
    """Whether the damped gradient gives the stronger attack."""
    whole_every: int | None = None
    """If the model pads its input to a window: one step in so many computes all of it."""

    def __init__(self, part: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.part: Any = part
        self.device, self.dtype = device, dtype

    def distance(self, heard: Tensor, meant: Tensor) -> Tensor:
        """[clips], summed over frames."""
        raise NotImplementedError

    def _audio(self, clips: Sequence[Tensor], samples: int) -> Tensor:
        audio = pad_sequence(list(clips), batch_first=True).to(self.device)
        return functional.pad(audio, (0, samples - audio.shape[1]))

    def _rounding(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)


class WhisperEar(Ear):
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


class CtcEar(Ear):
    """The whole network, up to each frame's log-probabilities."""

    damped = True

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        super().__init__(model.network, model.network.device, dtype)
        self._front_end = checked_front_end(model.extractor, model.name)
        self._least_samples = round(_LEAST_S * model.extractor.sampling_rate)

    def forward(self, clips: Sequence[Tensor], whole: bool) -> Tensor:
        inputs = self._front_end(self._audio(clips, max(self._least_samples, *map(len, clips))))
        with self._rounding():
            logits = self.part(**inputs).logits
        return logits.float().log_softmax(-1)

    def distance(self, heard: Tensor, meant: Tensor) -> Tensor:
        return functional.kl_div(heard, meant, reduction="none", log_target=True).sum((1, 2))
