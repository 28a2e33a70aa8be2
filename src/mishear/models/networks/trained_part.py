"""The part of a network that hardening trains, and how far two of its outputs lie apart."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


class TrainedPart(nn.Module):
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

    def unfreeze(self) -> None:
        """All but a table of positions, which is a fixed function and is not learnt."""
        for name, weight in self.named_parameters():
            weight.requires_grad_("embed_positions" not in name)

    def _audio(self, clips: Sequence[Tensor], samples: int) -> Tensor:
        audio = pad_sequence(list(clips), batch_first=True).to(self.device)
        return functional.pad(audio, (0, samples - audio.shape[1]))

    def _rounding(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
