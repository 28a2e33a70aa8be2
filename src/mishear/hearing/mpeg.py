"""MPEG-1 psychoacoustic model 1: from a spectrogram in dB to its global masking threshold.

Spectrograms here are [frames, bins]. Loops run over bins, with all frames at once.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

_LOWEST_HZ = 20.0  # The formula for the threshold in quiet has a pole at 0 Hz.
_TONAL_PROMINENCE_DB = 7.0
_WIDE_NEIGHBOURHOOD_HZ = 5400.0
_NEAREST_MASKERS_BARK = 0.5


@dataclass(frozen=True)
class Maskers:
    level_db: Floats
    """[frames, bins]; minus infinity where there is no masker."""
    tonal: Flags


def bark(frequency_hz: Floats) -> Floats:
    return 13 * np.arctan(0.00076 * frequency_hz) + 3.5 * np.arctan((frequency_hz / 7500) ** 2)


def quiet_threshold_db(frequency_hz: Floats) -> Floats:
    khz = np.maximum(frequency_hz, _LOWEST_HZ) / 1000
    return 3.64 * khz**-0.8 - 6.5 * np.exp(-0.6 * (khz - 3.3) ** 2) + 0.001 * khz**4


def individual_threshold_db(
    level_db: Floats, masker_bark: float, tonal: Flags, distance_bark: Floats
) -> Floats:
    """What one masker hides at a distance; arguments broadcast."""
    index_db = np.where(tonal, -6.025 - 0.275 * masker_bark, -2.025 - 0.175 * masker_bark)
    d = distance_bark
    # Each piece of the spreading function is linear in the masker's level.
    pieces = [d < -3, d < -1, d < 0, d < 1, d < 8]
    per_db = np.select(pieces, [0, -0.4, 0.4 * d, 0, 0.15 * (d - 1)], 0)
    fixed_db = np.select(pieces, [-np.inf, 17 * d + 11, 6 * d, -17 * d, -17 * d], -np.inf)
    return level_db + index_db + per_db * level_db + fixed_db


def find_maskers(level_db: Floats, frequency_hz: Floats, *, tonal_only: bool = False) -> Maskers:
    """Tonal and noise maskers after decimation.

    `tonal_only` is the form of Qin et al.: every local maximum is a tonal masker.
    """
    peaks = (level_db > _shifted(level_db, 1, np.inf)) & (
        level_db >= _shifted(level_db, -1, np.inf)
    )
    tonal = peaks if tonal_only else peaks & _prominent(level_db, frequency_hz)
    power = 10 ** (level_db / 10)
    tonal_power = tonal * (power + _shifted(power, 1, 0) + _shifted(power, -1, 0))
    noise_power = 0 * power if tonal_only else _noise_power(power, tonal, frequency_hz)
    with np.errstate(divide="ignore"):
        masker_db = 10 * np.log10(np.maximum(tonal_power, noise_power))
    masker_db[masker_db < quiet_threshold_db(frequency_hz)] = -np.inf
    return Maskers(_thinned(masker_db, bark(frequency_hz)), tonal_power > noise_power)


def global_threshold_db(maskers: Maskers, frequency_hz: Floats) -> Floats:
    z = bark(frequency_hz)
    power = np.tile(10 ** (quiet_threshold_db(frequency_hz) / 10), (len(maskers.level_db), 1))
    for index, masker_bark in enumerate(z):
        frames = np.isfinite(maskers.level_db[:, index])
        near = slice(*np.searchsorted(z, [masker_bark - 3, masker_bark + 8]))
        threshold_db = individual_threshold_db(
            maskers.level_db[frames, index, None],
            masker_bark,
            maskers.tonal[frames, index, None],
            z[near] - masker_bark,
        )
        power[frames, near] += np.exp(threshold_db * (np.log(10) / 10))
    return 10 * np.log10(power)


def _shifted(values: NDArray, bins: int, fill: float) -> NDArray:
    """At each bin, the value `bins` lower."""
    padded = np.pad(values, ((0, 0), (abs(bins), abs(bins))), constant_values=fill)
    start = abs(bins) - bins
    return padded[:, start : start + values.shape[1]]


def _prominent(level_db: Floats, frequency_hz: Floats) -> Flags:
    def above(bins: int) -> Flags:
        sides = np.maximum(_shifted(level_db, bins, np.inf), _shifted(level_db, -bins, np.inf))
        return level_db - sides >= _TONAL_PROMINENCE_DB

    return above(2) & (above(3) | (frequency_hz < _WIDE_NEIGHBOURHOOD_HZ))


def _noise_power(power: Floats, tonal: Flags, frequency_hz: Floats) -> Floats:
    wide = tonal & (frequency_hz >= _WIDE_NEIGHBOURHOOD_HZ)
    near_tone = _shifted(wide, 3, False) | _shifted(wide, -3, False)
    for bins in range(-2, 3):
        near_tone |= _shifted(tonal, bins, False)
    rest = np.where(near_tone, 0, power)
    band_of_bin = bark(frequency_hz).astype(int)
    noise = np.zeros_like(power)
    for band in np.unique(band_of_bin[1:]):
        members = np.flatnonzero(band_of_bin[1:] == band) + 1
        centre = round(float(np.exp(np.log(members).mean())))
        noise[:, centre] = rest[:, members].sum(axis=1)
    return noise


def _thinned(masker_db: Floats, z: Floats) -> Floats:
    """Sweep upward, and of two maskers that are too near keep the stronger.

    ISO 11172-3 appears to thin only tonal maskers. That noise maskers are thinned too is our own.
    """
    kept = masker_db.copy()
    frames = np.arange(len(kept))
    last = np.full(len(kept), -1)
    for index in range(kept.shape[1]):
        present = np.isfinite(kept[:, index])
        clash = present & (last >= 0) & (z[index] - z[last] < _NEAREST_MASKERS_BARK)
        loses = clash & (kept[:, index] <= kept[frames, last])
        wins = clash & ~loses
        kept[loses, index] = -np.inf
        kept[wins, last[wins]] = -np.inf
        last[present & ~loses] = index
    return kept
