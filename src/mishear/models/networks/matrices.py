"""Fixed [outputs, inputs] matrices that multiply rows quickly on a CPU.

Left to itself, torch rearranges a matrix at every call, which for the few frames of a clip takes
as long as the product. These are arranged once, in oneDNN's own layout. In float32, torch's
own products come from MKL. It leaves AMD's AVX-512 unused, and there takes two to three times as
long as oneDNN; with AVX2 alone it is a little quicker.

This file alone makes private calls to torch, and is why pyproject.toml bounds its version.
"""

import torch
from torch import Tensor

_USUAL_ROWS = 64  # A hint for the layout of a matrix, which then serves any number.
_ROW_LEVELS = 126  # One below the most, which leaves room for rounding.
# Without VNNI, pairs of products are summed in 16 bits. More levels could overflow them.
_WEIGHT_LEVELS_WITHOUT_VNNI = 64


def has_bfloat16_products(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_byte_products(device: torch.device) -> bool:
    on_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    return on_onednn and torch.cpu._is_avx2_supported()


def _onednn_is_quicker(dtype: torch.dtype, arranged: bool) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype != torch.float32:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return arranged or torch.backends.cpu.get_cpu_capability() == "AVX512"


class Matrix:
    """In the precision of its weight, on any device. Only `arranged` does it copy the weight."""

    def __init__(self, weight: Tensor, *, arranged: bool = True) -> None:
        self._on_onednn = weight.is_cpu and _onednn_is_quicker(weight.dtype, arranged)
        self._weight, self._dtype = weight, weight.dtype
        if self._on_onednn and arranged:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        # A cast rearranges in the same copy. Without one, `to` may leave the layout as it is.
        rows = rows.to(self._dtype, memory_format=torch.contiguous_format).contiguous()
        if not self._on_onednn:
            return torch.nn.functional.linear(rows, self._weight).float()
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, None, "none", [], "").float()


class ByteMatrix:
    """In 8 bits, with a scale for each output and for each float32 row that it multiplies."""

    def __init__(self, weight: Tensor) -> None:
        most = 127 if torch.cpu._is_vnni_supported() else _WEIGHT_LEVELS_WITHOUT_VNNI
        self._scales = weight.float().abs().amax(1).clamp_min(1e-30) / most
        levels = (weight / self._scales[:, None]).round_().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.contiguous()
        # Positive floats sort as their bits do, and integers are quicker to compare.
        peaks = rows.abs().view(torch.int32).amax(-1, keepdim=True).view(rows.dtype)
        factors = peaks.clamp_min_(1e-30).div_(_ROW_LEVELS)
        levels = (rows / factors).round_().to(torch.int8)
        # Unsigned, around 128: for signed rows oneDNN falls back on a loop 1,000 times as slow.
        unsigned = levels.view(torch.uint8).bitwise_xor_(128)
        weight, output = (self._packed, self._scales, self._zeros), (1.0, 0, rows.dtype)
        product = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, *weight, None, *output, "none", [], ""
        )
        return product.mul_(factors)
