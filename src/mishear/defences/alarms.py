"""A detector with the threshold at which it flags a stated share of ordinary speech."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.channel.air import judge_channel
from mishear.channel.steps import WhiteNoise
from mishear.defences.detectors import Detector, make_detector
from mishear.errors import InputError
from mishear.models import traits
from mishear.seeds import stream

FALSE_ALARMS = 0.05
_LEAST_FALSE_ALARMS = 0.001
_NOISE_SNR_DB = (20.0, 50.0)
_MOST_CUT = 0.1


@dataclass(frozen=True)
class Alarm:
    detector: Detector
    threshold: float
    false_alarms: float | None
    """None for a threshold that was given."""

    def flags(self, clip: Tensor) -> bool:
        return self.detector.score(clip) > self.threshold


def false_alarm_share(given: str | float | None) -> float:
    """From 0.05 or "5%"."""
    text = str(FALSE_ALARMS if given is None else given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not _LEAST_FALSE_ALARMS <= share <= 0.5:
        raise InputError(f"false alarms must be a share from 0.1% to 50%, such as 5%, not {text}")
    return share


def set_alarm(
    source: Any,
    model: Any,
    clips: Sequence[Tensor],
    false_alarms: str | float | None = None,
    threshold: float | None = None,
    seed: int = 0,
) -> Alarm | None:
    """`source` is what `make_detector` takes, and `clips` are ordinary speech."""
    if source is None and (false_alarms, threshold) != (None, None):
        raise InputError("false alarms and a threshold are a detector's: give --detector too")
    if source is None or isinstance(source, Alarm):
        return source
    detector = source if isinstance(source, Detector) else make_detector(source, model, seed)
    if threshold is not None:
        if false_alarms is not None or not math.isfinite(threshold):
            raise InputError("give either a finite threshold or a share of false alarms")
        return Alarm(detector, threshold, None)
    share = false_alarm_share(false_alarms)
    # A new clip passes the second highest of n scores with a chance of 2 / (n + 1).
    ordinary = ordinary_speech(clips, model.rate, math.ceil(2 / share) - 1, seed)
    scores = sorted(detector.score(each[: traits.max_samples(model)]) for each in ordinary)
    return Alarm(detector, scores[-2], share)


def ordinary_speech(clips: Sequence[Tensor], rate: int, count: int, seed: int) -> Iterator[Tensor]:
    """Clean, noisy and reverberant in turn, so that a detector earns nothing by hearing those."""
    kinds = (lambda copies, _: copies, WhiteNoise(_NOISE_SNR_DB), judge_channel("simulated", rate))
    for index in range(count):
        turn, kind = divmod(index, len(kinds))
        clip, draws = clips[turn % len(clips)], stream(seed, "ordinary speech", index)
        # A clip that comes again starts elsewhere, or its clean copies would all be one.
        most = int(_MOST_CUT * len(clip)) if turn >= len(clips) else 0
        start = int(torch.randint(most + 1, (), generator=draws))
        yield kinds[kind](clip[None, start:], draws)[0]
