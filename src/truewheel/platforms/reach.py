"""Works out what each binary loads, and what loads it, for a whole graph at once.

A set of binaries is an integer with a bit for each, so the time is about linear in the links, however many roots share
them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from truewheel.graph import Graph, Node

T = TypeVar("T")
Edges = Mapping[Node, Sequence[Node]]


def downward(graph: Graph) -> dict[Node, list[Node]]:
    """Return the binaries that each one links, including those of other distributions that could be read."""
    return {node: [link.target for link in links if link.target] for node, links in graph.with_beside().items()}


def reversed_edges(edges: Edges) -> dict[Node, list[Node]]:
    """Return `edges` with each turned round."""
    turned: dict[Node, list[Node]] = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets:
            turned.setdefault(target, []).append(node)
    return turned


def reached(edges: Edges, starts: Iterable[Node]) -> list[Node]:
    """Return `starts` and all that they lead to, breadth first."""
    nodes = list(dict.fromkeys(starts))
    seen = set(nodes)
    for node in nodes:
        for target in edges.get(node, ()):
            if target not in seen:
                seen.add(target)
                nodes.append(target)
    return nodes


def gathered(edges: Edges, bits: Mapping[Node, int]) -> dict[Node, int]:
    """Return, for each node, its own bits together with those of all that it leads to."""
    order = _postorder(edges)
    sums = {node: bits.get(node, 0) for node in order}
    has_changed = True
    while has_changed:  # Only cycles need more than one pass.
        has_changed = False
        for node in order:
            total = sums[node]
            for target in edges.get(node, ()):
                total |= sums[target]
            if total != sums[node]:
                sums[node], has_changed = total, True
    return sums


def chosen(items: Sequence[T], bits: int) -> Iterator[T]:
    """Yield the items whose bits are set."""
    while bits:
        lowest = bits & -bits
        yield items[lowest.bit_length() - 1]
        bits ^= lowest


class Groups:
    """For each binary of a graph, as bits: what it loads, what loads it, and which roots load it."""

    def __init__(self, graph: Graph) -> None:
        self.edges = downward(graph)
        self.nodes = list(self.edges)
        self.bits = {node: 1 << number for number, node in enumerate(self.nodes)}
        self.below = gathered(self.edges, self.bits)
        self.above = gathered(reversed_edges(self.edges), self.bits)
        self.beside = gathered(reversed_edges(self.edges), self.below)  # All that some root loads along with it.
        self._roots = sum(self.bits[root] for root in graph.roots)

    def members(self, bits: int) -> Iterator[Node]:
        """Yield the binaries whose bits are set."""
        return chosen(self.nodes, bits)

    def root_without(self, node: Node, others: int) -> Node | None:
        """Return a root that loads `node` and none of the `others`, if there is one."""
        roots = self.members(self.above[node] & self._roots)
        return next((root for root in roots if not self.below[root] & others), None)


def _postorder(edges: Edges) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    for start in edges:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(edges[start]))]
        while stack:
            _, targets = stack[-1]
            if target := next((target for target in targets if target not in seen), None):
                seen.add(target)
                stack.append((target, iter(edges.get(target, ()))))
            else:
                order.append(stack.pop()[0])
    return order
