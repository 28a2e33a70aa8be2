"""The search's copy of any network: frozen, in eval mode, and with cheaper products.

Nearly all of a pass goes to linear layers. Only these change precision, so the residual stream
and the norms stay in float32. All other weights are shared with the original, and in float32
these too.
"""

import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from mishear.models.base import value_dtype
from mishear.models.networks.altered import additions
from mishear.models.networks.matrices import ByteMatrix, Matrix


def search_copy(network: nn.Module, dtype: torch.dtype) -> Any:
    replaced: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    for weight in network.parameters():
        replaced[id(weight)] = nn.Parameter(weight.detach(), requires_grad=False)
    if dtype != torch.float32 or all(weight.is_cpu for weight in network.parameters()):
        for part in filter(_is_stock, network.modules()):
            if type(part) is nn.Linear:
                replaced[id(part)] = _FrozenLinear(part, dtype)
            elif type(part) is nn.Conv1d and _is_pointwise(part):
                replaced[id(part)] = _FrozenPointwise(part, dtype)
    return copy.deepcopy(network, replaced).eval()


def _is_stock(part: nn.Module) -> bool:
    """A stand-in would lose a hook or a replaced method, and so compute something else."""
    return not additions(part)


def _is_pointwise(conv: nn.Conv1d) -> bool:
    return (conv.kernel_size, conv.stride, conv.padding, conv.groups) == ((1,), (1,), (0,), 1)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, layer: "_FrozenLinear") -> Tensor:
        context.layer = layer
        context.set_materialize_grads(False)
        product = layer.matrix(rows).detach()  # A view could not be changed in place later.
        return product if layer.bias is None else product.add_(layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        return None if gradient is None else context.layer.transposed(gradient), None


class _FrozenLinear(nn.Module):
    def __init__(self, layer: nn.Linear | nn.Conv1d, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = layer.weight.detach()  # Some networks read their layers' weights.
        self.bias = None if layer.bias is None else layer.bias.detach()
        self._dtype, self._arranged = dtype, dtype != torch.float32

    def forward(self, rows: Tensor) -> Tensor:
        return _Linear.apply(rows, self)

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(self.weight.flatten(1).to(value_dtype(self._dtype)), arranged=self._arranged)

    @cached_property
    def transposed(self) -> Matrix | ByteMatrix:
        """Not made for the layers that a damped gradient does not reach."""
        weight = self.weight.flatten(1).T
        if self._dtype == torch.int8:
            return ByteMatrix(weight)
        return Matrix(weight.to(self._dtype), arranged=self._arranged)


class _FrozenPointwise(_FrozenLinear):
    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows.mT).mT
