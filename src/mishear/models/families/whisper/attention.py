"""Attention to a clip's frames and to kept ones, which need no gradient.

Fused attention would spend most of a step on gradients for the kept keys and values, and plain
operations a quarter of it on copies of the scores.
"""

import math
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

Heads: TypeAlias = tuple[Tensor, Tensor]
"""Keys and values, each [clips, heads, frames, width]."""


def attend_with_kept(queries: Tensor, fresh: Heads, kept: Heads) -> Tensor:
    """`kept` may be those of one clip, which then serve all."""
    if not kept[0].shape[2]:
        return functional.scaled_dot_product_attention(queries, *fresh)
    return _Attention.apply(queries / math.sqrt(queries.shape[-1]), *fresh, *kept)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys: Tensor, values: Tensor, *kept: Tensor
    ) -> Tensor:
        near, far = queries @ keys.mT, queries @ kept[0].mT
        peaks = torch.maximum(near.amax(-1, True), far.amax(-1, True))
        near, far = near.sub_(peaks).exp_(), far.sub_(peaks).exp_()
        totals = near.sum(-1, True) + far.sum(-1, True)
        mixed = (near @ values + far @ kept[1]) / totals
        context.save_for_backward(queries, keys, values, near, far, totals, mixed, *kept)
        return mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, near, far, totals, mixed, *kept = context.saved_tensors
        gradient = gradient / totals
        mean = (gradient * mixed).sum(-1, True)
        of_near = (gradient @ values.mT).sub_(mean).mul_(near)
        of_far = (gradient @ kept[1].mT).sub_(mean).mul_(far)
        of_queries = of_near @ keys + of_far @ kept[0]
        return of_queries, of_near.mT @ queries, near.mT @ gradient, None, None
