"""Choosing, at each step, between a defence's own gradient and going straight through it.

Code that rounds or sorts may still have a gradient, such as that of a gain, which says nothing of
what a change will do. Both gradients are therefore tried on the defence alone, at no cost in
model passes, and the one that moves its output further the way that the loss asks for is taken.
"""

from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize, pad

from mishear.channel.base import Step

_TRIAL_SNR_DB = 40.0


def with_better_gradient(step: Step) -> Step:
    def chosen(copies: Tensor, generator: Generator) -> Tensor:
        if not (copies.requires_grad and torch.is_grad_enabled()):
            return step(copies, generator)
        return _Better.apply(copies, step, generator)

    return chosen


class _Better(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, copies: Tensor, step: Step, generator: Generator) -> Tensor:
        context.step, context.draws = step, generator.get_state()
        with torch.enable_grad():
            context.copies = copies.detach().requires_grad_()
            context.heard = step(context.copies, generator)
        return context.heard.detach()

    @staticmethod
    def backward(context: Any, wanted: Tensor) -> tuple[Tensor, None, None]:
        copies, heard = context.copies, context.heard
        (own,) = torch.autograd.grad(heard, copies, wanted)
        straight = pad(wanted, (0, copies.shape[1] - wanted.shape[1]))
        if torch.equal(own, straight):
            return own, None, None
        size = copies.norm(dim=1, keepdim=True) * 10 ** (-_TRIAL_SNR_DB / 20)

        def gain(gradient: Tensor) -> Tensor:
            change = size * normalize(gradient.double(), dim=1, eps=1e-300).float()
            moved = context.step(copies + change, Generator().set_state(context.draws))
            return ((moved - heard).double() * wanted).sum(1, keepdim=True)

        return own.where(gain(own) >= gain(straight), straight), None, None
