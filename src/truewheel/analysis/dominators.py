"""Works out which libraries would leave the wheel along with each one, because nothing else leads to them.

This is the graph's dominator tree, computed as in Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
"""

from truewheel.graph import Graph, Node


def immediate_dominators(graph: Graph) -> dict[Node, Node | None]:
    """Return each node's immediate dominator: the nearest node that every path from a root to it passes through.

    It is None where no node does. In the result, every node comes after its dominator.
    """
    order = _reverse_postorder(graph)
    rank: dict[Node | None, int] = {None: -1} | {node: index for index, node in enumerate(order)}
    users: dict[Node, list[Node | None]] = {node: [None] if node in graph.roots else [] for node in order}
    for node, link in graph.all_links("wheel", "host"):
        if link.target in users and node in rank:
            users[link.target].append(node)
    dominators: dict[Node, Node | None] = {}

    def common_dominator(one: Node | None, other: Node | None) -> Node | None:
        while one is not other:
            if one and rank[one] > rank[other]:
                one = dominators[one]
            elif other:
                other = dominators[other]
        return one

    is_settled = False
    while not is_settled:  # One pass, and one more for each level of nested cycles.
        is_settled = True
        for node in order:
            known = [user for user in users[node] if user is None or user in dominators]
            nearest = known[0]
            for user in known[1:]:
                nearest = common_dominator(nearest, user)
            if node not in dominators or dominators[node] is not nearest:
                is_settled = False
            dominators[node] = nearest
    return dominators


def _reverse_postorder(graph: Graph) -> list[Node]:
    finished: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(graph.roots)]
    while stack:
        node, is_done = stack.pop()
        if is_done:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(link.target, False) for link in graph.links[node] if link.target]
    return finished[::-1]
