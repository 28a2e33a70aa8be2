"""A channel turns audio into what a microphone would get."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from torch import Generator, Tensor

Step: TypeAlias = Callable[[Tensor, Generator], Tensor]
"""Maps copies of one clip, float32 [copies, samples] on the CPU, to [copies, samples or more].

A step is differentiable, leaves its input alone, and draws only from the generator it is given.
"""


class DrawnStep:
    """A step that draws on the CPU and then only computes, so a batch can share it on a device."""

    def draw(self, count: int, samples: int, generator: Generator) -> tuple[Tensor, ...]:
        """For `count` copies of one clip. Each is [count, any length], and may be zero-padded."""
        raise NotImplementedError

    def apply(self, copies: Tensor, *drawn: Tensor) -> Tensor:
        raise NotImplementedError

    def added_samples(self, *drawn: Tensor) -> int:
        return 0

    def __call__(self, copies: Tensor, generator: Generator) -> Tensor:
        return self.apply(copies, *self.draw(len(copies), copies.shape[1], generator))


@dataclass(frozen=True)
class Channel:
    """Steps applied in order, each drawn anew at every call."""

    steps: tuple[Step, ...]
    extra_s: float = 0.0
    """The most by which the steps lengthen a clip."""
    description: Mapping[str, Any] = field(default_factory=lambda: {"name": "custom"})
    """Plain JSON values that identify the channel; results store them."""

    def __call__(self, copies: Tensor, generator: Generator) -> Tensor:
        for step in self.steps:
            copies = step(copies, generator)
        return copies
