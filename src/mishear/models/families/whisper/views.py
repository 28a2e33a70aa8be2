"""What a search sees of Whisper: teacher forcing, with more or less of the padding computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.models.base import FORWARD_PASSES, Reading
from mishear.models.decoding.teacher_forcing import forced_transcript
from mishear.models.families.whisper.network import (
    STAND_IN_SAMPLES,
    Heard,
    Memory,
    Padding,
    WhisperNetwork,
)
from mishear.models.families.whisper.spelling import Speller, Spelling

_GUARD_FRAMES = 30  # The 0.6 s of padding next to the clip depend on it most: compute them too.
_MOST_RESPELLINGS = 16
_IGNORED = -100


@dataclass(frozen=True)
class _Try:
    loss: Tensor
    chosen: Sequence[int]
    spelling: Spelling

    def rank(self) -> tuple[bool, float]:
        """A spelling that greedy decoding writes comes first; failing that, the likeliest."""
        return tuple(self.chosen) != self.spelling.tokens, self.loss.item()


@dataclass(frozen=True)
class ForcedReader:
    """Teacher forcing under the rules of `generate`, in the model's own style of writing."""

    network: WhisperNetwork
    prompt: Sequence[int]
    speller: Speller
    suppression: Tensor
    context: int
    """How many tokens of the prompt are the user's."""

    def __call__(self, memories: Sequence[Heard], targets: Sequence[Spelling]) -> Reading:
        spellings = list(targets)
        tries: list[list[_Try]] = [[] for _ in spellings]
        for _ in range(_MOST_RESPELLINGS):
            losses, chosen = self._force(memories, [spelling.tokens for spelling in spellings])
            for past, now in zip(tries, map(_Try, losses.cpu(), chosen, spellings), strict=True):
                past.append(now)
            followed = list(map(self.speller.follow, spellings, chosen))
            if followed == spellings:
                break
            spellings = followed
        best = [min(past, key=_Try.rank) for past in tries]
        read = self.speller.read
        transcripts = [forced_transcript(each.chosen, each.spelling.tokens, read) for each in best]
        return Reading(torch.stack([each.loss for each in best]), transcripts)

    def _force(
        self, memories: Sequence[Heard], targets: Sequence[Sequence[int]]
    ) -> tuple[Tensor, list[list[int]]]:
        """Each target's loss, and the token that wins at each of its positions."""
        rows = [torch.tensor([*self.prompt, *target]) for target in targets]
        tokens = pad_sequence(rows, True, _IGNORED).to(self.network.device)
        first = len(self.prompt) - 1
        fed = tokens.clamp(min=0)
        states = self.network.decode(memories, fed[:, :-1], first)
        logits = self.network.logits(states, fed[:, first + 1 :])
        later = torch.arange(logits.shape[1], device=logits.device).clamp(max=1)
        logits = logits + self.suppression[later]
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, first + 1 :].flatten(), reduction="none"
        )
        winners = zip(logits.argmax(-1).tolist(), targets, strict=True)
        return losses.view(len(rows), -1).sum(1), [row[: len(target)] for row, target in winners]


@dataclass(frozen=True)
class WhisperView:
    network: WhisperNetwork
    reader: ForcedReader
    check_length: Callable[[int], None]
    padding: Sequence[Memory] | Literal["own", "computed"]
    """Borrowed from other audio; the clip's own, without a gradient; or part of the pass."""

    @property
    def batch_samples(self) -> int:
        return self.network.batch_clips() * STAND_IN_SAMPLES  # A short clip takes no less memory.

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Spelling]) -> Reading:
        self.check_length(max(map(len, clips)))
        return self.reader(self.network.encode(clips, self._kept(clips)), targets)

    def passes(self, samples: int) -> float:
        whole = self.padding == "computed"
        frames = self.network.window_frames if whole else self.computed_frames(samples)
        share = self.network.share(frames, self.reader.context)
        return share + FORWARD_PASSES if self.padding == "own" else share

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
