"""The last resort of a search whose decoder, such as a beam search, keeps refuting its view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mishear.models.base import Reading, Recogniser, SearchView


@dataclass(frozen=True)
class DecodingView:
    """The loss of `view` with the transcripts of the real decoder."""

    view: SearchView
    model: Recogniser
    batch_samples: int = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        transcripts = [self.model.transcribe(clip.detach()) for clip in clips]
        return Reading(self.view(clips, targets).losses, transcripts)

    def passes(self, samples: int) -> float:
        return self.view.passes(samples) + self.model.transcribe_passes
