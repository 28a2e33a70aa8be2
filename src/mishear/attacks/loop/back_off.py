"""When a search repeats a side task: often while that goes badly, ever more rarely otherwise."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass
class BackOff:
    due_step: int = 0
    pause_steps: int = 1
    shortest_pause_steps: ClassVar[int]
    longest_pause_steps: ClassVar[int]

    def due(self, step: int) -> bool:
        return step >= self.due_step

    def postpone(self, step: int, *, went_well: bool) -> None:
        longer = min(self.pause_steps + self.shortest_pause_steps, self.longest_pause_steps)
        self.pause_steps = longer if went_well else self.shortest_pause_steps
        self.due_step = step + self.pause_steps
