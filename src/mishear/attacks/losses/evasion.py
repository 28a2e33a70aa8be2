"""Keeping an example under a detector's threshold."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mishear.attacks.bounds import norm, unit
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.views import Aim, read
from mishear.defences.alarms import Alarm
from mishear.models.base import SearchOptions
from mishear.ragged import Ragged

_WEIGHTS = (0.2, 8.0)
_RAISE, _LOWER = 1.25, 0.85


@dataclass
class EvasionState:
    weight: float = 0.0
    """The length of the detector's gradient against the model's, since scores have any scale."""


class Evasion:
    """A detector in one search. It is asked only about copies that reach the goal."""

    def __init__(
        self, alarm: Alarm, options: SearchOptions, budget: PassBudget, *, with_gradient: bool
    ) -> None:
        self._alarm, self._budget, detector = alarm, budget, alarm.detector
        self.steered = detector.steered and with_gradient
        self._view = detector.view(options) if self.steered and detector.view else None
        self.state = EvasionState()

    def most_passes(self, samples: int) -> float:
        return self._alarm.detector.passes + (self._view.passes(samples) if self._view else 0)

    def pull(self, copy: Tensor, target: Any, gradient: Tensor) -> Tensor | None:
        """What to add to the model's `gradient` for this copy."""
        if not (self._view and self.state.weight):
            return None
        self._budget.charge(self._view.passes(len(copy)))
        lower = read(Ragged.of([copy]), {0: Aim(self._view, target, lambda loss: loss)}).gradient[0]
        peak = gradient.abs().max()
        length = peak * norm(gradient / peak.where(peak > 0, 1))
        return self.state.weight * length.where(peak > 0, 1) * unit(lower)

    def flags(self, copy: Tensor) -> bool:
        self._budget.charge(self._alarm.detector.passes)
        flagged, weight = self._alarm.flags(copy.detach().cpu()), self.state.weight
        if flagged or weight:
            least, most = _WEIGHTS
            self.state.weight = min(most, max(least, weight * (_RAISE if flagged else _LOWER)))
        return flagged
