"""Rows of unequal length as one tensor, in a number of operations that does not grow with them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor


def sent(values: Any, device: torch.device) -> Tensor:
    """A tensor, or a list of numbers, on `device`. A copy from the CPU does not wait for it."""
    tensor = values if isinstance(values, Tensor) else torch.tensor(values)
    return tensor.to(device, non_blocking=tensor.is_cpu)


@dataclass(frozen=True)
class Ragged:
    values: Tensor
    """[rows, longest, ...], with zeros after each row's own length."""
    lengths: Sequence[int]

    @classmethod
    def of(cls, rows: Sequence[Tensor]) -> Self:
        first, lengths = rows[0], [len(row) for row in rows]
        gaps = [max(lengths) - length for length in lengths]
        if not any(gaps):
            return cls(torch.stack(list(rows)), lengths)
        zeros = first.new_zeros(sum(gaps), *first.shape[1:]).split(gaps)
        joined = torch.cat(list(itertools.chain.from_iterable(zip(rows, zeros, strict=True))))
        return cls(joined.unflatten(0, (len(rows), -1)), lengths)

    def rows(self) -> Sequence[Tensor]:
        """Views, each of its own length."""
        width = self.values.shape[1]
        sizes = [size for length in self.lengths for size in (length, width - length)]
        return self.values.flatten(0, 1).split(sizes)[::2]

    def row(self, index: int) -> Tensor:
        return self.values[index, : self.lengths[index]]

    def mask(self) -> Tensor:
        """[rows, longest]: true within each row's length."""
        device = self.values.device
        ends = sent(list(self.lengths), device)[:, None]
        return torch.arange(self.values.shape[1], device=device) < ends

    def trimmed(self) -> Self:
        return type(self)(self.values[:, : max(self.lengths)], self.lengths)

    def on_cpu(self) -> Self:
        return type(self)(self.values.cpu(), self.lengths)

    def to(self, device: torch.device) -> Self:
        return type(self)(sent(self.values, device), self.lengths)
