"""The five measures of how audible a change is, and one of how intelligible the speech stays."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pystoi
import torch
from numpy.typing import NDArray

from mishear.hearing.masking import Masking
from mishear.inputs.audio import Audio

SPECTRAL_RATE = 16_000
_SEGMENT_S = 0.016
_SEGMENT_RANGE_DB = (-10.0, 35.0)
_ESTOI_SEGMENT_S = 0.384


@dataclass(frozen=True)
class Audibility:
    """A measure is None where it is not finite, as when nothing was changed."""

    snr_db: float | None = None
    snr_peak_db: float | None = None
    snr_segmental_db: float | None = None
    mask_excess_db: float | None = None
    nmr_db: float | None = None


def measure(original: Audio, example: Audio) -> Audibility:
    """Measure `example − original`; both have the same rate and length."""
    speech = original.samples.astype(np.float64)
    delta = example.samples - speech
    speech -= speech.mean()  # A DC offset is no speech.
    masking = Masking(_at_spectral_rate(speech, original.rate), SPECTRAL_RATE)
    spectral_delta = _at_spectral_rate(delta, original.rate)
    values = (
        ratio_db(np.square(speech).sum(), np.square(delta).sum()),
        ratio_db(np.square(speech).max(), np.square(delta).max()),
        _segmental_snr_db(speech, delta, round(_SEGMENT_S * original.rate)),
        float(masking.excess_db(spectral_delta)),
        ratio_db(float(masking.nmr(spectral_delta)), 1.0),
    )
    return Audibility(*(value if math.isfinite(value) else None for value in values))


def estoi(original: Audio, example: Audio) -> float | None:
    """Jensen and Taal's extended STOI, 1 for no change; None with under 0.4 s of sound."""
    if original.duration_s < _ESTOI_SEGMENT_S:
        return None
    speech, changed = (audio.samples.astype(np.float64) for audio in (original, example))
    # pystoi dithers from NumPy's global stream, which decides the value over digital silence.
    state = np.random.get_state()
    np.random.seed(0)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Not enough STFT frames")
            return float(pystoi.stoi(speech, changed, original.rate, extended=True))
    except RuntimeWarning:
        return None
    finally:
        np.random.set_state(state)


def ratio_db(power: float, reference: float) -> float:
    """A ratio of powers in dB; infinite or NaN, without a warning, where one is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(10 * np.log10(np.float64(power) / reference))


def _at_spectral_rate(samples: NDArray[np.float64], rate: int) -> torch.Tensor:
    audio = Audio(samples.astype(np.float32), rate).resampled(SPECTRAL_RATE)
    return torch.from_numpy(audio.samples)


def _segmental_snr_db(speech: NDArray[np.float64], delta: NDArray[np.float64], size: int) -> float:
    whole = len(speech) // size * size
    signal, noise = (np.square(s[:whole]).reshape(-1, size).sum(axis=1) for s in (speech, delta))
    sounding = np.ptp(speech[:whole].reshape(-1, size), axis=1) > 0
    if not sounding.any():
        return math.nan
    with np.errstate(divide="ignore"):
        snr_db = 10 * np.log10(signal[sounding] / noise[sounding])
    return float(snr_db.clip(*_SEGMENT_RANGE_DB).mean())
