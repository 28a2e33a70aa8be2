"""The fast recipe's step: a preconditioned move in the STFT, inside a radius that adapts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from torch import Tensor

from mishear.attacks.methods.radius import RadiusState, steer
from mishear.attacks.methods.tuning import Tuning
from mishear.attacks.problem import Closely, Feedback, Move, Problem
from mishear.hearing.patches import (
    TINY,
    level_part,
    power,
    shrunk,
    size_db,
    smoothed,
    unit_mean,
    with_shallow_cuts,
)


@dataclass(kw_only=True)
class SpectralState(RadiusState):
    mean: Tensor
    power: Tensor
    weights: Tensor
    usual_norm: float = 0.0
    sparing: bool = True


class SpectralStepper:
    def __init__(self, problem: Problem, tuning: Tuning) -> None:
        self._problem, self._tuning = problem, tuning
        self._speech = problem.masking.stft(problem.original)
        speech, weights = power(self._speech), problem.penalty.weights
        loudness = unit_mean(smoothed(speech)) + tuning.loudness_floor
        self._loudness = loudness**tuning.loudness_exponent
        radius_db = tuning.start_db + problem.penalty.headroom_db
        self.state = SpectralState(
            radius_db, mean=0 * self._speech, power=0 * speech, weights=weights
        )
        self._prior: tuple[Tensor, Tensor] | None = None

    def first(self) -> Tensor:
        return self._problem.start

    def step(self, feedback: Feedback) -> Move:
        state, recipe, masking = self.state, self._problem.recipe, self._problem.masking
        spectrum = masking.stft(feedback.delta)
        state.weights = self._problem.penalty.refitted(state.weights, feedback.delta, spectrum)
        delta_db, headroom_db = size_db(spectrum, state.weights), self._problem.penalty.headroom_db
        step_size = steer(state, self._tuning, feedback, delta_db, headroom_db)
        radius = 10 ** (state.radius_db / 20)

        direction, scales = self._direction(feedback.gradient)
        length = recipe.learning_rate * self._tuning.rate_share * step_size * radius
        moved = spectrum - direction * length
        # What is boosted is the move net of the shrinking, so the search rests where it would.
        confined = self._confinement(scales, radius)
        net_move = confined(moved) - spectrum
        moved += recipe.level_boost * level_part(net_move, self._speech + spectrum)
        if recipe.spare_speech:
            spared = with_shallow_cuts(moved, self._speech, self._deepest_cut_db(feedback))
            moved = moved.lerp(spared, min(1.0, step_size / self._tuning.sparing_step_size))
        delta = masking.istft(confined(moved))
        return Closely(delta) if state.closely else delta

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
        spectrum = self._problem.masking.stft((gradient.double() / size).float())
        spectrum *= size / self._tempered(size * float((power(spectrum) * prior).sum().sqrt()))
        state.mean = momentum * state.mean + (1 - momentum) * spectrum
        state.power = power(spectrum).lerp(state.power, decay)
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
