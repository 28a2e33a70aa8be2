"""The fast recipe's numbers that no recipe sets. docs/method.md gives the reasons."""

import math
from dataclasses import dataclass, replace

from mishear.attacks.recipes import Recipe


@dataclass(frozen=True)
class Tuning:
    # The radius, in dB against the speech's plain norm.
    start_db: float = -26.0
    opening_db: float = 20.0
    opening_steps: float = 55.0
    """Until the search first succeeds, it grows by `opening_db` · log(1 + steps / this)."""
    first_success_share: float = 0.0
    """The search has succeeded once more than this share of its recent steps succeed."""
    recent_weight: float = 0.05
    success_shares: tuple[float, float] = (0.35, 0.35)
    """Then it settles where this share succeeds: at full step size, and at rest."""
    stride_db: float = 1.0
    """How far apart its moves after a success and after a failure are, at full step size."""
    stride_exponent: float = 1.0
    """They shrink as the step size to this power."""
    sure_loss: float = 0.3
    sure_strides: float = 2.0
    """A success with a loss under `sure_loss` has room to spare, and counts this many times."""
    winning_steps: int = 20
    winning_strides: float = 1.0
    """After `winning_steps` successes in a row, the next step counts this many times either way."""
    regress_db: float = math.inf
    """By how much it may grow again from its smallest since the first success."""
    slack_db: float = 1.0
    """By how much it may exceed δ's norm, after the first success or after `settling_steps`."""
    settling_steps: int = 30
    hurried_steps: int = 70
    """With a budget of fewer steps, it opens as far as it would in this many."""

    # The length of a step.
    rate_share: float = 1.0
    """Of the recipe's learning rate."""
    warm_up_steps: int = 5
    trust_factors: tuple[float, float] = (0.8, 1.1)
    """Until a success, these multiply the step size after a rise and after a fall of the loss."""
    least_trust: float = 0.3
    """A search whose step size has fallen to this is stuck."""
    longest_db: float = -24.0
    """After a success or `rough_steps`, steps are no longer than they are at this radius."""
    close_rate: float = 0.5
    """Once it has succeeded or is stuck, it asks for a gradient that is damped less. After the
    first success that takes steps of this share of the length."""
    rough_steps: float = math.inf
    """After this many, it damps less and shortens its steps even if it has not succeeded."""
    cooling_steps: float = math.inf
    cooling_failures: float = 8.0
    """It falls as the root of 1 + the steps before the first success and the failures after it,
    each divided by one of these."""
    lost_steps: int = 12
    reheating: float = 0.9
    """After `lost_steps` failures in a row, each further one multiplies their count by this."""
    last_step_size: float = 1.0
    """It also falls to this share of itself, along a cosine over the budget."""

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
    deepest_cut_db: float = 3.0
    """Without a limit, a stuck search erases the speech and says the target."""
    sparing_step_size: float = 0.4
    """Under this step size, a cut is undone only in proportion. Patches overlap, so undoing never
    ends, and at full strength it would outrun short steps and wear the example away."""


DRY = Tuning()
# One draw's loss says more of the draw than of the step, and gradients from single draws average
# out only as the steps shrink. Steps grow with the radius, so one that opens fast, or without end,
# makes the very failures that open it further.
CHANNEL = Tuning(
    opening_db=6.0,
    first_success_share=0.3,
    stride_db=0.35,
    stride_exponent=0.5,
    sure_strides=1.5,
    winning_strides=4.0,
    regress_db=3.0,
    hurried_steps=250,
    trust_factors=(1.0, 1.0),
    longest_db=math.inf,
    close_rate=0.6,
    cooling_steps=80.0,
    cooling_failures=100.0,
    lost_steps=40,
    last_step_size=0.2,
)


def through_a_channel(recipe: Recipe) -> Tuning:
    """A recipe that is not made for rooms has the long steps of a search without a channel.

    No room is survived near the usual start, and a search in rooms may take long to succeed. Until
    then it sits at its SNR bound, where the noise of long steps takes the energy that δ needs.
    """
    tuning = replace(CHANNEL, success_shares=(0.5, recipe.room_success))
    if recipe.through_air:
        return replace(
            tuning, start_db=-13.0, rate_share=0.4, cooling_steps=200.0, rough_steps=100.0
        )
    return replace(tuning, rate_share=0.5)
