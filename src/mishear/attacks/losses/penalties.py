"""Scores of how audible a perturbation is, each with weights that say where a change costs most."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from mishear.hearing.frames import TINY, Frames
from mishear.hearing.masking import Masking, without_offset
from mishear.hearing.patches import power, smoothed, total
from mishear.inputs.parts import PartFailure, part_name, running_part
from mishear.ragged import Ragged, sent

PenaltyName: TypeAlias = Literal["l2", "mask_excess", "nmr"]
Scores: TypeAlias = Callable[[Tensor], Tensor]
"""From a batch of δ, [clips, samples], to [clips]."""

# The noise-to-mask ratio alone lets loud bands take noise as strong as the speech. So plain energy
# counts too: a change 20 dB under the speech as much as one at the masking threshold.
_SNR_AT_THRESHOLD_DB = 20.0


class Penalty:
    """A differentiable scalar of δ, zero at zero; lower is quieter. This one is the L2 norm."""

    headroom_db = 0.0
    """By about this much, an example's weighted norm exceeds a plain one's."""
    is_fitted = False
    """Whether it is no weighted norm, so that weights must be fitted to its gradient."""

    def __init__(self, original: Tensor, masking: Masking) -> None:
        speech = power(masking.stft(without_offset(original)))
        self.masking = masking
        self.plain_weight = 1 / float(speech.sum())
        """It turns δ's spectral power into its share of the speech's energy."""
        self.weights = torch.full_like(speech, self.plain_weight)

    def __call__(self, delta: Tensor) -> Tensor:
        return self._alone(delta[None])[0]

    @staticmethod
    def together(penalties: Sequence[Any], frames: Frames) -> Scores:
        return lambda deltas: torch.linalg.vector_norm(deltas, dim=1)  # Its gradient at 0 is 0.

    def size_db(self, score: float, snr_db: float) -> float:
        """The weighted norm of a δ with this score and SNR, against the speech's plain norm."""
        return -snr_db

    @cached_property
    def _alone(self) -> Scores:
        frames = Frames([self.masking.samples], self.masking.rate, torch.device("cpu"))
        return self.together([self], frames)


class MaskedNorm(Penalty):
    """The root of δ's spectral power, weighted by the masking threshold."""

    headroom_db = 12.0

    def __init__(self, original: Tensor, masking: Masking) -> None:
        super().__init__(original, masking)
        self.weights = self.plain_weight + masking.nmr_weights / 10 ** (_SNR_AT_THRESHOLD_DB / 10)

    @staticmethod
    def together(penalties: Sequence[Any], frames: Frames) -> Scores:
        weights = frames.of_each([each.weights for each in penalties])
        return lambda deltas: (total(power(frames.stft(deltas)) * weights) + TINY).sqrt().flatten()

    def size_db(self, score: float, snr_db: float) -> float:
        return 20 * math.log10(score) if math.isfinite(snr_db) else -math.inf


class MaskExcess(Penalty):
    """The paper's: the mean, over bins and frames, of the dB over the threshold."""

    is_fitted = True

    @staticmethod
    def together(penalties: Sequence[Any], frames: Frames) -> Scores:
        maskings = [each.masking for each in penalties]
        scales = frames.of_each([10 ** (-m.threshold_db / 10) * m.power_scale for m in maskings])

        def scores(deltas: Tensor) -> Tensor:
            over = (power(frames.stft(deltas)) * scales).clamp(min=1)
            return frames.mean(10 * over.log10()).flatten()

        return scores


class ClipPenalty(Penalty):
    """Any function of one clip's δ on the CPU."""

    is_fitted = True

    def __init__(
        self, original: Tensor, masking: Masking, score: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(original, masking)
        self.score = score

    @staticmethod
    def together(penalties: Sequence[Any], frames: Frames) -> Scores:
        def scores(deltas: Tensor) -> Tensor:
            pairs = zip(penalties, Ragged(deltas.cpu(), frames.lengths).rows(), strict=True)
            return sent(torch.cat([p.score(row).reshape(1) for p, row in pairs]), deltas.device)

        return scores


def gradient_of(scores: Scores, delta: Tensor) -> Tensor:
    leaf = delta.clone().requires_grad_()
    with torch.enable_grad():
        return torch.autograd.grad(scores(leaf).sum(), leaf)[0]


def refitted(weights: Tensor, gradient: Tensor, change: Tensor, frames: Frames) -> Tensor:
    """`weights` of about unit mean, moved towards those of a norm with this `gradient` at a δ of
    the power `change`. Under them, that δ is as large as under weights of 1."""
    steepness = smoothed(power(frames.stft(gradient / gradient.abs().amax(1, keepdim=True))))
    fitted = frames.unit_mean((steepness / (frames.unit_mean(smoothed(change)) + 1e-6)).sqrt())

    def levelled(values: Tensor) -> Tensor:
        return values * (total(change) / total(values * change))

    moved = levelled(weights.lerp(levelled(fitted + 1e-3), 0.1))
    return moved.where(total(moved).isfinite(), weights)  # There is nothing to fit at zero.


def make_penalty(name: PenaltyName, original: Tensor, masking: Masking) -> Penalty:
    return {"l2": Penalty, "nmr": MaskedNorm, "mask_excess": MaskExcess}[name](original, masking)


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
    return ClipPenalty(original, masking, score)
