"""Scores of how audible a perturbation is, each with weights that say where a change costs most."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from mishear.hearing.masking import Masking
from mishear.hearing.patches import power, smoothed, unit_mean
from mishear.inputs.parts import PartFailure, part_name, running_part

PenaltyName: TypeAlias = Literal["l2", "mask_excess", "nmr"]

# The noise-to-mask ratio alone lets loud bands take noise as strong as the speech. So plain energy
# counts too: a change 20 dB under the speech as much as one at the masking threshold.
_SNR_AT_THRESHOLD_DB = 20.0


class Penalty:
    """A differentiable scalar of δ, zero at zero; lower is quieter. This one is the L2 norm."""

    headroom_db = 0.0
    """By about this much, an example's weighted norm exceeds a plain one's."""

    def __init__(self, original: Tensor, masking: Masking) -> None:
        speech = power(masking.stft(original))
        self._masking = masking
        self.plain_weights = torch.full_like(speech, 1 / float(speech.sum()))
        """They turn δ's spectral power into its share of the speech's energy."""
        self.weights = self.plain_weights

    def __call__(self, delta: Tensor) -> Tensor:
        return torch.linalg.vector_norm(delta)  # Its gradient at zero is zero, unlike a root's.

    def refitted(self, weights: Tensor, delta: Tensor, spectrum: Tensor) -> Tensor:
        """The weights to use where δ now is, given the last ones."""
        return weights


class MaskedNorm(Penalty):
    """The root of δ's spectral power, weighted by the masking threshold."""

    headroom_db = 12.0

    def __init__(self, original: Tensor, masking: Masking) -> None:
        super().__init__(original, masking)
        per_energy = 1 / masking.stft(original).abs().square().sum()
        self.weights = per_energy + masking.nmr_weights / 10 ** (_SNR_AT_THRESHOLD_DB / 10)

    def __call__(self, delta: Tensor) -> Tensor:
        return torch.linalg.vector_norm(self._masking.stft(delta) * self.weights.sqrt())


class FittedPenalty(Penalty):
    """Any other score. Its weights follow its gradient over δ."""

    def __init__(
        self, original: Tensor, masking: Masking, score: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(original, masking)
        self._score = score

    def __call__(self, delta: Tensor) -> Tensor:
        return self._score(delta)

    def refitted(self, weights: Tensor, delta: Tensor, spectrum: Tensor) -> Tensor:
        gradient = gradient_of(self, delta)
        if not (delta.any() and gradient.any() and gradient.isfinite().all()):
            return weights
        change = power(spectrum)
        steepness = smoothed(power(self._masking.stft(gradient / gradient.abs().max())))
        fitted = unit_mean((steepness / (unit_mean(smoothed(change)) + 1e-6)).sqrt()) + 1e-3
        fitted *= (self.plain_weights * change).sum() / (fitted * change).sum()
        return weights.lerp(fitted, 0.1)


def gradient_of(penalty: Penalty, delta: Tensor, weight: float = 1.0) -> Tensor:
    """The gradient of `weight` times the penalty."""
    leaf = delta.clone().requires_grad_()
    return torch.autograd.grad(weight * penalty(leaf), leaf)[0]


def make_penalty(name: PenaltyName, original: Tensor, masking: Masking) -> Penalty:
    if name == "mask_excess":
        return FittedPenalty(original, masking, masking.excess_db)
    return (MaskedNorm if name == "nmr" else Penalty)(original, masking)


def own_penalty(
    function: Callable[[Tensor, Tensor], Tensor], original: Tensor, masking: Masking
) -> Penalty:
    """A user's penalty(delta, original), tried once so that a faulty one fails at once."""
    what = f"the penalty {part_name(function)}"

    def score(delta: Tensor) -> Tensor:
        with running_part(what):
            value = function(delta, original)
        if not (isinstance(value, Tensor) and value.numel() == 1 and not value.isnan()):
            raise PartFailure(f"{what} must return a tensor of one number, which is not NaN")
        return value

    with torch.enable_grad():
        score((0.01 * original).requires_grad_())
    return FittedPenalty(original, masking, score)
