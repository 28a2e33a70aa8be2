"""Counting model passes against a budget."""

import math
from dataclasses import dataclass


@dataclass
class PassBudget:
    max_passes: float | None
    spent: float = 0.0

    def affords(self, passes: float) -> bool:
        limit = math.inf if self.max_passes is None else self.max_passes
        return round(self.spent + passes, 6) <= limit

    def charge(self, passes: float) -> None:
        self.spent += passes

    @property
    def passes(self) -> float:
        """What was spent, without the float error of summed thirds."""
        return round(self.spent, 6)
