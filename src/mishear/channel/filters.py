"""Convolution, octave bands and colouring filters, shared by rooms and devices."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy import fft
from torch import Generator, Tensor

BANDS_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
COLOURING_S = 0.032
"""The length of a colouring filter."""
_NOISE_HOP_S = 0.016


def rfft(signals: Tensor, size: int | None = None) -> Tensor:
    """Without a gradient. On a CPU, SciPy's keeps its plans and takes half of torch's time."""
    if not signals.is_cpu:
        return torch.fft.rfft(signals.detach(), size)
    return torch.from_numpy(fft.rfft(signals.detach().numpy(), size))


def irfft(spectra: Tensor, size: int | None = None) -> Tensor:
    if not spectra.is_cpu:
        return torch.fft.irfft(spectra, size)
    return torch.from_numpy(fft.irfft(spectra.numpy(), size))


def amplitude(level_db: Tensor) -> Tensor:
    return 10 ** (level_db / 20)


def convolve(signals: Tensor, responses: Tensor) -> Tensor:
    """The full convolution along the last axis, with a gradient for the signals."""
    return _Convolution.apply(signals, responses)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, signals: Tensor, responses: Tensor) -> Tensor:
        length = signals.shape[-1] + responses.shape[-1] - 1
        size = fft.next_fast_len(length, real=True)
        transfer = rfft(responses, size)
        context.saved = transfer, size, signals.shape[-1]
        return irfft(rfft(signals, size) * transfer, size)[..., :length].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        transfer, size, samples = context.saved
        return irfft(rfft(gradient, size) * transfer.conj(), size)[..., :samples], None


def sinc_taps(lags: Tensor, half_width: int) -> Tensor:
    """A band-limited pulse, at lags of up to `half_width` + 1 samples from its centre."""
    return lags.sinc() * torch.cos(lags * (np.pi / 2 / (half_width + 1))).square()


@lru_cache(maxsize=32)
def band_weights(size: int, rate: int) -> Tensor:
    """[bands, bins of an FFT]: raised cosines that sum to one; the outer two are shelves."""
    hertz = np.fft.rfftfreq(size, 1 / rate).clip(BANDS_HZ[0], BANDS_HZ[-1])
    octaves = np.log2(hertz / np.array(BANDS_HZ)[:, None]).clip(-1, 1)
    return torch.from_numpy(np.cos(octaves * np.pi / 2) ** 2).float()


def frame_times_s(samples: int, rate: int) -> Tensor:
    """The times at which `shaped_noise` takes its gains."""
    hop = round(_NOISE_HOP_S * rate)
    return torch.arange(math.ceil(samples / hop) + 1) * (hop / rate)


def shaped_noise(gains: Tensor, samples: int, rate: int, generator: Generator) -> Tensor:
    """Noise [count, samples] under gains [count, frames, bands]; at one, white of unit variance.

    Independent frames overlap under a sine window, whose squares sum to one.
    """
    hop = round(_NOISE_HOP_S * rate)
    spectra = torch.randn(*gains.shape[:2], hop + 1, dtype=torch.complex64, generator=generator)
    spectra *= gains @ band_weights(2 * hop, rate)
    window = torch.sin((torch.arange(2 * hop) + 0.5) * (math.pi / (2 * hop))) * math.sqrt(2 * hop)
    frames = irfft(spectra).mul_(window)
    return (frames[:, :-1, hop:] + frames[:, 1:, :hop]).flatten(1)[:, :samples]


def colouring_size(rate: int) -> int:
    """The size of the FFT on whose bins `minimum_phase` takes a colouring filter's gains."""
    return 2 * round(COLOURING_S * rate)


def minimum_phase(gains_db: Tensor) -> Tensor:
    """Filters [count, bins - 1] with the gains [count, bins], causal as real devices are."""
    half = gains_db.shape[-1] - 1
    cepstrum = irfft(gains_db * (np.log(10) / 20))[..., : half + 1]
    cepstrum[..., 1:half] *= 2
    return irfft(rfft(cepstrum, 2 * half).exp())[..., :half]


def coloured(responses: Tensor, bands_db: Tensor, rate: int) -> Tensor:
    """Responses with a gain [count, bands] in each octave, no longer than they were."""
    filters = minimum_phase(bands_db @ band_weights(colouring_size(rate), rate))
    return convolve(responses, filters)[..., : responses.shape[-1]]
