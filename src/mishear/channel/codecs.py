"""A round trip through a real codec: libsndfile's LAME, Opus and G.711."""

import io

import numpy as np
import soundfile
from numpy.typing import NDArray

from mishear.errors import InputError
from mishear.inputs.audio import Audio

_MPEG_1_KBIT_S = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG_2_KBIT_S = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_KBIT_S = {
    8000: _MPEG_2_KBIT_S[:8],
    16000: _MPEG_2_KBIT_S,
    24000: _MPEG_2_KBIT_S,
    48000: _MPEG_1_KBIT_S,
}
"""The bit rates that the format has, at each sample rate that Opus has too."""
_OPUS_LOWEST_KBIT_S, _OPUS_HIGHEST_KBIT_S = 6, 256
_MP3_DELAY_SAMPLES = 1105
TELEPHONE_RATE = 8000


def round_trip(audio: Audio, codec: str, kbit_s: float) -> Audio:
    """`audio` after "mp3" or "opus" coding, at the same rate and length and with no delay.

    The level is left as the codec leaves it: LAME lowers it by about 5%.
    """
    source = audio.resampled(_coding_rate(audio.rate))
    decoded, _ = soundfile.read(io.BytesIO(encode(source, codec, kbit_s)), dtype="float32")
    # The frames of a low bit rate are too small for the tag that tells a decoder of the delay.
    if codec == "mp3" and len(decoded) >= len(source.samples) + _MP3_DELAY_SAMPLES:
        decoded = decoded[_MP3_DELAY_SAMPLES:]
    samples = Audio(decoded, source.rate).resampled(audio.rate).samples
    return Audio(fitted(samples, len(audio.samples)), audio.rate)


def g711_round_trip(audio: Audio) -> Audio:
    """`audio` after μ-law coding at 8 kHz, at the same rate and length and with no delay."""
    coded = io.BytesIO()
    levels = audio.resampled(TELEPHONE_RATE).pcm16()
    soundfile.write(coded, levels, TELEPHONE_RATE, format="WAV", subtype="ULAW")
    decoded, _ = soundfile.read(io.BytesIO(coded.getvalue()), dtype="float32")
    samples = Audio(decoded, TELEPHONE_RATE).resampled(audio.rate).samples
    return Audio(fitted(samples, len(audio.samples)), audio.rate)


def encode(audio: Audio, codec: str, kbit_s: float) -> bytes:
    """The coded file. libsndfile takes a bit rate only as a position within the codec's range."""
    check_bit_rate(codec, kbit_s, audio.rate)
    source = audio.resampled(_coding_rate(audio.rate))
    if codec == "mp3":
        lowest, *_, highest = _MP3_KBIT_S[source.rate]
        kind = {"format": "MP3", "bitrate_mode": "CONSTANT"}
        kbit_s += 0.25  # libsndfile truncates.
    else:
        lowest, highest = _OPUS_LOWEST_KBIT_S, _OPUS_HIGHEST_KBIT_S
        kind = {"format": "OGG", "subtype": "OPUS"}
    level = max(0.0, (highest - kbit_s) / (highest - lowest))
    coded = io.BytesIO()
    soundfile.write(coded, source.samples.clip(-1, 1), source.rate, compression_level=level, **kind)
    return coded.getvalue()


def check_bit_rate(codec: str, kbit_s: float, rate: int) -> None:
    if codec == "mp3":
        choices = _MP3_KBIT_S[_coding_rate(rate)]
        if kbit_s not in choices:
            listed = ", ".join(map(str, choices))
            raise InputError(f"MP3 at {rate} Hz has the bit rates {listed} kbit/s, not {kbit_s:g}")
    elif codec != "opus":
        raise InputError(f"unknown codec {codec!r}: choose mp3 or opus")
    elif not _OPUS_LOWEST_KBIT_S <= kbit_s <= _OPUS_HIGHEST_KBIT_S:
        raise InputError(
            f"Opus takes {_OPUS_LOWEST_KBIT_S} to {_OPUS_HIGHEST_KBIT_S} kbit/s, not {kbit_s:g}"
        )


def fitted(samples: NDArray[np.float32], length: int) -> NDArray[np.float32]:
    """Cut or zero-padded at the end to `length`."""
    return np.pad(samples[:length], (0, max(0, length - len(samples))))


def _coding_rate(rate: int) -> int:
    return next((choice for choice in _MP3_KBIT_S if choice >= rate), 48000)
