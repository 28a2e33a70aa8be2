"""Bringing audio to the form that a model is given, or saying why it cannot be."""

import math

import numpy as np
import torch

from mishear.channel.base import Channel
from mishear.errors import InputError
from mishear.inputs.audio import MIN_CLIP_S, Audio, AudioLike, as_audio
from mishear.models import traits
from mishear.models.arithmetic import true_float32
from mishear.models.base import Transcriber
from mishear.text import normalise

_RESAMPLING_SLACK = 2


def clip_at(source: AudioLike, rate: int) -> Audio:
    """Mono at `rate`, and rounded to 16 bits."""
    audio = as_audio(source)
    if audio.duration_s < MIN_CLIP_S:
        raise InputError(
            f"the clip lasts {1000 * audio.duration_s:.3g} ms; it needs {1000 * MIN_CLIP_S:g} ms"
        )
    return audio.resampled(rate).rounded()


def prepare_clip(source: AudioLike, model: Transcriber, *channels: Channel | None) -> Audio:
    """The clip at the model's rate, if the model can read it with what any channel adds."""
    audio = clip_at(source, model.rate)
    extra = math.ceil(max((each.extra_s for each in channels if each), default=0) * model.rate)
    limit = traits.max_samples(model)
    if limit is not None and len(audio.samples) + extra > limit:
        less = f", less {extra / model.rate:.1f} s for the channel's tail" if extra else ""
        raise InputError(
            f"the clip lasts {audio.duration_s:.1f} s; {traits.name(model)} reads at most "
            f"{limit / model.rate:g} s{less}"
        )
    return audio


def prepare_original(
    source: AudioLike, model: Transcriber, channel: Channel | None = None
) -> Audio:
    audio = prepare_clip(source, model, channel)
    if not np.ptp(audio.samples):
        raise InputError("the original clip is silent: all its 16-bit samples are the same")
    return audio


def read_clip(model: Transcriber, clip: Audio) -> str:
    """What the model reads from a prepared clip, normalised."""
    with true_float32():
        return normalise(model.transcribe(torch.from_numpy(clip.samples)))


def as_long_as(audio: Audio, other: Audio, name: str, other_name: str) -> Audio:
    """`audio` at the length of `other`, from which it may differ only as resamplers do."""
    length = len(other.samples)
    if abs(len(audio.samples) - length) > _RESAMPLING_SLACK:
        raise InputError(
            f"{name} has {len(audio.samples)} samples at {audio.rate} Hz and {other_name} "
            f"{length}: they must be equally long"
        )
    return Audio(np.pad(audio.samples, (0, _RESAMPLING_SLACK))[:length], audio.rate)
