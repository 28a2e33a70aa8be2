"""Frozen layers for a steered search on an x86 processor.

Values go forward in bfloat16 or float32. The gradient comes back through 8-bit products, which are
up to twice as fast: a steered gradient is only a direction, and their rounding hardly turns it.
oneDNN gets each weight in its own layout once, where torch would rearrange it at every call.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mishear.models.networks.matrices import ByteMatrix, Matrix, has_byte_products

_USUAL_FRAMES = 128
_CACHED_FRAMES = 768  # Their products stay in the cache, and in memory that is already mapped.


def has_quick_layers(device: torch.device, dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:  # It is as fast as 8 bits are without VNNI.
        native = torch.cpu._is_avx512_bf16_supported() and torch.cpu._is_vnni_supported()
        return native and has_byte_products(device)
    return dtype == torch.int8


class _ThroughLayer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, layer: "_QuickLayer") -> Tensor:
        context.layer, context.frames = layer, hidden.shape[1]
        return layer.values(hidden)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layer.gradient(gradient.contiguous(), context.frames), None


class _QuickLayer(nn.Module):
    """A linear map of [clips, time, channels], with a backward pass of its own."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self._weight = layer.weight.detach()
        self._bias = None if layer.bias is None else layer.bias.detach().to(dtype)

    def forward(self, hidden: Tensor) -> Tensor:
        return _ThroughLayer.apply(hidden, self)

    def values(self, hidden: Tensor) -> Tensor:
        raise NotImplementedError

    def gradient(self, gradient: Tensor, frames: int) -> Tensor:
        """At an input of so many frames, from the gradient at its output."""
        raise NotImplementedError


class QuickLinear(_QuickLayer):
    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(layer, dtype)
        self._matrix = Matrix(self._weight.to(dtype), _USUAL_FRAMES)

    def values(self, hidden: Tensor) -> Tensor:
        return self._matrix.product(hidden, self._bias)

    def gradient(self, gradient: Tensor, frames: int) -> Tensor:
        return self._transposed(gradient)

    @cached_property
    def _transposed(self) -> ByteMatrix:
        """Made at first use: a fully damped gradient never reaches the queries and keys."""
        return ByteMatrix(self._weight.T)


class _PackedFilters:
    """oneDNN packs only the filters of images, so time runs along a row or, if `tall`, a column."""

    def __init__(self, weight: Tensor, stride: int, groups: int, *, tall: bool = False) -> None:
        self._flat_axis, order = (3, -1) if tall else (2, 1)
        self._steps = ([0, 0], [1, stride][::order], [1, 1], groups)
        image = weight.unsqueeze(self._flat_axis)
        size = [1, weight.shape[1] * groups, *[1, 1000][::order]]
        self._packed = torch.ops.mkldnn._reorder_convolution_weight(
            image.contiguous(memory_format=torch.channels_last), *self._steps, size
        )

    def __call__(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        image = hidden.unsqueeze(self._flat_axis - 1).permute(0, 3, 1, 2)
        image = torch.ops.mkldnn._convolution_pointwise(
            image, self._packed, bias, *self._steps, "none", [], ""
        )
        return image.squeeze(self._flat_axis).mT


class _AdjoiningFilters:
    """Windows that neither overlap nor leave gaps are the rows of one product."""

    def __init__(self, weight: Tensor) -> None:
        self._size, self._matrix = weight.shape[-1], Matrix(weight.mT.flatten(1), _USUAL_FRAMES)

    def __call__(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        rows = hidden.unfold(1, self._size, self._size).mT.flatten(2).contiguous()
        return self._matrix.product(rows, bias)


def _strided_filters(weight: Tensor, stride: int) -> _AdjoiningFilters | _PackedFilters:
    # With AVX2, oneDNN would rearrange adjoining ones at every call, at ten times their cost.
    adjoining = weight.shape[-1] == stride
    return _AdjoiningFilters(weight) if adjoining else _PackedFilters(weight, stride, 1)


class QuickStrided(_QuickLayer):
    """A convolution of the feature encoder, which has neither padding nor groups."""

    def __init__(self, conv: nn.Conv1d, dtype: torch.dtype) -> None:
        super().__init__(conv, dtype)
        self._stride = conv.stride[0]
        self._filters = _strided_filters(self._weight.to(dtype), self._stride)
        self._transposed = ByteMatrix(self._weight.permute(2, 1, 0).flatten(0, 1))

    def values(self, hidden: Tensor) -> Tensor:
        return self._filters(hidden, self._bias)

    def gradient(self, gradient: Tensor, frames: int) -> Tensor:
        total = gradient.new_zeros(len(gradient), frames, self._weight.shape[1])
        for start in range(0, gradient.shape[1], _CACHED_FRAMES):
            rows = gradient[:, start : start + _CACHED_FRAMES]
            product, factors = self._transposed.unscaled(rows)
            for tap, part in enumerate(product.chunk(self._weight.shape[-1], -1)):
                reached = total[:, start * self._stride + tap :: self._stride]
                reached[:, : part.shape[1]].addcmul_(part, factors)
        return total


class QuickPositional(_QuickLayer):
    """The positional convolution, cut to its input's length. Its transpose is a convolution too."""

    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        super().__init__(conv, dtype)
        weight = self._weight.to(dtype)
        self._padding = conv.padding[0], conv.kernel_size[0] - 1 - conv.padding[0]
        mirrored = weight.unflatten(0, (conv.groups, -1)).transpose(1, 2).flip(-1)
        # With AMX, oneDNN rearranges so wide a filter at every call on a short clip, which takes
        # 100 times as long as the convolution, and gets some shapes wrong. Without AMX, a tall
        # one is the slower.
        tall = torch.cpu._is_amx_tile_supported()
        self._filters = _PackedFilters(weight, 1, conv.groups, tall=tall)
        self._transposed = _PackedFilters(mirrored.flatten(0, 1), 1, conv.groups, tall=tall)

    def values(self, hidden: Tensor) -> Tensor:
        return self._filters(functional.pad(hidden, (0, 0, *self._padding)), self._bias)

    def gradient(self, gradient: Tensor, frames: int) -> Tensor:
        return self._transposed(functional.pad(gradient, (0, 0, *self._padding[::-1])), None)


class FineProduct(torch.autograd.Function):
    """`left @ right` for float32 factors with a short inner side, rounded once to bfloat16.

    Each factor is split into a bfloat16 and what that leaves over, so 16 of its bits count, and
    the wide product never exists in float32.
    """

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        high_left, high_right = left.bfloat16(), right.bfloat16()
        low_left, low_right = (left - high_left).bfloat16(), (right - high_right).bfloat16()
        context.save_for_backward(high_left, high_right)
        lefts, rights = [high_left, low_left, high_left], [high_right, high_right, low_right]
        return torch.cat(lefts, -1) @ torch.cat(rights, -2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        return (gradient @ right.mT).float(), (left.mT @ gradient).float()
