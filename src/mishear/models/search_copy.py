"""The search's copy of any network: frozen, in eval mode, and with cheaper products.

Nearly all of a pass goes to linear layers. Only these change precision, so the residual stream
and the norms stay in float32. All other weights are shared with the original.
"""

import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

_USUAL_ROWS = 64  # A hint for the layout of a matrix, which then serves any number.


def search_copy(network: nn.Module, dtype: torch.dtype) -> Any:
    replaced: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    for weight in network.parameters():
        replaced[id(weight)] = nn.Parameter(weight.detach(), requires_grad=False)
    if dtype != torch.float32:
        for part in network.modules():
            if type(part) is nn.Linear:
                replaced[id(part)] = _FrozenLinear(part, dtype)
            elif type(part) is nn.Conv1d and _is_pointwise(part):
                replaced[id(part)] = _FrozenPointwise(part, dtype)
    return copy.deepcopy(network, replaced).eval()


def _is_pointwise(conv: nn.Conv1d) -> bool:
    return (conv.kernel_size, conv.stride, conv.padding, conv.groups) == ((1,), (1,), (0,), 1)


class _Matrix:
    """Multiplies rows by a fixed [outputs, inputs] matrix of reduced precision."""

    def __init__(self, weight: Tensor) -> None:
        # Left to itself, oneDNN rearranges the matrix at every call, which for the few frames of
        # a clip takes as long as the product.
        has_onednn = weight.is_cpu and torch.backends.mkldnn.is_available()
        self._packed = has_onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._weight, self._dtype = weight, weight.dtype
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._dtype, memory_format=torch.contiguous_format)
        if not self._packed:
            return nn.functional.linear(rows, self._weight).float()
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, None, "none", [], "").float()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, layer: "_FrozenLinear") -> Tensor:
        context.layer = layer
        context.set_materialize_grads(False)
        product = layer.matrix(rows)
        return product if layer.bias is None else product.add_(layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        return None if gradient is None else context.layer.transposed(gradient), None


class _FrozenLinear(nn.Module):
    def __init__(self, layer: nn.Linear | nn.Conv1d, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = layer.weight.detach()  # Some networks read their layers' weights.
        self.bias = None if layer.bias is None else layer.bias.detach()
        self._dtype = dtype

    def forward(self, rows: Tensor) -> Tensor:
        return _Linear.apply(rows, self)

    @cached_property
    def matrix(self) -> _Matrix:
        return _Matrix(self.weight.flatten(1).to(self._dtype))

    @cached_property
    def transposed(self) -> _Matrix:
        """Never made for the layers that a damped gradient does not reach."""
        return _Matrix(self.weight.flatten(1).to(self._dtype).T)


class _FrozenPointwise(_FrozenLinear):
    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows.mT).mT
