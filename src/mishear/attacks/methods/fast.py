"""The fast recipe's step: a preconditioned move in the STFT, inside a radius that adapts.

The radius bounds δ's weighted norm, in dB against the speech's plain norm. docs/method.md gives
the reasons.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from torch import Tensor

from mishear.attacks.methods.tuning import Tuning
from mishear.attacks.patches import (
    TINY,
    level_part,
    power,
    shrunk,
    size_db,
    smoothed,
    unit_mean,
    with_shallow_cuts,
)
from mishear.attacks.problem import Feedback, Problem


@dataclass
class SpectralState:
    mean: Tensor
    power: Tensor
    weights: Tensor
    radius_db: float
    usual_norm: float = 0.0
    round_share: float = 0.0
    count: int = 0
    recent_success: float = 0.0
    has_succeeded: bool = False
    sparing: bool = True


class SpectralStepper:
    def __init__(self, problem: Problem, tuning: Tuning) -> None:
        self._problem, self._tuning = problem, tuning
        self._speech = problem.masking.stft(problem.original)
        speech, weights = power(self._speech), problem.penalty.weights
        loudness = unit_mean(smoothed(speech)) + tuning.loudness_floor
        self._loudness = loudness**tuning.loudness_exponent
        radius_db = tuning.start_db + problem.penalty.headroom_db
        if problem.start.any():
            radius_db = size_db(problem.masking.stft(problem.start), weights)
        self.state = SpectralState(0 * self._speech, 0 * speech, weights, radius_db)
        self._prior: tuple[Tensor, Tensor] | None = None

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Tensor:
        state, recipe, masking = self.state, self._problem.recipe, self._problem.masking
        spectrum = masking.stft(feedback.delta)
        state.count += 1
        pace = self._pace(feedback.share_done)
        state.weights = self._problem.penalty.refitted(state.weights, feedback.delta, spectrum)
        self._adapt_radius(size_db(spectrum, state.weights), feedback, pace)
        radius = 10 ** (state.radius_db / 20)

        direction, scales = self._direction(feedback.gradient)
        moved = spectrum - direction * (recipe.learning_rate * pace * radius)
        # What is boosted is the move net of the shrinking, so the search rests where it would.
        confined = self._confinement(scales, radius)
        net_move = confined(moved) - spectrum
        moved += recipe.level_boost * level_part(net_move, self._speech + spectrum)
        if recipe.spare_speech:
            moved = with_shallow_cuts(moved, self._speech, self._deepest_cut_db(feedback))
        return masking.istft(confined(moved))

    def _pace(self, share_done: float) -> float:
        """A cosine over the round."""
        last = self._tuning.last_pace
        cosine = last + (1 - last) * math.cos(math.pi * share_done / 2) ** 2
        return cosine * min(1.0, math.sqrt(self._tuning.full_steps / self.state.count))

    def _confinement(self, scales: Tensor, radius: float) -> Callable[[Tensor], Tensor]:
        """Brings a spectrum within the SNR bound and the radius, each in the metric of the step.

        The loop's own bound scales all of δ alike. Alone, it would leave the energy in the loud
        bands that move furthest, and a failing search could never spend it where it is heard more.
        """
        limits, min_snr_db = [(self.state.weights, radius)], self._problem.recipe.min_snr_db
        if min_snr_db is not None:
            limits.insert(0, (self._problem.penalty.plain_weights, 10 ** (-min_snr_db / 20)))
        balls = [(weights, unit_mean(scales * weights) + 1e-12, limit) for weights, limit in limits]
        return lambda spectrum: reduce(lambda within, ball: shrunk(within, *ball), balls, spectrum)

    def _deepest_cut_db(self, feedback: Feedback) -> float:
        """Some clips yield only once their own speech is turned down: allow that when stuck."""
        state, tuning = self.state, self._tuning
        state.recent_success += tuning.recent_weight * (
            feedback.success_share - state.recent_success
        )
        if feedback.share_done > tuning.patience and state.recent_success < tuning.stuck_success:
            state.sparing = False
        always = self._problem.recipe.spare_speech == "always"
        return 0.0 if state.sparing or always else tuning.deepest_cut_db

    def _direction(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Adam's direction, of weighted norm 1 if gradients agree, and each coefficient's scale."""
        state, tuning, prior = self.state, self._tuning, self._prior_scales()
        momentum, decay = self._problem.recipe.momentum, tuning.power_decay
        # Through float64: a sure model's gradient squares to nothing in float32.
        size = float(gradient.double().norm()) + TINY
        slope = self._problem.masking.stft((gradient.double() / size).float())
        slope *= size / self._tempered(size * float((power(slope) * prior).sum().sqrt()))
        state.mean = momentum * state.mean + (1 - momentum) * slope
        state.power = power(slope).lerp(state.power, decay)
        usual = state.power * prior
        scales = prior * (unit_mean(usual + smoothed(usual)) + tuning.power_floor).rsqrt()
        energy = float((state.weights * scales.square() * state.power).sum())
        norm = math.sqrt(energy / (1 - decay**state.count)) * (1 - momentum**state.count)
        warmth = min(1, state.count / tuning.warm_up_steps)
        return state.mean * (scales * (warmth / (norm + TINY))), scales

    def _prior_scales(self) -> Tensor:
        """Move further where a change weighs less, and where the speech is louder."""
        weights = self.state.weights
        if self._prior is None or self._prior[0] is not weights:
            relative = weights / self._problem.penalty.plain_weights
            self._prior = (
                weights,
                unit_mean(relative**self._tuning.weight_exponent * self._loudness),
            )
        return self._prior[1]

    def _tempered(self, norm: float) -> float:
        """What to divide a gradient by, so that a steep one counts more but cannot swamp others."""
        tuning, usual = self._tuning, self.state.usual_norm or norm
        usual += tuning.usual_weight * (min(norm, tuning.steepest * usual) - usual)
        self.state.usual_norm = usual
        of_own, of_usual = tuning.norm_exponents
        return max(norm**of_own * usual**of_usual, norm / tuning.steepest, TINY)

    def _adapt_radius(self, delta_db: float, feedback: Feedback, pace: float) -> None:
        """Quieter after a success, louder after a failure, to settle at a share of successes."""
        state, tuning = self.state, self._tuning
        progress = max(0.0, feedback.share_done - state.round_share)
        state.round_share = feedback.share_done
        state.has_succeeded |= feedback.success_share > 0
        if state.has_succeeded:
            least_db, most_db = tuning.stride_db
            stride_db = pace * max(least_db, min(tuning.strides_db_a_round * progress, most_db))
            state.radius_db += stride_db * (tuning.success_share - feedback.success_share)
        else:
            state.radius_db += tuning.opening_db * progress
        # A radius that δ does not reach, as under an SNR bound, only makes the steps too long.
        settled = state.has_succeeded or state.count > tuning.settling_steps
        if math.isfinite(delta_db) and settled:
            state.radius_db = min(state.radius_db, delta_db + tuning.slack_db)
