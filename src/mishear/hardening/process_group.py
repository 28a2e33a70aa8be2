"""The processes that train together: one, or those that `accelerate launch` started."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from mishear.errors import import_extra
from mishear.models.loading.load import choose_device

_Item = TypeVar("_Item")


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


class ProcessGroup:
    """Each process has the same weights, and draws audio of its own."""

    def __init__(self, device: str | torch.device | None) -> None:
        self.device, self.rank, self.size = choose_device(device), 0, 1
        self._utils: Any = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            accelerate = import_extra("accelerate", "harden", "training in several processes")
            state = accelerate.PartialState(cpu=self.device.type == "cpu")
            self.device, self.rank = state.device, state.process_index
            self.size, self._utils = state.num_processes, accelerate.utils

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes."""
        if self._utils:
            joined = self._utils.reduce(torch.cat([each.flatten() for each in tensors]), "sum")
            for each, total in zip(
                tensors, joined.split([t.numel() for t in tensors]), strict=True
            ):
                each.copy_(total.view(each.shape) / self.size)

    def gather(self, items: list[_Item]) -> list[_Item]:
        """Every process's items, those of the first first. All wait for each other here."""
        return self._utils.gather_object(items) if self._utils else items

    def from_first(self, work: Callable[[], _Item]) -> _Item:
        """The first process does `work`, and all get its result."""
        return self.gather([work()] if self.rank == 0 else [])[0]
