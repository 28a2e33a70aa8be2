"""The fast recipe's numbers that no recipe sets. docs/method.md gives the reasons."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tuning:
    # The radius, in dB against the speech's plain norm.
    start_db: float = -26.0
    opening_db: float = 30.0
    """How much it grows in a whole round without any success."""
    success_share: float = 0.35
    """It settles where this share of the steps succeed."""
    stride_db: tuple[float, float] = (0.3, 2.0)
    """How far apart its moves after a success and after a failure are, at the least and most."""
    strides_db_a_round: float = 100.0
    slack_db: float = 1.0
    """By how much it may exceed δ's norm, once there is a success or after `settling_steps`."""
    settling_steps: int = 30

    # The length of a step.
    last_pace: float = 0.15
    full_steps: float = math.inf
    """After this many, steps shrink as the root of their number."""
    warm_up_steps: int = 5

    # Its direction.
    power_decay: float = 0.95
    power_floor: float = 0.01
    weight_exponent: float = -0.7
    loudness_exponent: float = 0.2
    loudness_floor: float = 1e-3
    norm_exponents: tuple[float, float] = (0.7, 0.3)
    """A gradient is divided by its own norm and by the usual one, to these powers."""
    steepest: float = 3.0
    """No gradient counts for more than this many usual ones."""
    usual_weight: float = 0.1

    # Turning the speech down.
    patience: float = 0.35
    """The share of a round after which a search with under `stuck_success` counts as stuck."""
    stuck_success: float = 0.2
    recent_weight: float = 0.05
    deepest_cut_db: float = 3.0
    """Without a limit, a stuck search erases the speech and says the target."""


DRY = Tuning()


def through_a_channel(success_share: float) -> Tuning:
    """Gradients from single draws average out only as steps shrink."""
    return replace(
        DRY,
        start_db=-13.0,
        opening_db=16.0,
        success_share=success_share,
        stride_db=(1.5, 2.0),
        full_steps=100,
    )
