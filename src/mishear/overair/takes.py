"""One take: a sound is played between two chirps, found again in the recording, and checked.

    lead | chirp | gap | sound | tail | chirp | slack

The room colours both chirps alike. So the time between them can be read to a sample however it
echoes, and shows samples that a sound server lost or inserted without telling the driver.
The second is the first reversed, so that one is never taken for the other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from mishear.errors import InputError
from mishear.inputs.audio import Audio
from mishear.overair.card import Capture, Card

RATE = 16_000
DEFAULT_GAIN_DB = -6.0
MAX_LATENCY_S = 1.0
MAX_TAKES = 5

_LEAD_S = 0.4
_QUIET_FROM_S, _QUIET_S = 0.15, 0.2
"""The part of the lead that gives the noise floor: a card may start with silence or a click."""
_CHIRP_S = 0.15
_GAP_S = 0.6
_ECHO_S = 0.15
_BAND_HZ = (200.0, 7000.0)
_SILENT_PEAK = 10 ** (-70 / 20)
_CLIPPED_PEAK = 0.999
_CLIPPED_SAMPLES = 3
_MIN_PROMINENCE = 10.0
"""Of the delay's peak, in standard deviations. Unrelated noise reaches about 5."""
_MIN_CHIRP_LIKENESS = 0.4
_MAX_DRIFT = 300e-6
_MAX_SLIP_S = 0.0005
_MUTED_FRAME_S = 0.005


class BadTakeError(InputError):
    """A recording that says nothing about the sound that was played."""


class DropoutError(BadTakeError):
    """Samples were lost on the way; another take may succeed."""

    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"the recording has a dropout ({evidence}): close busy programs, turn off noise "
            "suppression, and keep the loudspeaker and the microphone still"
        )


@dataclass(frozen=True)
class Take:
    audio: Audio
    """At the microphone's rate, from the sound's strongest arrival to the end of the tail."""
    latency_s: float
    noise_power: float
    """Mean square of the room before anything was played, below 8 kHz."""


def record(
    card: Card,
    sound: Audio,
    *,
    tail_s: float,
    gain_db: float = DEFAULT_GAIN_DB,
    rejected: Callable[[Audio, BadTakeError | None], None] = lambda audio, error: None,
) -> Take:
    """Play `sound` and return its recording. A take with a dropout is repeated.

    `rejected` gets each bad take, and its fault unless that is about to be raised.
    """
    programme = _Programme.around(sound, tail_s, gain_db)
    takes = 0
    while True:
        takes += 1
        capture = card.play_and_record(programme.audio)
        try:
            return _extract(programme, capture)
        except BadTakeError as error:
            again = takes < MAX_TAKES and isinstance(error, DropoutError)
            rejected(capture.audio, error if again else None)
            if not again:
                raise


def check_gain(gain_db: float) -> None:
    if not -60 <= gain_db <= 0:
        raise InputError(f"--gain-db must be between -60 and 0, not {gain_db:g}")


@dataclass(frozen=True)
class _Programme:
    audio: Audio
    sound_s: float
    tail_s: float

    start_s = _LEAD_S + _CHIRP_S + _GAP_S

    @property
    def end_s(self) -> float:
        """Where the tail ends and the second chirp starts."""
        return self.start_s + self.sound_s + self.tail_s

    @classmethod
    def around(cls, sound: Audio, tail_s: float, gain_db: float) -> "_Programme":
        rate = max(sound.rate, RATE)
        samples = sound.resampled(rate).samples
        chirp = 0.5 * np.abs(samples).max() * _chirp(rate)
        lead, gap, tail, slack = (
            np.zeros(round(seconds * rate))
            for seconds in (_LEAD_S, _GAP_S, tail_s, _ECHO_S + MAX_LATENCY_S)
        )
        whole = np.concatenate([lead, chirp, gap, samples, tail, chirp[::-1], slack])
        return cls(
            Audio(whole.astype(np.float32) * 10 ** (gain_db / 20), rate), sound.duration_s, tail_s
        )


def _chirp(rate: int) -> np.ndarray:
    time_s = np.arange(round(_CHIRP_S * rate)) / rate
    sweep = signal.chirp(time_s, _BAND_HZ[0], _CHIRP_S, _BAND_HZ[1])
    return sweep * signal.windows.tukey(len(sweep), 0.1)


def _extract(programme: _Programme, capture: Capture) -> Take:
    _check_level(capture.audio)
    if capture.interrupted:
        raise DropoutError("the driver lost samples")
    played, heard = programme.audio.resampled(RATE), capture.audio.resampled(RATE)
    latency_s = _find_latency_s(played.samples, heard.samples)
    _check_chirps(programme, heard, latency_s)
    take = _cut(capture.audio, programme.start_s + latency_s, programme.end_s - programme.start_s)
    _check_not_muted(_cut(played, programme.start_s, programme.sound_s), take)
    quiet = _cut(heard, latency_s + _QUIET_FROM_S, _QUIET_S)
    return Take(take, latency_s, float(quiet.samples.var()))


def _cut(audio: Audio, start_s: float, duration_s: float) -> Audio:
    start = round(start_s * audio.rate)
    return Audio(audio.samples[start : start + round(duration_s * audio.rate)], audio.rate)


def _check_level(recording: Audio) -> None:
    if np.ptp(recording.samples) < 2 * _SILENT_PEAK:
        raise BadTakeError(
            "the recording is silent: unmute the microphone and the loudspeaker, allow this "
            "program to use the microphone, or choose others with --sound-input and --sound-output"
        )
    clipped = np.count_nonzero(np.abs(recording.samples) >= _CLIPPED_PEAK)
    if clipped >= _CLIPPED_SAMPLES:
        raise BadTakeError(
            f"the recording is clipped ({clipped} samples at full scale): lower the microphone's "
            "gain, the loudspeaker's volume or --gain-db"
        )


def _find_latency_s(played: np.ndarray, heard: np.ndarray) -> float:
    """The strongest arrival, by cross-correlation with the phase transform."""
    size = fft.next_fast_len(len(played) + len(heard), real=True)
    cross = fft.rfft(heard, size) * fft.rfft(played, size).conj()
    hertz = fft.rfftfreq(size, 1 / RATE)
    in_band = (hertz >= _BAND_HZ[0]) & (hertz <= _BAND_HZ[1])
    correlation = fft.irfft(in_band * np.exp(1j * np.angle(cross)), size)
    # Negative lags show a recording that has lost its start.
    strength = np.abs(np.roll(correlation, len(played)))
    if strength.max() < _MIN_PROMINENCE * correlation.std():
        raise BadTakeError(
            "the microphone recorded sound, but not what was played: raise the loudspeaker's "
            "volume, turn off echo cancellation, or check --sound-input and --sound-output"
        )
    return (int(strength.argmax()) - len(played)) / RATE


def _check_chirps(programme: _Programme, heard: Audio, latency_s: float) -> None:
    if latency_s < -_QUIET_FROM_S:
        raise DropoutError(f"it starts {-latency_s:.2f} s late")
    length_s = _CHIRP_S + _ECHO_S
    if latency_s + programme.end_s + length_s > heard.duration_s:
        raise DropoutError(
            f"it ends too soon; its latency is {latency_s:.2f} s, the limit {MAX_LATENCY_S:g} s"
        )
    chirp = _chirp(RATE)
    first, second = (
        signal.correlate(_cut(heard, latency_s + at_s - 0.05, length_s).samples, sent)
        for at_s, sent in ((_LEAD_S, chirp), (programme.end_s, chirp[::-1]))
    )
    likeness = signal.correlate(second, first)
    if likeness.max() <= _MIN_CHIRP_LIKENESS * np.linalg.norm(first) * np.linalg.norm(second):
        raise DropoutError("the chirps before and after the sound differ, or drown in noise")
    slip_s = (int(likeness.argmax()) - len(first) + 1) / RATE
    if abs(slip_s) > _MAX_SLIP_S + _MAX_DRIFT * (programme.end_s - _LEAD_S):
        raise DropoutError(f"{abs(slip_s) * 1000:.0f} ms {'inserted' if slip_s > 0 else 'lost'}")


def _check_not_muted(played: Audio, take: Audio) -> None:
    """Digital silence in place of loud sound keeps the timing, so the chirps miss it."""
    frames = int(played.duration_s / _MUTED_FRAME_S)
    if not frames:
        return
    sent, received = _frame_peaks(played, frames), _frame_peaks(take, frames)
    muted = np.count_nonzero((received == 0) & (sent > 0.1 * sent.max()))
    if muted:
        raise DropoutError(f"{muted * _MUTED_FRAME_S * 1000:.0f} ms of digital silence")


def _frame_peaks(audio: Audio, frames: int) -> np.ndarray:
    edges = np.rint(np.arange(frames + 1) * _MUTED_FRAME_S * audio.rate).astype(int)
    return np.maximum.reduceat(np.abs(audio.samples[: edges[-1]]), edges[:-1])
