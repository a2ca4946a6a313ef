"""Works out what is loaded already when an ELF plugin is opened, and so may define its symbols."""

from functools import cached_property

from truewheel.graph import Graph, Node
from truewheel.platforms import auditing, reach
from truewheel.platforms.linux import exports


class Hosts:
    """The extensions and programs of a graph that can open plugins. Each answer is worked out on first use."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._edges = reach.downward(graph)

    @cached_property
    def loaded(self) -> set[Node]:
        """All that is loaded with them, and so before any plugin."""
        hosts = (node for node in auditing.openers(self._edges) if node.is_extension or node.is_program)
        return set(reach.reached(self._edges, hosts))

    @cached_property
    def programs(self) -> dict[Node, set[str]]:
        """The programs among them, each with the system libraries that it loads."""
        programs = {}
        for program in (root for root in self._graph.roots if root.is_program):
            loaded = list(reach.reached(self._edges, [program]))
            if any(map(auditing.opens_libraries, loaded)):
                links = (link for node in loaded for link in self._graph.links.get(node, ()) if link.kind == "system")
                programs[program] = exports.with_dependencies(link.need.name for link in links)
        return programs

    @cached_property
    def program_with_unreadable_libraries(self) -> Node | None:
        """One of `programs` that loads an external library or another distribution's."""
        users = (node for node, link in self._graph.all_links("external", "provided") if not link.target)
        loading = set(reach.reached(reach.reversed_edges(self._edges), users))
        return next(filter(loading.__contains__, self.programs), None)
