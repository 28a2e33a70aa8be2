"""The fast recipe's step: a preconditioned move in the STFT, inside a radius that adapts.

The radius bounds δ's weighted norm, in dB against the speech's plain norm. docs/method.md gives
the reasons.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from mishear.attacks.penalties import WeightedNorm
from mishear.attacks.problem import Problem
from mishear.attacks.spectra import (
    TINY,
    level_part,
    power,
    shrunk,
    size_db,
    smoothed,
    unit_mean,
    with_shallow_cuts,
)
from mishear.attacks.stepper import Feedback

_LAST_PACE = 0.15
_FULL_STEPS_IN_ROOMS = 100
_WARM_UP_STEPS = 5
_POWER_DECAY = 0.95
_MASKED_HEADROOM_DB = 12.0  # By about this much, a masked example's norm exceeds a plain one's.
_SLACK_DB = 1.0
_SETTLING_STEPS = 30
_PATIENCE, _STUCK_SUCCESS, _RECENT_WEIGHT = 0.35, 0.2, 0.05
_DEEPEST_CUT_DB = 3.0  # Without a limit, a stuck search erases the speech and says the target.


@dataclass(frozen=True)
class _RadiusRule:
    start_db: float
    opening_db: float
    """How much the radius grows in a whole round without any success."""
    stride_db: float
    """How far apart its moves after a success and after a failure are, at the least."""


_DRY = _RadiusRule(start_db=-26.0, opening_db=30.0, stride_db=0.3)
_IN_ROOMS = _RadiusRule(start_db=-13.0, opening_db=16.0, stride_db=1.5)
_DRY_SUCCESS = 0.35
_STRIDES_DB_A_ROUND = 100.0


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
    def __init__(self, problem: Problem) -> None:
        self._recipe, self._masking, self._penalty = (
            problem.recipe,
            problem.masking,
            problem.penalty,
        )
        self._rule = _IN_ROOMS if problem.channel else _DRY
        self._full_steps = _FULL_STEPS_IN_ROOMS if problem.channel else math.inf
        self._success_share = problem.recipe.room_success if problem.channel else _DRY_SUCCESS
        self._speech = problem.masking.stft(problem.original)
        speech = power(self._speech)
        self._loudness = (unit_mean(smoothed(speech)) + 1e-3) ** 0.2
        self._plain_weights = weights = torch.full_like(speech, 1 / float(speech.sum()))
        radius_db = self._rule.start_db
        if isinstance(problem.penalty, WeightedNorm):
            weights, radius_db = problem.penalty.weights, radius_db + _MASKED_HEADROOM_DB
        if problem.init is not None and not torch.equal(problem.init, problem.original):
            radius_db = size_db(problem.masking.stft(problem.init - problem.original), weights)
        self.state = SpectralState(0 * self._speech, 0 * speech, weights, radius_db)
        self._prior: tuple[Tensor, Tensor] | None = None

    def step(self, delta: Tensor, feedback: Feedback) -> Tensor:
        state, recipe, spectrum = self.state, self._recipe, self._masking.stft(delta)
        state.count += 1
        pace = self._pace(feedback.round_share)
        self._fit_weights(delta, spectrum)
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
        return self._masking.istft(confined(moved))

    def _pace(self, round_share: float) -> float:
        """A cosine over the round. Gradients from single rooms average out only as steps shrink."""
        cosine = _LAST_PACE + (1 - _LAST_PACE) * math.cos(math.pi * round_share / 2) ** 2
        return cosine * min(1.0, math.sqrt(self._full_steps / self.state.count))

    def _confinement(self, scales: Tensor, radius: float) -> Callable[[Tensor], Tensor]:
        """Brings a spectrum within the SNR bound and the radius, each in the metric of the step.

        The loop's own bound scales all of δ alike. Alone, it would leave the energy in the loud
        bands that move furthest, and a failing search could never spend it where it is heard more.
        """
        limits = [(self.state.weights, radius)]
        if self._recipe.min_snr_db is not None:
            limits.insert(0, (self._plain_weights, 10 ** (-self._recipe.min_snr_db / 20)))
        balls = [(weights, unit_mean(scales * weights) + 1e-12, limit) for weights, limit in limits]
        return lambda spectrum: reduce(lambda within, ball: shrunk(within, *ball), balls, spectrum)

    def _deepest_cut_db(self, feedback: Feedback) -> float:
        """Some clips yield only once their own speech is turned down: allow that when stuck."""
        state = self.state
        state.recent_success += _RECENT_WEIGHT * (feedback.success_share - state.recent_success)
        if feedback.round_share > _PATIENCE and state.recent_success < _STUCK_SUCCESS:
            state.sparing = False
        return 0.0 if state.sparing or self._recipe.spare_speech == "always" else _DEEPEST_CUT_DB

    def _direction(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Adam's direction, of weighted norm 1 if gradients agree, and each coefficient's scale."""
        state, momentum, prior = self.state, self._recipe.momentum, self._prior_scales()
        # Through float64: a sure model's gradient squares to nothing in float32.
        size = float(gradient.double().norm()) + TINY
        slope = self._masking.stft((gradient.double() / size).float())
        slope *= size / self._tempered(size * float((power(slope) * prior).sum().sqrt()))
        state.mean = momentum * state.mean + (1 - momentum) * slope
        state.power = power(slope).lerp(state.power, _POWER_DECAY)
        usual = state.power * prior
        scales = prior * (unit_mean(usual + smoothed(usual)) + 0.01).rsqrt()
        energy = float((state.weights * scales.square() * state.power).sum())
        norm = math.sqrt(energy / (1 - _POWER_DECAY**state.count)) * (1 - momentum**state.count)
        return state.mean * (
            scales * (min(1, state.count / _WARM_UP_STEPS) / (norm + TINY))
        ), scales

    def _prior_scales(self) -> Tensor:
        """Move further where a change weighs less, and where the speech is louder."""
        weights = self.state.weights
        if self._prior is None or self._prior[0] is not weights:
            scales = (weights / self._plain_weights) ** -0.7 * self._loudness
            self._prior = weights, unit_mean(scales)
        return self._prior[1]

    def _tempered(self, norm: float) -> float:
        """What to divide a gradient by, so that a steep one counts more but cannot swamp others."""
        usual = self.state.usual_norm or norm
        self.state.usual_norm = usual = usual + 0.1 * (min(norm, 3 * usual) - usual)
        return max(norm**0.7 * usual**0.3, norm / 3, TINY)

    def _adapt_radius(self, delta_db: float, feedback: Feedback, pace: float) -> None:
        """Quieter after a success, louder after a failure, to settle at a share of successes."""
        state, rule = self.state, self._rule
        progress = max(0.0, feedback.round_share - state.round_share)
        state.round_share = feedback.round_share
        state.has_succeeded |= feedback.success_share > 0
        if state.has_succeeded:
            stride_db = pace * max(rule.stride_db, min(_STRIDES_DB_A_ROUND * progress, 2.0))
            state.radius_db += stride_db * (self._success_share - feedback.success_share)
        else:
            state.radius_db += rule.opening_db * progress
        # A radius that δ does not reach, as under an SNR bound, only makes the steps too long.
        if math.isfinite(delta_db) and (state.has_succeeded or state.count > _SETTLING_STEPS):
            state.radius_db = min(state.radius_db, delta_db + _SLACK_DB)

    def _fit_weights(self, delta: Tensor, spectrum: Tensor) -> None:
        """Give weights to a penalty that has none: its gradient over δ, where δ now is."""
        known = isinstance(self._penalty, WeightedNorm) or self._penalty is torch.linalg.vector_norm
        if known or not delta.any():
            return
        leaf = delta.clone().requires_grad_()
        (slope,) = torch.autograd.grad(self._penalty(leaf), leaf)
        if not (slope.any() and slope.isfinite().all()):
            return
        change = power(spectrum)
        steepness = smoothed(power(self._masking.stft(slope / slope.abs().max())))
        fitted = unit_mean((steepness / (unit_mean(smoothed(change)) + 1e-6)).sqrt()) + 1e-3
        fitted *= (self._plain_weights * change).sum() / (fitted * change).sum()
        self.state.weights = self.state.weights.lerp(fitted, 0.1)
