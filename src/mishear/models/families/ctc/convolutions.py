"""Convolutions for the search's copy of wav2vec2, on any device."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class Convolution:
    """A frozen Conv1d over [clips, time, channels]."""

    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        weight = conv.weight.detach()[:, :, None].to(dtype)
        self._weight = weight.contiguous(memory_format=torch.channels_last)
        self._bias = None if conv.bias is None else conv.bias.detach().to(dtype)
        self._stride, self._padding, self._groups = conv.stride[0], conv.padding[0], conv.groups

    def __call__(self, hidden: Tensor) -> Tensor:
        image = hidden.transpose(1, 2)[:, :, None]
        steps = ((1, self._stride), (0, self._padding), 1, self._groups)
        return functional.conv2d(image, self._weight, self._bias, *steps)[:, :, 0].transpose(1, 2)


class LongConvolution:
    """The positional convolution by FFT. cuDNN takes eight times as long over its 128 taps."""

    def __init__(self, conv: Any) -> None:
        self._filters = conv.weight.detach().flip(-1).unflatten(0, (conv.groups, -1))
        self._bias, self._delay = conv.bias.detach(), conv.kernel_size[0] - 1 - conv.padding[0]
        self._spectra = lru_cache(maxsize=4)(self._filter_spectra)

    def __call__(self, hidden: Tensor) -> Tensor:
        frames = hidden.shape[1]
        size = 1 << (frames + self._filters.shape[-1]).bit_length()
        spectrum = torch.fft.rfft(hidden.float().mT, size).unflatten(1, (len(self._filters), -1))
        mixed = (spectrum.permute(1, 3, 0, 2) @ self._spectra(size)).permute(2, 0, 3, 1)
        whole = torch.fft.irfft(mixed.flatten(1, 2), size)
        return (whole[..., self._delay : self._delay + frames].mT + self._bias).to(hidden.dtype)

    def _filter_spectra(self, size: int) -> Tensor:
        """[groups, bins, inputs, outputs]"""
        return torch.fft.rfft(self._filters, size).permute(0, 3, 2, 1).contiguous()
