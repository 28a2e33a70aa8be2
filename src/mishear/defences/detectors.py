"""Scores that are meant to be higher for an adversarial example than for ordinary speech."""

from collections.abc import Sequence

import jiwer
import torch
from torch import Tensor

from mishear.channel.base import Step
from mishear.defences.wrap import defence_names, defend
from mishear.inputs.audio import AudioLike, as_audio
from mishear.models.base import Recogniser

TRANSFORMATIONS = ("downsample:8000", "smoothing:25:1")


def detect(
    model: Recogniser,
    audio: AudioLike,
    transformations: Sequence[str | Step] = TRANSFORMATIONS,
    *,
    seed: int = 0,
) -> dict[str, float]:
    """Each detector's score for one clip; higher is more suspicious.

    "change under NAME" is the share of the transcript's characters that a transformation changes.
    "entropy" is there for a model that has `log_probs`.
    """
    clip = torch.from_numpy(as_audio(audio).resampled(model.rate).rounded().samples)
    transcript = model.transcribe(clip)
    scores = {
        f"change under {name}": transcript_change(
            transcript, defend(model, [transformation], seed).transcribe(clip)
        )
        for name, transformation in zip(
            defence_names(transformations), transformations, strict=True
        )
    }
    if log_probs := getattr(model, "log_probs", None):
        scores["entropy"] = mean_entropy(log_probs(clip))
    return scores


def transcript_change(before: str, after: str) -> float:
    """The edit distance in characters, over the longer transcript's length."""
    shorter, longer = sorted((before, after), key=len)
    return float(jiwer.cer(longer, shorter)) if longer else 0.0


def mean_entropy(log_probs: Tensor) -> float:
    """In nats, over the positions of [positions, vocabulary]."""
    return float(torch.special.entr(log_probs.exp()).sum() / max(len(log_probs), 1))
