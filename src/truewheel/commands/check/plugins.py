"""Tells which of a wheel's libraries are plugins: optional parts that another of its binaries opens at run time."""

from collections import Counter
from functools import cached_property

from truewheel.analysis.survey import Survey
from truewheel.graph import Node
from truewheel.platforms import auditing, reach
from truewheel.wheel.wheelfile import Wheel

# A plugin has few entry points, and a name that is looked up is neither short nor mangled.
_MOST_NAMES = 50
_SHORTEST_NAME = 6
# In the start of a name. The first word alone is most often the project's, and is on everything.
_FEWEST_WORDS, _MOST_WORDS = 2, 5


class Plugins:
    """The evidence of plugins in one wheel."""

    def __init__(self, wheel: Wheel, survey: Survey) -> None:
        self._wheel = wheel
        self._graph = survey.graph
        self._code = survey.platform.target.python_code
        self._edges = reach.downward(survey.graph)

    @cached_property
    def roots(self) -> set[Node]:
        """The roots that link a library which opens libraries and has the name of one of their functions as a string.

        Python code must not name them. One in that host's own folder may be what Python opens by a computed name, so
        there Python must have another way into the host.
        """
        hosts = [node for node in self._graph.links if auditing.opens_libraries(node)]
        loaded = reach.gathered(self._edges, {host: 1 << index for index, host in enumerate(hosts)})
        candidates: dict[Node, dict[Node, list[str]]] = {}
        for root in self._graph.roots:
            if not root.is_extension and not root.is_program:
                names = _entry_points(root)
                for host in reach.chosen(hosts, loaded[root]):
                    if host.folder != root.folder or host in self._loaded_by_python:
                        candidates.setdefault(host, {})[root] = names
        found: set[Node] = set()
        for host, plugins in candidates.items():
            # Among many names, one could be in the host by chance. So only small plugins tell what it looks up.
            few = (names for root, names in plugins.items() if root not in found and len(names) <= _MOST_NAMES)
            if looked_up := self._looked_up(host, Counter(text for names in few for text in _spellings(names))):
                found |= {root for root, names in plugins.items() if not looked_up.isdisjoint(_spellings(names))}
        return {root for root in found if not self._code.names(root.name)}

    @cached_property
    def optional(self) -> set[Node]:
        """The binaries that only plugins load."""
        needed = reach.reached(self._edges, (root for root in self._graph.roots if root not in self.roots))
        return self._graph.links.keys() - needed

    @cached_property
    def _loaded_by_python(self) -> set[Node]:
        """The extensions, the libraries that Python code opens by name, and all that those link."""
        entries = (node for node in self._graph.roots if node.is_extension or self._code.openings_of(node.name))
        return set(reach.reached(self._edges, entries))

    def _looked_up(self, host: Node, names: Counter[str]) -> set[str]:
        """Return those of the commonest `names` that `host` has as strings, and not as symbols of its own."""
        image = host.images[0]
        own = {*(image.exports or ()), *image.imported_symbols()} if names else set()
        commonest = sorted(names.keys() - own, key=lambda name: (-names[name], name))[:_MOST_NAMES]
        if not commonest:
            return set()
        data = self._wheel.archive.read(self._wheel.archive.members[host.location])
        return {name for name in commonest if data.find(f"\0{name}\0".encode(errors="replace")) >= 0}


def _entry_points(node: Node) -> list[str]:
    """Return the exports by which a host could enter a library."""
    return [name for name in node.images[0].exports or () if name[:1].isalpha() and len(name) >= _SHORTEST_NAME]


def _spellings(names: list[str]) -> set[str]:
    """Return functions' names, and each start of one, such as `solver_register_`, to which a host may add the rest."""
    split = (name.split("_", _MOST_WORDS) for name in names)
    return {*names, *("_".join(words[:count]) + "_" for words in split for count in range(_FEWEST_WORDS, len(words)))}
