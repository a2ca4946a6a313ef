"""Which libraries would leave the wheel along with each one: those that nothing else leads to."""

from truewheel.graph import Graph, Node


def sole_users(graph: Graph) -> dict[Node, Node | None]:
    """Each node's immediate dominator: the nearest node that every way from a root to it passes through.

    The order of the result puts every node after that one.
    """
    order = _reverse_postorder(graph)
    rank: dict[Node | None, int] = {None: -1} | {node: index for index, node in enumerate(order)}
    users: dict[Node, list[Node | None]] = {node: [None] if node in graph.roots else [] for node in order}
    for node, link in graph.all_links("wheel", "host"):
        if link.target in users and node in rank:
            users[link.target].append(node)
    dominators: dict[Node, Node | None] = {}

    def shared(one: Node | None, other: Node | None) -> Node | None:
        while one is not other:
            if one and rank[one] > rank[other]:
                one = dominators[one]
            elif other:
                other = dominators[other]
        return one

    is_settled = False
    while not is_settled:  # Once more than the graph has nested cycles.
        is_settled = True
        for node in order:
            known = [user for user in users[node] if user is None or user in dominators]
            nearest = known[0]
            for user in known[1:]:
                nearest = shared(nearest, user)
            is_settled &= node in dominators and dominators[node] is nearest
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
            stack += [(node, True), *((link.target, False) for link in graph.links[node] if link.target)]
    return finished[::-1]
