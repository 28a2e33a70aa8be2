"""The fast recipe's rule for its radius and for the length of its steps.

The radius opens until a first success, and then settles at a share of successes. Without a
channel the rule never looks at a budget of ordinary size, so a larger one continues a smaller one.
"""

import math
from dataclasses import dataclass

from mishear.attacks.methods.tuning import Tuning
from mishear.attacks.problem import Feedback


@dataclass
class RadiusState:
    radius_db: float
    """Bounds δ's weighted norm, against the speech's plain norm."""
    count: int = 0
    share_done: float = 0.0
    opening_steps: float = 0.0
    recent_success: float = 0.0
    succeeded: bool = False
    ceiling_db: float = math.inf
    failures: float = 0.0
    """Since the first success."""
    failures_in_a_row: int = 0
    successes_in_a_row: int = 0
    trust: float = 1.0
    loss: float = math.inf
    closely: bool = False
    """Whether it wants a gradient that is damped less."""


def steer(
    state: RadiusState, tuning: Tuning, feedback: Feedback, delta_db: float, headroom_db: float = 0
) -> float:
    """Move the radius by what a step showed, and give the next step size, from 0 to 1."""
    state.count += 1
    if state.count == 1:
        state.share_done = feedback.share_done
        state.radius_db = delta_db if math.isfinite(delta_db) else state.radius_db
    haste = max(1.0, tuning.hurried_steps * (feedback.share_done - state.share_done))
    state.share_done = feedback.share_done
    _take_stock(state, tuning, feedback)
    step_size = _step_size(state, tuning)
    if state.succeeded:
        state.ceiling_db = min(state.ceiling_db, state.radius_db + tuning.regress_db)
        strides = step_size**tuning.stride_exponent * min(haste, 2.0)
        state.radius_db += strides * _hastened(
            state, tuning, _stride_db(tuning, feedback, step_size)
        )
        state.radius_db = min(state.radius_db, state.ceiling_db)
    else:
        state.radius_db += tuning.opening_db * math.log1p(
            haste / (tuning.opening_steps + state.opening_steps)
        )
        state.opening_steps += haste
    # A radius that δ does not reach, as under an SNR bound, only makes the steps too long.
    if math.isfinite(delta_db) and (state.succeeded or state.count > tuning.settling_steps):
        state.radius_db = min(state.radius_db, delta_db + tuning.slack_db)
    return step_size * _caution(state, tuning, headroom_db)


def _take_stock(state: RadiusState, tuning: Tuning, feedback: Feedback) -> None:
    share = feedback.success_share
    trust = state.trust * tuning.trust_factors[feedback.loss < state.loss]
    state.trust = 1.0 if state.succeeded else min(1.0, max(tuning.least_trust, trust))
    state.loss = feedback.loss
    state.recent_success += tuning.recent_weight * (share - state.recent_success)
    state.failures_in_a_row = 0 if share else state.failures_in_a_row + 1
    if not state.succeeded:
        state.succeeded = state.recent_success > tuning.first_success_share
    elif state.failures_in_a_row > tuning.lost_steps:
        state.failures *= tuning.reheating
    else:
        state.failures += 1 - share
    state.closely |= _finishing(state, tuning) or state.trust <= tuning.least_trust


def _finishing(state: RadiusState, tuning: Tuning) -> bool:
    return state.succeeded or state.opening_steps >= tuning.rough_steps


def _step_size(state: RadiusState, tuning: Tuning) -> float:
    last = tuning.last_step_size
    cosine = last + (1 - last) * math.cos(math.pi * state.share_done / 2) ** 2
    cooled = state.opening_steps / tuning.cooling_steps + state.failures / tuning.cooling_failures
    return state.trust * cosine / math.sqrt(1 + cooled)


def _caution(state: RadiusState, tuning: Tuning, headroom_db: float) -> float:
    """Long steps would throw a success away again, and a less damped gradient holds less far."""
    if not _finishing(state, tuning):
        return 1.0
    excess_db = max(0.0, state.radius_db - headroom_db - tuning.longest_db)
    return tuning.close_rate * 10 ** (-excess_db / 20)


def _stride_db(tuning: Tuning, feedback: Feedback, step_size: float) -> float:
    """Quieter after a success, and louder after a failure."""
    with_long_steps, at_rest = tuning.success_shares
    miss = at_rest + (with_long_steps - at_rest) * step_size**2 - feedback.success_share
    sure = miss < 0 and feedback.loss < tuning.sure_loss
    return tuning.stride_db * miss * (tuning.sure_strides if sure else 1)


def _hastened(state: RadiusState, tuning: Tuning, stride_db: float) -> float:
    """Where nearly all steps are to succeed, a success moves little, however loud the example.

    The failure that ends a long run is hastened too, so the radius rests where it would.
    """
    winning = state.successes_in_a_row >= tuning.winning_steps
    state.successes_in_a_row = state.successes_in_a_row + 1 if stride_db < 0 else 0
    return stride_db * (tuning.winning_strides if winning else 1)
