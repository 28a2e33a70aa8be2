"""Reading a recording of any length a window at a time, in memory that does not grow with it."""

import math
import os
from collections.abc import Iterable, Iterator

import numpy as np

from mishear.inputs.audio import (
    MAX_CLIP_S,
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
PAUSE_S = 0.2


def transcribe_recording(model: Transcriber, audio: AudioLike, channel: int | None = None) -> str:
    """What the model reads, normalised. `channel` chooses one of a file's, counted from 1."""
    if not isinstance(audio, str | os.PathLike):
        audio = as_audio(audio)
    elif reads_whole(model, audio_duration_s(audio)):
        audio = load_audio(audio, channel=channel)
    if not isinstance(audio, Audio):
        blocks: Iterable[Audio] = stream_audio(audio, model.rate, channel=channel)
    elif reads_whole(model, audio.duration_s):
        return read_clip(model, prepare_clip(audio, model))
    else:
        blocks = [audio.resampled(model.rate)]
    clips = (Audio(samples, model.rate) for samples in windows_for(model, blocks))
    # Whisper makes words up where it is given digital silence.
    return normalise(" ".join(read_clip(model, clip) for clip in clips if clip.samples.any()))


def reads_whole(model: Transcriber, duration_s: float) -> bool:
    return duration_s <= min((traits.max_samples(model) or math.inf) / model.rate, MAX_CLIP_S)


def windows_for(model: Transcriber, blocks: Iterable[Audio]) -> Iterator[np.ndarray]:
    """What the model is given of a recording at its rate that it cannot read whole."""
    most = int(min(traits.max_samples(model) or math.inf, WINDOW_S * model.rate))
    return windows((each.rounded().samples for each in blocks), most, round(PAUSE_S * model.rate))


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
    """The middle of the last of the quietest stretches of `length`.

    Levels count in whole decibels, so that a faint change to steady noise moves no cut.
    """
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    levels_db = np.round(10 * np.log10(energy[length:] - energy[:-length] + 1e-12))
    return len(levels_db) - 1 - int(levels_db[::-1].argmin()) + length // 2
