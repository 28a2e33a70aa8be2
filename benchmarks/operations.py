"""What a step asks of the processor and the device, around a model that costs next to nothing."""

import statistics
import string
import time
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import mishear
from mishear.models.families.ctc.model import CtcView
from mishear.ragged import Ragged

_FRAME = 320


class Counter(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += 1
        return operation(*args, **(kwargs or {}))


class FreeModel(mishear.CtcModel):
    """One matrix, which takes a whole batch at once as a model on a GPU does."""

    def __init__(self) -> None:
        tokens = ["_", "|", *string.ascii_lowercase]
        self._matrix = torch.randn(_FRAME, len(tokens), generator=torch.Generator().manual_seed(0))
        super().__init__(self._logits, tokens)

    def _logits(self, audio: Tensor) -> Tensor:
        return (
            audio[:, : audio.shape[1] // _FRAME * _FRAME].unflatten(1, (-1, _FRAME)) @ self._matrix
        )

    def search_views(self, options: mishear.SearchOptions) -> list[mishear.SearchView]:
        def logits(clips: Sequence[Tensor]) -> Sequence[Tensor]:
            frames = [len(clip) // _FRAME for clip in clips]
            return Ragged(self._logits(Ragged.of(clips).values), frames).rows()

        return [CtcView(logits, self._alphabet, batch_samples=10**9)]


def cost(clips: Sequence[mishear.Audio], target: str, **keys: object) -> tuple[float, float]:
    """A clip's step: its mean operations, and its processor time in ms."""

    def per_step(read) -> float:
        seen = []
        mishear.attack_many(
            FreeModel(),
            clips,
            target,
            steps=17,  # Rooms are made for 16 steps at a time.
            trials=1,
            progress=lambda index, _: index or seen.append(read()),
            **keys,
        )
        return statistics.fmean(b - a for a, b in pairwise(seen)) / len(clips)

    with Counter() as counter:
        operations = per_step(lambda: counter.operations)
    return operations, 1000 * per_step(time.process_time)
