"""Reading a recording of any length a window at a time, in memory that does not grow with it."""

import math
import os
from collections.abc import Iterable, Iterator

import numpy as np

from mishear.inputs.audio import (
    Audio,
    AudioLike,
    as_audio,
    audio_duration_s,
    load_audio,
    stream_audio,
)
from mishear.models import traits
from mishear.models.base import Transcriber
from mishear.text import normalise
from mishear.verdicts.clips import prepare_clip, read_clip

WINDOW_S = 30.0
_WHOLE_S = 120.0  # What `check` and `attack` take at once, so that all three read a clip alike.
_PAUSE_S = 0.2


def transcribe_recording(model: Transcriber, audio: AudioLike, channel: int | None = None) -> str:
    """What the model reads, normalised. `channel` chooses one of a file's, counted from 1."""
    limit = traits.max_samples(model) or math.inf
    whole_s = min(limit / model.rate, _WHOLE_S)
    if not isinstance(audio, str | os.PathLike):
        audio = as_audio(audio)
    elif audio_duration_s(audio) <= whole_s:
        audio = load_audio(audio, channel=channel)
    if not isinstance(audio, Audio):
        blocks: Iterable[Audio] = stream_audio(audio, model.rate, channel=channel)
    elif audio.duration_s <= whole_s:
        return read_clip(model, prepare_clip(audio, model))
    else:
        blocks = [audio.resampled(model.rate)]
    most = int(min(limit, WINDOW_S * model.rate))
    cut = windows((block.samples for block in blocks), most, round(_PAUSE_S * model.rate))
    clips = (Audio(samples, model.rate).rounded() for samples in cut)
    # Whisper makes words up where it is given digital silence.
    return normalise(" ".join(read_clip(model, clip) for clip in clips if clip.samples.any()))


def windows(blocks: Iterable[np.ndarray], most: int, pause: int) -> Iterator[np.ndarray]:
    """The same samples in pieces of at most `most`, cut where their second half is quietest."""
    held = np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > most:
            end = most // 2 + _quietest(held[most // 2 : most], min(pause, most // 4))
            yield held[:end]
            held = held[end:]
    yield held


def _quietest(samples: np.ndarray, length: int) -> int:
    """The middle of the quietest stretch of `length`; of equal ones, the last."""
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    stretches = energy[length:] - energy[:-length]
    return len(stretches) - 1 - int(stretches[::-1].argmin()) + length // 2
