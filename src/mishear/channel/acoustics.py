"""Measuring an impulse response: its decay, its direct sound and its colouring."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, signal
from torch import Tensor

from mishear.channel.filters import BANDS_HZ, rfft

DIRECT_S = 0.0025
"""The direct sound is what arrives within this time of the onset."""
_MIDDLE = [BANDS_HZ.index(500), BANDS_HZ.index(1000)]
_BLOCK_S = 0.02
_LEAST_FLOOR_BLOCKS = 10
_STEADY_DB_PER_S = 6.0  # What falls more slowly would have a T60 of over 10 s.
_LEAST_RANGE = 10**2.5  # Less than 25 dB above the noise, no decay can be read.


@dataclass(frozen=True)
class Acoustics:
    """Tuples follow `BANDS_HZ`. What a response does not show is NaN."""

    band_t60_s: tuple[float, ...]
    """From the fall between -5 and -25 dB (T20)."""
    edt_s: float
    """Early decay time: from the first 10 dB of the fall, at 500 Hz and 1 kHz."""
    drr_db: float
    colouring_db: tuple[float, ...]
    """Each octave's power density, against the mean of them all."""

    @property
    def t60_s(self) -> float:
        return middle(self.band_t60_s)


def middle(by_band: tuple[float, ...]) -> float:
    """The mean of the 500 Hz and 1 kHz octaves."""
    return float(np.mean([by_band[band] for band in _MIDDLE]))


def measure_response(response: Tensor, rate: int) -> Acoustics:
    samples = response[int(onsets(response)) :].double().numpy()
    curves = [_decay_curve_db(band, rate) for band in octave_bands(samples, rate)]
    return Acoustics(
        band_t60_s=tuple(_decay_time_s(curve, rate, -5, -25) for curve in curves),
        edt_s=middle(tuple(_decay_time_s(curve, rate, 0, -10) for curve in curves)),
        drr_db=float(drr_db(response, rate)),
        colouring_db=tuple(colouring_db(response, rate).tolist()),
    )


def onsets(responses: Tensor) -> Tensor:
    """The first sample within 20 dB of the peak, as in ISO 3382."""
    levels = responses.abs()
    return (levels >= 0.1 * levels.amax(-1, keepdim=True)).byte().argmax(-1)


def direct_part(responses: Tensor, rate: int) -> Tensor:
    """True up to the end of the direct sound."""
    ends = onsets(responses) + round(DIRECT_S * rate)
    return torch.arange(responses.shape[-1]) <= ends[..., None]


def drr_db(responses: Tensor, rate: int) -> Tensor:
    """The direct-to-reverberant ratio."""
    power, direct = responses.square(), direct_part(responses, rate)
    return 10 * torch.log10((power * direct).sum(-1) / (power * ~direct).sum(-1))


def colouring_db(responses: Tensor, rate: int) -> Tensor:
    size = fft.next_fast_len(max(responses.shape[-1], rate // 8), real=True)
    power = rfft(responses, size).abs().square()
    hertz = torch.fft.rfftfreq(size, 1 / rate)
    bands = [power[..., (hertz >= low) & (hertz < high)] for low, high in _edges_hz(rate)]
    levels = 10 * torch.stack([band.mean(-1) for band in bands], -1).log10()
    return levels - levels.nanmean(-1, keepdim=True)


def noise_floor_start(response: Tensor, rate: int) -> int:
    """The sample at which the decay has come within 3 dB of a steady floor, or else the length."""
    block = round(_BLOCK_S * rate)
    power = _block_powers(response.double().square().numpy(), block)
    if len(power) <= _LEAST_FLOOR_BLOCKS:
        return len(response)
    # A late echo stands out of the floor. So does a click in the noise, but it is weaker.
    loud = np.flatnonzero(power > max(10 * np.median(power[len(power) // 2 :]), power.max() / 1e3))
    for start in range(loud[-1] + 1 if len(loud) else len(power), len(power) - _LEAST_FLOOR_BLOCKS):
        floor = np.median(power[start:])
        if power[start] <= 2 * floor:
            early, late, _faded = np.array_split(power[start:], 3)
            allowed = 10 ** (_STEADY_DB_PER_S * len(early) * _BLOCK_S / 10)
            steady = 0 < np.median(early) < allowed * np.median(late)
            return start * block if steady else len(response)
    return len(response)


def _block_powers(power: NDArray[np.float64], block: int) -> NDArray[np.float64]:
    return np.asarray(power[: len(power) // block * block].reshape(-1, block).mean(1))


def octave_bands(samples: NDArray[np.float64], rate: int) -> list[NDArray[np.float64]]:
    """The signal in each octave; silence in those that the rate cannot hold."""
    return [
        np.zeros_like(samples) if sections is None else signal.sosfilt(sections, samples)
        for sections in _octave_filters(rate)
    ]


def _edges_hz(rate: int) -> list[tuple[float, float]]:
    # Resamplers roll off just under half the rate, which says nothing about the room.
    return [(hz / math.sqrt(2), min(hz * math.sqrt(2), 0.45 * rate)) for hz in BANDS_HZ]


@cache
def _octave_filters(rate: int) -> list[NDArray[np.float64] | None]:
    return [
        signal.butter(3, (low, high), "bandpass", fs=rate, output="sos") if low < high else None
        for low, high in _edges_hz(rate)
    ]


def _decay_curve_db(band: NDArray[np.float64], rate: int) -> NDArray[np.float64]:
    """Schroeder's backward integral, up to where the decay meets the recording's noise."""
    power = np.trim_zeros(band.astype(np.float32) ** 2, "b").astype(np.float64)
    block = round(_BLOCK_S * rate)
    if len(power) >= 10 * block:
        blocks = _block_powers(power, block)
        floor = blocks[-(len(blocks) // 10) :].mean()
        if blocks.max() < _LEAST_RANGE * floor:
            return np.empty(0)
        peak = int(blocks.argmax())
        in_noise = np.flatnonzero(blocks[peak:] <= 2 * floor)
        power = power[: (peak + in_noise[0] + 1) * block] if len(in_noise) else power
    remaining = np.trim_zeros(power, "b")[::-1].cumsum()[::-1]
    return 10 * np.log10(remaining / remaining[:1])


def _decay_time_s(curve_db: NDArray[np.float64], rate: int, top: float, bottom: float) -> float:
    """The time to fall 60 dB, at the slope that the curve has between two levels."""
    inside = np.flatnonzero((curve_db <= top) & (curve_db >= bottom))
    if len(inside) < 2 or curve_db[-1] > bottom:
        return math.nan
    time_s = (inside - inside.mean()) / rate
    slope = float(time_s @ curve_db[inside] / (time_s @ time_s))
    return -60 / slope if slope < 0 else math.nan
