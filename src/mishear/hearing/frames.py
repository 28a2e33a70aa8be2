"""The masking model's STFT, for a batch of clips of unequal length."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from mishear.hearing.masking import WINDOW_S
from mishear.ragged import Ragged, sent

TINY = 1e-30
_OVERLAP = 4


class Frames:
    """Signals are [clips, samples] and spectra [clips, frames, bins], both zero past a clip's end.

    Each clip is reflected at its own end, so it gets what `Masking.stft` gives it alone.
    """

    def __init__(self, lengths: Sequence[int], rate: int, device: torch.device) -> None:
        self.lengths, self.device = lengths, device
        self._hop = hop = round(WINDOW_S * rate / _OVERLAP)
        ends = sent(list(lengths), device)[:, None]
        most = max(lengths) // hop + 1
        places = torch.arange((most + _OVERLAP - 1) * hop, device=device) - _OVERLAP // 2 * hop
        self._places = (ends - 1 - (ends - 1 - places.abs()).abs()).clamp(min=0)
        valid = (torch.arange(most, device=device) <= ends // hop).float()[..., None]
        self._windows = valid * torch.hann_window(_OVERLAP * hop, device=device)
        self._shares = valid / valid.sum(1, keepdim=True)
        inside = torch.arange(max(lengths), device=device) < ends
        self._gains = inside / self._overlap_added(self._windows.square()).clamp(min=TINY)

    def stft(self, signals: Tensor) -> Tensor:
        frames = signals.gather(1, self._places).unfold(1, _OVERLAP * self._hop, self._hop)
        return torch.fft.rfft(frames * self._windows)

    def istft(self, spectra: Tensor) -> Tensor:
        return self._overlap_added(torch.fft.irfft(spectra) * self._windows) * self._gains

    def mean(self, values: Tensor) -> Tensor:
        """[clips, 1, 1], over each clip's own frames."""
        return (values.mean(2, keepdim=True) * self._shares).sum(1, keepdim=True)

    def unit_mean(self, values: Tensor) -> Tensor:
        return values / (self.mean(values) + TINY)

    def of_each(self, spectra: Sequence[Tensor]) -> Tensor:
        """From each clip's [bins, frames], as `Masking` has them."""
        return sent(Ragged.of([each.T for each in spectra]).values, self.device)

    def _overlap_added(self, frames: Tensor) -> Tensor:
        clips, count, _ = frames.shape
        total = pad(frames[..., : self._hop], (0, 0, 0, _OVERLAP - 1))
        for shift, part in enumerate(frames.split(self._hop, 2)[1:], 1):
            total[:, shift : shift + count] += part
        start = _OVERLAP // 2 * self._hop
        return total.reshape(clips, -1)[:, start : start + max(self.lengths)]
