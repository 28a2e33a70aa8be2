"""What one recording hides, and differentiable scores of a change against it."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mishear.hearing import mpeg

WINDOW_S = 0.032
STRONGEST_BIN_DB = 96.0
_POWER_FLOOR = 1e-10  # Far under the threshold in quiet; keeps logarithms finite at zero.


def without_offset(original: Tensor) -> Tensor:
    """What a level of speech is taken from: a DC offset is no sound, and hides none."""
    return original - original.mean(-1, keepdim=True)


@lru_cache(maxsize=4)
def _threshold_db(levels_db: bytes, frequencies_hz: bytes, tonal_only: bool) -> np.ndarray:
    """Remembered, because an attack and each of its verdicts ask for the same original's."""
    frequency_hz = np.frombuffer(frequencies_hz)
    level_db = np.frombuffer(levels_db).reshape(-1, len(frequency_hz))
    maskers = mpeg.find_maskers(level_db, frequency_hz, tonal_only=tonal_only)
    return mpeg.global_threshold_db(maskers, frequency_hz)


class Masking:
    """The masking threshold of `original`, computed once. Spectra are [..., bins, frames]."""

    def __init__(self, original: Tensor, rate: int, *, tonal_only: bool = False) -> None:
        original = without_offset(original)
        self.samples, self.rate = len(original), rate
        self.hop = round(WINDOW_S * rate / 4)
        self._window = torch.hann_window(4 * self.hop)
        self.frequency_hz = np.fft.rfftfreq(4 * self.hop, 1 / rate).astype(np.float64)
        strongest = float(self.stft(original).abs().max()) ** 2
        self.power_scale = 10 ** (STRONGEST_BIN_DB / 10) / max(strongest, _POWER_FLOOR)
        """Turns a squared STFT magnitude into power on the 96 dB scale."""
        level_db = self.level_db(original).T.double().numpy()
        threshold_db = _threshold_db(level_db.tobytes(), self.frequency_hz.tobytes(), tonal_only)
        self.threshold_db = torch.from_numpy(threshold_db).T.float()
        self.nmr_weights = self._nmr_weights()
        """The noise-to-mask ratio is the sum of squared STFT magnitudes times these."""

    def stft(self, signal: Tensor) -> Tensor:
        size = len(self._window)
        return torch.stft(signal, size, self.hop, window=self._window, return_complex=True)

    def istft(self, spectrum: Tensor) -> Tensor:
        size = len(self._window)
        return torch.istft(spectrum, size, self.hop, window=self._window, length=self.samples)

    def level_db(self, signal: Tensor) -> Tensor:
        return 10 * torch.log10(self._squared_magnitude(signal) * self.power_scale + _POWER_FLOOR)

    def excess_db(self, delta: Tensor) -> Tensor:
        """The paper's penalty: the mean, over bins and frames, of the dB over the threshold."""
        return (self.level_db(delta) - self.threshold_db).relu().mean()

    def nmr(self, delta: Tensor) -> Tensor:
        """The mean noise-to-mask ratio of all bands and frames, as a ratio of powers."""
        return (self._squared_magnitude(delta) * self.nmr_weights).sum()

    def _squared_magnitude(self, signal: Tensor) -> Tensor:
        spectrum = self.stft(signal)
        return spectrum.real.square() + spectrum.imag.square()

    def _nmr_weights(self) -> Tensor:
        band_of_bin = torch.from_numpy(mpeg.bark(self.frequency_hz[1:])).long()
        members = (band_of_bin.unique()[:, None] == band_of_bin).float()
        band_threshold = members @ 10 ** (self.threshold_db[1:] / 10) / members.sum(1, keepdim=True)
        weights = members.T @ (self.power_scale / band_threshold) / band_threshold.numel()
        return torch.nn.functional.pad(weights, (0, 0, 1, 0))  # Bin 0 is in no band.
