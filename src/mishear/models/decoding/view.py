"""Search views of models that have a decoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.models.base import Reading, Recogniser, SearchView
from mishear.models.words import anchored, by_word

ReadClip: TypeAlias = Callable[[Tensor, Any], tuple[Tensor, str]]
"""From a clip and its target to the loss, or each word's, and the transcript."""


@dataclass(frozen=True)
class ClipView:
    """Reads one clip at a time."""

    read: ReadClip
    read_words: ReadClip
    cost_passes: float = 1.0
    decoder: Recogniser | None = None
    """Asked for the transcripts, if `read_words` cannot tell them."""
    batch_samples = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        losses, transcripts = zip(*map(self.read, clips, targets), strict=True)
        joined = pad_sequence(list(losses), True) if losses[0].ndim else torch.stack(losses)
        return Reading(joined, list(transcripts))

    def passes(self, samples: int) -> float:
        return self.cost_passes

    def by_word(self) -> SearchView:
        words = replace(self, read=self.read_words)
        return DecodingView(words, self.decoder) if self.decoder else words


@dataclass(frozen=True)
class DecodingView:
    """The loss of `view` with the transcripts of the real decoder.

    The last resort of a search whose decoder, such as a beam search, keeps refuting its view.
    """

    view: SearchView
    model: Recogniser
    batch_samples: int = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        transcripts = [self.model.transcribe(clip.detach()) for clip in clips]
        return Reading(self.view(clips, targets).losses, transcripts)

    def passes(self, samples: int) -> float:
        return self.view.passes(samples) + self.model.transcribe_passes

    def by_word(self) -> SearchView | None:
        words = by_word(self.view)
        return (
            words if words is None or isinstance(words, DecodingView) else replace(self, view=words)
        )

    def anchored(self, target: Any, clean: Tensor) -> Any:
        return anchored(self.view, target, clean)
