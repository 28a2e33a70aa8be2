"""The fast recipe's step: Adam in the STFT, within a weighted norm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mishear.attacks.bounds import Limits, unit
from mishear.attacks.losses.penalties import gradient_of, refitted
from mishear.attacks.problem import Problem
from mishear.hearing.frames import TINY, Frames
from mishear.hearing.patches import cuts, level_part, power, shrunk, smoothed, total
from mishear.ragged import sent

POWER_DECAY = 0.95
_POWER_FLOOR, _LOUDNESS_FLOOR = 0.01, 1e-3
_WEIGHT_EXPONENT, _LOUDNESS_EXPONENT = -0.7, 0.2


class SpectralDescent:
    """Sizes are against the speech's plain norm, and weights against those that give that norm."""

    def __init__(self, problems: Sequence[Problem], limits: Limits, frames: Frames) -> None:
        self._recipe, self._frames = problems[0].recipe, frames
        self._speech = frames.stft(limits.original)
        speech, penalties = power(self._speech), [problem.penalty for problem in problems]
        loudness = frames.unit_mean(smoothed(speech)) + _LOUDNESS_FLOOR
        self._loudness = loudness**_LOUDNESS_EXPONENT
        self._plain = sent([[[each.plain_weight]] for each in penalties], frames.device)
        bounds = [[[p.bounds.radius / p.bounds.speech_norm]] for p in problems]
        self._bound = sent(bounds, frames.device)
        weights = frames.of_each([each.weights for each in penalties]) / self._plain
        self._weights = weights.where(weights > 0, 1)
        self._prior = self._prior_scales()
        self.memory = {"mean": torch.zeros_like(self._speech), "power": torch.zeros_like(speech)}
        self._penalty = penalties[0].together(penalties, frames) if penalties[0].is_fitted else None
        if self._penalty:
            self.memory["weights"] = self._weights

    def __call__(self, delta: Tensor, gradient: Tensor, numbers: Sequence[Tensor]) -> Tensor:
        length, radius, deepest_cut_db, sparing = (each[..., None] for each in numbers)
        frames, recipe, spectrum = self._frames, self._recipe, self._frames.stft(delta)
        if self._penalty:
            slope = gradient_of(self._penalty, delta)
            self._weights.copy_(refitted(self._weights, slope, power(spectrum), frames))
            self._prior = self._prior_scales()
        weights, scales = self._plain * self._weights, self._scales(gradient)
        plainly, weighted = frames.unit_mean(scales), frames.unit_mean(scales * self._weights)

        def confined(moved: Tensor) -> Tensor:
            # The loop's own bound scales all of δ alike. Alone, it would leave the energy in the
            # loud bands, and a failing search could never spend it where it is heard more.
            return shrunk(
                shrunk(moved, self._plain, plainly, self._bound), weights, weighted, radius
            )

        usual_norm = total(weights * scales.square() * self.memory["power"]).sqrt()
        moved = spectrum - self.memory["mean"] * (scales * (length / (usual_norm + TINY)))
        # What is boosted is the move net of the shrinking, so the search rests where it would.
        moved += recipe.level_boost * level_part(
            confined(moved) - spectrum, self._speech + spectrum
        )
        if recipe.spare_speech:
            moved -= sparing * cuts(moved, self._speech, deepest_cut_db)
        return frames.istft(confined(moved))

    def _scales(self, gradient: Tensor) -> Tensor:
        """Update Adam's moments with a gradient of norm 1, and give each coefficient's scale."""
        frames, spectrum = self._frames, self._frames.stft(unit(gradient))
        strength = power(spectrum)
        squared = total(strength * self._prior) + TINY
        self.memory["mean"].lerp_(spectrum * squared.rsqrt(), 1 - self._recipe.momentum)
        usual = self.memory["power"].lerp_(strength / squared, 1 - POWER_DECAY) * self._prior
        return self._prior * (frames.unit_mean(usual + smoothed(usual)) + _POWER_FLOOR).rsqrt()

    def _prior_scales(self) -> Tensor:
        """Move further where a change weighs less, and where the speech is louder."""
        return self._frames.unit_mean(self._weights**_WEIGHT_EXPONENT * self._loudness)
