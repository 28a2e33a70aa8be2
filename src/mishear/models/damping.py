"""A gradient that favours the paths along a network's residual stream.

The true gradient is dominated by paths through many branches, which hold only for a tiny step.
Letting only a share of it through each branch gives a direction that holds much further. This is
the Skip Gradient Method of Wu et al., "Skip Connections Matter". That direction is also
biased, which tells once steps are short, so a search may then ask for larger shares.

Branches are found in the graph that autograd records, so names and classes do not matter: a
residual sum is an addition of a value to something computed from it through weights. Only that
graph is hooked. The network is not touched, and its output never changes. A `Damper` remembers the
way to them, since a network records the same graph at every step.
"""

import operator
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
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
_ROUTES_KEPT = 4  # A batch with padding may take other ways than one without.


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


@dataclass(frozen=True)
class _Route:
    """The way from a graph's last node to those that are hooked, each known by its place here."""

    hops: tuple[tuple[int, int, str], ...]
    """From which place, along which edge, to a node of which name."""
    source: int
    sums: tuple[tuple[int, int, bool], ...]
    """Each residual sum, which of its terms is the branch, and whether that attends."""
    attending: tuple[int, ...]

    def follow(self, last: Node, source: Node) -> list[Node] | None:
        """None in another graph than the one in which it was found."""
        nodes = [last]
        for start, edge, name in self.hops:
            edges = nodes[start].next_functions
            if edge >= len(edges) or (node := edges[edge][0]) is None or node.name() != name:
                return None
            nodes.append(node)
        return nodes if nodes[self.source] is source else None


class Damper:
    """Damps one network, step after step."""

    def __init__(self) -> None:
        self._routes: deque[_Route] = deque(maxlen=_ROUTES_KEPT)

    def __call__(self, output: Tensor, source: Tensor, shares: Shares = USUAL_SHARES) -> int:
        if output.grad_fn is None or not source.requires_grad:
            return 0
        if not (found := self._followed(output.grad_fn, get_gradient_edge(source).node)):
            return 0
        route, nodes = found
        for place, side, attends in route.sums:
            share = shares.attention if attends else shares.other
            nodes[place].register_hook(partial(_scale, side, share))
        for place in route.attending:
            nodes[place].register_hook(partial(_scale_weights, shares.weights))
        return len(route.sums)

    def as_asked(self, output: Tensor, source: Tensor, options: SearchOptions) -> None:
        if options.steered:
            self(output, source, CLOSE_SHARES if options.closely else USUAL_SHARES)

    def _followed(self, last: Node, source: Node) -> tuple[_Route, list[Node]] | None:
        for known in self._routes:
            if nodes := known.follow(last, source):
                return known, nodes
        if (route := _find_route(last, source)) is None:
            return None
        self._routes.appendleft(route)
        return route, route.follow(last, source) or []


def damp(output: Tensor, source: Tensor, shares: Shares = USUAL_SHARES) -> int:
    """Damp the residual branches between `source` and `output`, and return their number."""
    return Damper()(output, source, shares)


def damp_as_asked(output: Tensor, source: Tensor, options: SearchOptions) -> None:
    Damper().as_asked(output, source, options)


def _find_route(last: Node, source: Node) -> _Route | None:
    places = _places(last, source)
    if last not in places:
        return None
    attending = [node for node in places if _kind(node.name()) in ("softmax", "attention")]
    attention, branches = sum(places[node].bit for node in attending), list(_branches(places))
    within_branches = reduce(operator.or_, (branch for *_, branch in branches), 0)
    attending = [node for node in attending if places[node].bit & within_branches]
    hops, place_of = _ways_to([source, *attending, *(node for node, *_ in branches)], last)
    sums = ((place_of[node], side, bool(branch & attention)) for node, side, branch in branches)
    return _Route(
        tuple(hops), place_of[source], tuple(sums), tuple(map(place_of.__getitem__, attending))
    )


def _ways_to(ends: list[Node], last: Node) -> tuple[list[tuple[int, int, str]], dict[Node, int]]:
    """The hops of the shortest ways, and each node's place among them."""
    came_from: dict[Node, tuple[Node, int]] = {}
    queue = deque([last])
    while queue:
        for edge, (parent, _) in enumerate((node := queue.popleft()).next_functions):
            if parent is not None and parent not in came_from:
                came_from[parent] = node, edge
                queue.append(parent)
    needed = {last}
    for end in ends:
        while end not in needed:
            needed.add(end)
            end = came_from[end][0]
    place_of = {node: at for at, node in enumerate([last, *filter(needed.__contains__, came_from)])}
    hops = [(place_of[came_from[n][0]], came_from[n][1], n.name()) for n in list(place_of)[1:]]
    return hops, place_of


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
