"""What a search sees of Whisper: teacher forcing, with more or less of the padding computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from mishear.models.base import FORWARD_PASSES, Reading
from mishear.models.families.whisper.network import (
    STAND_IN_SAMPLES,
    Memory,
    Padding,
    WhisperNetwork,
)
from mishear.models.families.whisper.readers import ForcedReader
from mishear.models.families.whisper.spelling import Spelling
from mishear.models.families.whisper.words import WhisperWords

_GUARD_FRAMES = 30  # The 0.6 s of padding next to the clip depend on it most: compute them too.
_ATTENTION_OVERHEAD = 3  # For those frames, and for the scores against the padding, which are kept.


@dataclass(frozen=True)
class WhisperView:
    network: WhisperNetwork
    reader: ForcedReader
    check_length: Callable[[int], None]
    padding: Sequence[Memory] | Literal["own", "computed"]
    """Borrowed from other audio; the clip's own, without a gradient; or part of the pass."""

    @property
    def batch_samples(self) -> int:
        network = self.network
        if isinstance(self.padding, str):  # A short clip takes no less memory than a long one.
            return network.batch_frames() // network.window_frames * STAND_IN_SAMPLES
        return network.batch_frames() * network.frame_samples // _ATTENTION_OVERHEAD

    @property
    def device(self) -> torch.device:
        return self.network.device

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Spelling]) -> Reading:
        self.check_length(max(map(len, clips)))
        return self.reader(self.network.encode(clips, self._kept(clips)), targets)

    def passes(self, samples: int) -> float:
        whole = self.padding == "computed"
        frames = self.network.window_frames if whole else self.computed_frames(samples)
        share = self.network.share(frames, self.reader.context)
        return share + FORWARD_PASSES if self.padding == "own" else share

    def by_word(self) -> WhisperWords:
        return WhisperWords(self)

    def _kept(self, clips: Sequence[Tensor]) -> Padding | None:
        starts = [self.computed_frames(len(clip)) for clip in clips]
        if not isinstance(self.padding, str):
            return Padding(self.padding, starts)
        if self.padding == "computed":
            return None
        return Padding(self.network.padding_of(clips), starts)

    def computed_frames(self, samples: int) -> int:
        network = self.network
        frames = math.ceil(max(samples, STAND_IN_SAMPLES) / network.frame_samples)
        return min(frames + _GUARD_FRAMES, network.window_frames)
