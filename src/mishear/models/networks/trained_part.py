"""The part of a network that hardening trains, and the two losses on its output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Output:
    values: Tensor
    """Float32 [clips, frames, width], on the network's device."""
    log_counts: Tensor | None = None
    """[frames]: for how many frames of a padded window each stands."""


class TrainedPart(nn.Module):
    """Maps CPU clips of any lengths, and a seed, to their `Output`.

    The seed draws an approximation, if the family has a cheaper one; with None there is none.
    """

    damped: bool
    """Whether the damped gradient gives the stronger attack."""
    whole_every: int | None = None
    """If the model pads its input to a window: one step in so many computes all of it."""
    transcript_weight: float
    """Of the transcript's loss, beside a distance of weight 1."""
    rate_times_width: float
    """The usual learning rate, times the network's width: a wider one takes smaller steps."""

    def __init__(self, part: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.part: Any = part
        self.device, self.dtype = device, dtype

    def distance(self, heard: Output, meant: Output) -> Tensor:
        """Summed over clips and frames."""
        raise NotImplementedError

    def read(self, heard: Output) -> list[str]:
        """Each clip's greedy transcript, in the model's own case and punctuation."""
        raise NotImplementedError

    def transcript_loss(self, heard: Output, texts: Sequence[str]) -> Tensor:
        """The negative log-likelihood of texts in that style, summed over clips and tokens."""
        raise NotImplementedError

    def rate_factor(self, name: str) -> float:
        """By how much the weight of this name learns faster than the others; at 0 it stays."""
        return 1.0

    def unfreeze(self) -> None:
        """All but a table of positions, which is a fixed function and is not learnt."""
        for name, weight in self.part.named_parameters():
            weight.requires_grad_("embed_positions" not in name)

    def _audio(self, clips: Sequence[Tensor], samples: int) -> Tensor:
        audio = pad_sequence(list(clips), batch_first=True).to(self.device)
        return functional.pad(audio, (0, samples - audio.shape[1]))

    def _rounding(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
