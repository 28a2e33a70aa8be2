"""What every source of impulse responses offers."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import Generator, Tensor
from torch.nn.utils.rnn import pad_sequence

MAX_RESPONSE_S = 10.0
_NEGLIGIBLE_ENERGY = 1e-6  # 60 dB down, where reverberation ends by convention.


class Rooms(Protocol):
    @property
    def rate(self) -> int: ...

    @property
    def longest_s(self) -> float:
        """No response that `draw` returns is longer."""

    def draw(self, count: int, generator: Generator, *, one_room: bool = False) -> Tensor:
        """float32 [count, samples] of unit energy; with `one_room`, positions in a single room."""

    def describe(self) -> dict[str, Any]:
        """Plain JSON values that identify the source, among them its `name`."""


def unit_energy(responses: Tensor) -> Tensor:
    return responses / responses.norm(dim=-1, keepdim=True)


def stacked(responses: Sequence[Tensor]) -> Tensor:
    """Responses of unlike lengths as one batch, with zeros after the shorter ones."""
    return pad_sequence(list(responses), batch_first=True)


def heard_lengths(responses: Tensor) -> list[int]:
    """Where each tail ends. The model would spend time on every sample after that."""
    remaining = responses.square().flip(1).cumsum(1)
    return (remaining > _NEGLIGIBLE_ENERGY * remaining[:, -1:]).sum(1).tolist()


def without_silent_end(response: Tensor) -> Tensor:
    return response[: heard_lengths(response[None])[0]]
