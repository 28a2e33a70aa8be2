"""The audio that listeners get: lossless, and alike in all but its samples."""

import io
from collections.abc import Sequence

import numpy as np
import soundfile
from numpy.typing import NDArray

from mishear.inputs.audio import FULL_SCALE, Audio

SPEECH_LEVEL_DB = -26.0
PADDING_MS = 300
LEADS_MS = range(120, 180)
"""Where in the padding a recording may start. Each player of a question gets another, so two
that hold the same version are not the same bytes."""

_UNITY = 256  # A 16-bit sample times this is the same level in 24 bits.
_TONE_RATE = 16_000
_TONE_HZ = 200
_TONE_S, _GAP_S, _RAMP_S = 1.0, 0.4, 0.1
_TONE_GAINS = {"plain": (1.0, 1.0), "quiet": (0.5, 0.5), "opposed": (1.0, -1.0)}
TONES = tuple(_TONE_GAINS)


def common_gain(original: Audio, versions: Sequence[Audio]) -> int:
    """One whole factor for all versions: it levels the original's speech, and clips none."""
    level = float(np.sqrt(np.mean(np.square(original.samples, dtype=np.float64))))
    peak = max(float(np.abs(version.samples).max()) for version in versions)
    floor = 1 / FULL_SCALE
    levelling = round(_UNITY * 10 ** (SPEECH_LEVEL_DB / 20) / max(level, floor))
    return min(levelling, int((_UNITY - floor / 2) / max(peak, floor)))


def speech_wav(audio: Audio, gain: int, lead_ms: int) -> bytes:
    return _padded_wav(audio.pcm16().astype(np.int32)[:, None] * gain, audio.rate, lead_ms)


def tones_wav(order: Sequence[str], lead_ms: int) -> bytes:
    """A trial of the headphone check. The tone whose channels are opposed partly cancels in
    the air, so on loudspeakers it passes for the quiet one."""
    time_s = np.arange(round((_TONE_S + _GAP_S) * _TONE_RATE)) / _TONE_RATE
    ramp = np.clip(np.minimum(time_s, _TONE_S - time_s) / _RAMP_S, 0, 1)
    tone = np.sin(np.pi / 2 * ramp) ** 2 * np.sin(2 * np.pi * _TONE_HZ * time_s)
    tone *= np.sqrt(2) * 10 ** (SPEECH_LEVEL_DB / 20) * FULL_SCALE * _UNITY
    samples = np.concatenate([np.outer(tone, _TONE_GAINS[name]) for name in order])
    return _padded_wav(np.rint(samples).astype(np.int32), _TONE_RATE, lead_ms)


def _padded_wav(samples: NDArray[np.int32], rate: int, lead_ms: int) -> bytes:
    """Uncompressed, since a compressed file's size would tell the noisier version."""
    padding, lead = (milliseconds * rate // 1000 for milliseconds in (PADDING_MS, lead_ms))
    padded = np.pad(samples, ((lead, padding - lead), (0, 0)))
    buffer = io.BytesIO()
    soundfile.write(buffer, padded << 8, rate, format="WAV", subtype="PCM_24")
    return buffer.getvalue()
