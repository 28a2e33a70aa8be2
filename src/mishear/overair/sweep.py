"""A room's response, from an exponential sweep."""

from dataclasses import dataclass
from importlib import resources

import numpy as np
from scipy import fft, signal

from mishear.hearing.measures import ratio_db
from mishear.inputs.audio import Audio, load_audio
from mishear.overair.card import Card
from mishear.overair.takes import DEFAULT_GAIN_DB, RATE, record

SWEEP_S = 4.0
RESPONSE_S = 2.0
_BAND_HZ = (40.0, 7990.0)
_AMPLITUDE = 0.5
_BEFORE_ONSET_S = 0.002
_ONSET_SEARCH_S = 0.03
"""How far the direct sound may lead the strongest arrival, as behind a turned loudspeaker."""
_ONSET_SHARE = 0.25


@dataclass(frozen=True)
class SweptRoom:
    response: Audio
    """Loudspeaker, room and microphone together, from 2 ms before the direct sound."""
    latency_s: float
    noise_floor_db: float
    """Relative to full scale."""
    noise_snr_db: float
    """How far speech that is played at the same gain arrives above the noise floor."""


def sweep_room(card: Card, *, gain_db: float = DEFAULT_GAIN_DB) -> SweptRoom:
    sweep = _sweep(SWEEP_S)
    # The take starts at the strongest arrival: leading silence keeps what comes before that.
    lead = round(_ONSET_SEARCH_S * RATE)
    sound = Audio(np.pad(sweep, (lead, 0)), RATE)
    take = record(card, sound, tail_s=RESPONSE_S, gain_db=gain_db)
    response = _deconvolve(take.audio.resampled(RATE).samples, sweep)
    onset = np.argmax(np.abs(response) >= _ONSET_SHARE * np.abs(response).max())
    start = max(0, int(onset) - round(_BEFORE_ONSET_S * RATE))
    response = response[start : start + round(RESPONSE_S * RATE)]
    return SweptRoom(
        response=Audio(response, RATE),
        latency_s=take.latency_s,
        noise_floor_db=ratio_db(take.noise_power, 1.0),
        noise_snr_db=ratio_db(_speech_power(response), take.noise_power),
    )


def _sweep(duration_s: float) -> np.ndarray:
    time_s = np.arange(round(duration_s * RATE)) / RATE
    sweep = signal.chirp(time_s, _BAND_HZ[0], duration_s, _BAND_HZ[1], "logarithmic", phi=-90)
    # The top octave passes quickly, so a long fade would take the highest bands with it.
    return (_AMPLITUDE * sweep * signal.windows.tukey(len(sweep), 0.004)).astype(np.float32)


def _deconvolve(heard: np.ndarray, sweep: np.ndarray) -> np.ndarray:
    """The linear response. A loudspeaker's harmonics land at negative times, and are left out."""
    size = fft.next_fast_len(len(heard) + len(sweep), real=True)
    spectrum = fft.rfft(sweep, size)
    power = np.square(np.abs(spectrum))
    # Outside its band the sweep holds nothing to divide by.
    inverse = spectrum.conj() / (power + 0.01 * np.median(power))
    return fft.irfft(fft.rfft(heard, size) * inverse, size)[: len(heard) - len(sweep) + 1]


def _speech_power(response: np.ndarray) -> float:
    with resources.as_file(resources.files("mishear") / "data/demo.flac") as path:
        speech = load_audio(path).samples
    return float(np.square(signal.fftconvolve(speech, response)).sum() / len(speech))
