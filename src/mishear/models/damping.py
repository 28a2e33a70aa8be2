"""A gradient that favours the paths along a network's residual stream.

The true gradient is dominated by paths through many branches, which hold only for a tiny step.
Letting only a share of it through each branch gives a direction that holds much further. This is
the Skip Gradient Method of Wu et al., "Skip Connections Matter". That direction is also
biased, which tells once steps are short, so a search may then ask for larger shares.

Branches are found in the graph that autograd records, so names and classes do not matter: a
residual sum is an addition of a value to something computed from it through weights. Only that
graph is hooked. The network is not touched, and its output never changes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

from mishear.models.base import SearchOptions

_Gradients: TypeAlias = tuple[Tensor | None, ...]
_KINDS = {
    "sum": "^AddBackward",
    "product": "Mm|Addmm|Bmm|Baddbmm|Linear|Convolution|Rnn",
    "softmax": "^(Safe)?SoftmaxBackward",
    "attention": "^ScaledDotProduct",
}
_VALUES = 2  # Fused attention takes queries, keys, values and perhaps a bias.


@dataclass(frozen=True)
class Shares:
    """How much of the gradient flows back through a branch."""

    attention: float = 0.55
    other: float = 0.65
    """Feed-forward, convolutional and recurrent branches."""
    weights: float = 0.0
    """Of the attention's share, what flows through its weights. None saves their products."""


USUAL_SHARES = Shares()
CLOSE_SHARES = Shares(attention=0.8, other=0.85, weights=0.6)


@dataclass(frozen=True)
class _Place:
    """Where a node lies in the graph. Sets of nodes are bits of an integer."""

    bit: int
    upstream: int
    """The node, and all that it was computed from."""
    depth: int
    """The most products on a path from the source."""
    origin: int
    """The node that this one only reshapes, casts, scales or normalises; else itself."""


def damp(output: Tensor, source: Tensor, shares: Shares = USUAL_SHARES) -> int:
    """Damp the residual branches between `source` and `output`, and return their number."""
    if output.grad_fn is None or not source.requires_grad:
        return 0
    places = _places(output.grad_fn, get_gradient_edge(source).node)
    attending = [node for node in places if _kind(node.name()) in ("softmax", "attention")]
    attention = sum(places[node].bit for node in attending)
    count, within_branches = 0, 0
    for node, side, branch in _branches(places):
        share = shares.attention if branch & attention else shares.other
        node.register_hook(partial(_scale, side, share))
        count, within_branches = count + 1, within_branches | branch
    for node in attending:
        if places[node].bit & within_branches:
            node.register_hook(partial(_scale_weights, shares.weights))
    return count


def damp_as_asked(output: Tensor, source: Tensor, options: SearchOptions) -> None:
    if options.steered:
        damp(output, source, CLOSE_SHARES if options.closely else USUAL_SHARES)


@cache
def _kind(name: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, name)), None)


def _places(last: Node, source: Node) -> dict[Node, _Place]:
    """The nodes that depend on `source`. A network is too deep for recursion."""
    places = {source: _Place(bit=1, upstream=1, depth=0, origin=1)}
    seen: set[Node | None] = {source, None}
    stack: list[tuple[Any, list[Any] | None]] = [(last, None)]
    while stack:
        node, parents = stack.pop()
        if parents is not None:
            if inputs := [places[parent] for parent in parents if parent in places]:
                places[node] = _place(node, 1 << len(places), inputs)
        elif node not in seen:
            seen.add(node)
            parents = [parent for parent, _ in node.next_functions]
            stack += [(node, parents), *((parent, None) for parent in parents)]
    return places


def _place(node: Node, bit: int, inputs: list[_Place]) -> _Place:
    upstream, multiplies = bit, _kind(node.name()) in ("product", "attention")
    for each in inputs:
        upstream |= each.upstream
    origin = inputs[0].origin if len(inputs) == 1 and not multiplies else bit
    return _Place(bit, upstream, max(each.depth for each in inputs) + multiplies, origin)


def _branches(places: dict[Node, _Place]) -> Iterator[tuple[Node, int, int]]:
    """Each residual sum, which of its two terms is the branch, and that branch's nodes."""
    for node in places:
        if _kind(node.name()) != "sum":
            continue
        terms = [places[parent] for parent, _ in node.next_functions if parent in places]
        if len(terms) == 2:
            side = int(terms[1].depth > terms[0].depth)
            branch, skip = terms[side], terms[1 - side]
            if branch.depth > skip.depth and branch.upstream & skip.origin:
                yield node, side, branch.upstream & ~skip.upstream


def _scale(side: int, share: float, gradients: _Gradients, _: _Gradients) -> _Gradients:
    return tuple(
        share * each if index == side and each is not None else each
        for index, each in enumerate(gradients)
    )


def _scale_weights(share: float, gradients: _Gradients, _: _Gradients) -> _Gradients:
    """Autograd skips the products behind a gradient of None. A softmax has no values."""
    return tuple(
        each if index == _VALUES or each is None else share * each if share else None
        for index, each in enumerate(gradients)
    )
