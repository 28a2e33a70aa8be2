"""When a search through a channel takes a step without it."""

from dataclasses import dataclass

from mishear.attacks.loop.back_off import BackOff
from mishear.attacks.problem import Feedback

_LAGGING_LOSS = 1.5  # Times the recent mean.


@dataclass
class DrySteps(BackOff):
    """They are rare while they do no worse than the others, and frequent while they lag.

    A channel that removes a band, as the telephone does, gives no gradient there. Only dry steps
    can then overcome the speech in that band.
    """

    shortest_pause_steps, longest_pause_steps = 3, 12
    due_step: int = longest_pause_steps - 1
    pause_steps: int = longest_pause_steps

    def learn(self, step: int, feedback: Feedback, recent_loss: float) -> None:
        lags = not feedback.success_share and feedback.loss > _LAGGING_LOSS * recent_loss
        self.postpone(step, went_well=not lags)
