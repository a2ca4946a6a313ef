"""Looks for evidence that a library which the loader would not find has been loaded by the time that it is needed.

A package that opens its libraries by hand, in the right order, needs no search path. Nor does a plugin need one for the
library that opens it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from truewheel.analysis.neighbours import Dependencies
from truewheel.analysis.survey import Survey
from truewheel.commands.check.plugins import Plugins
from truewheel.graph import Link, Node
from truewheel.platforms import auditing, reach
from truewheel.wheel import places
from truewheel.wheel.python_code import Mention


class Excuse(NamedTuple):
    """Why a library may be found after all. It is a note if that is as good as certain."""

    severity: Literal["warning", "note"]
    reason: str


_AS_PLUGIN = Excuse("warning", "it can work only as a plugin, if whatever opens it makes up for that")


class LoadOrder:
    """What a wheel's Python code and binaries show of the order in which its libraries are loaded."""

    def __init__(self, survey: Survey, plugins: Plugins, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._plugins = plugins
        self._graph, self._platform = survey.graph, survey.platform
        self._code = survey.platform.target.python_code
        self._edges = {
            node: [link.target for link in links if link.target and link.reachable and not link.need.delayed]
            for node, links in survey.graph.with_beside().items()
        }
        self._users = reach.reversed_edges(self._edges)
        self._lacking: dict[Node | None, list[Node]] = {}  # For each library, the binaries that do not find it.
        for node, link in survey.graph.all_links("wheel"):
            if not link.reachable:
                self._lacking.setdefault(link.target, []).append(node)
        self._mentions: dict[tuple[Node, bool], list[Mention]] = {}

    def excuse(self, link: Link) -> Excuse | None:
        """Return the best reason to think that an unreachable link works, if there is one."""
        assert link.target and link.entry
        if link.entry.is_program:
            # A program runs no Python first, but Python may start it.
            if places.in_site(link.entry.place) and (file := self._code.setter_of_search_path):
                return Excuse("warning", f"it can work only when {file} starts it with another search path")
            return None
        image = link.target.image(link.arch)
        normalize = self._platform.normalize_name
        names = self._platform.preloaded_names(link.target, image) if image else ()
        answers_if_opened = normalize(link.need.name) in map(normalize, names)
        if link.provider:
            return self._from_dependency(link.target, link.entry, link.provider.distribution)
        mentions = self._loadings_of(link.target, answers_if_opened)
        if first := next((mention for mention in mentions if self._comes_first(mention, link.entry)), None):
            return Excuse("note", f"{first.member} loads it beforehand")
        if link.entry in self._plugins.roots:
            return _AS_PLUGIN
        file = mentions[0].member if mentions else self._platform.search_widener
        if not file and answers_if_opened:
            file = self._code.opener_of_listed_files
        if file:
            return Excuse("warning", f"whether {file} makes up for that at run time is unknown")
        return _AS_PLUGIN if self._may_be_plugin(link, answers_if_opened) else None

    def _from_dependency(self, library: Node, entry: Node, distribution: str) -> Excuse | None:
        top = places.in_site_path(library.place).partition("/")[0].removesuffix(".libs")
        package = top if places.in_site(library.place) else distribution
        imports = self._code.imports_of(package) if self._dependencies.runs_code_on_import(package) else []
        if first := next((mention for mention in imports if self._comes_first(mention, entry)), None):
            return Excuse("note", f"{first.member} imports {package} beforehand")
        return Excuse("warning", f"it works only once {package} has loaded that library")

    def _loadings_of(self, library: Node, answers_if_opened: bool) -> list[Mention]:
        """Return where Python code opens `library`, or opens or imports a binary that loads it."""
        if (library, answers_if_opened) not in self._mentions:
            loaders = reach.reached(self._users, [library])[0 if answers_if_opened else 1 :]
            # A binary that cannot find the library is no way to load it.
            failing = set(reach.reached(self._users, self._lacking.get(library, ())))
            loaders = [node for node in loaders if node is library or node not in failing]
            self._mentions[library, answers_if_opened] = [
                mention for node in loaders for mention in self._entries(node)
            ]
        return self._mentions[library, answers_if_opened]

    def _entries(self, node: Node) -> Sequence[Mention]:
        """Return where Python code imports or opens this very binary."""
        if node.is_extension:
            return self._code.imports_of(node.name.partition(".")[0])
        return () if node.is_program else self._code.openings_of(node.name)

    def _comes_first(self, mention: Mention, entry: Node) -> bool:
        """Return whether the code at `mention` runs before `entry` is loaded."""
        entries = self._entries(entry)
        if any(other.member == mention.member and other.offset < mention.offset for other in entries):
            return False
        is_only_user = bool(entries) and all(other.member == mention.member for other in entries)
        is_early = is_only_user or self._code.runs_before(mention.member, entry.place)
        return is_early and self._code.always_runs(mention)

    def _may_be_plugin(self, link: Link, answers_if_opened: bool) -> bool:
        """Return whether `link.entry` may be opened by a binary that has loaded the library, or searches for it."""
        entry, library = link.entry, link.target
        assert entry and library
        if entry.is_extension or self._code.names(entry.name):
            return False
        normalize = self._platform.normalize_name
        for host in self._hosts(entry):
            loaded = self._loaded_with[host]
            if library in loaded and (answers_if_opened or library is not host):
                return True
            chain = ((entry, entry.images[0]), (host, host.images[0]))
            if normalize(library.place) in map(normalize, self._platform.wheel_candidates(link.need, chain)):
                return True
        return False

    def _hosts(self, plugin: Node) -> Iterator[Node]:
        """Yield the binaries at which a load may start that goes on to open `plugin`."""
        for host in self._loaded_with:
            is_entered = host.is_program or host.is_extension or self._code.names(host.name)
            # A library beside its dependency, with no sign of a plugin, is more likely opened by a computed name.
            if host is not plugin and (is_entered or host.folder != plugin.folder):
                yield host

    @cached_property
    def _loaded_with(self) -> dict[Node, set[Node]]:
        """For each binary that opens libraries, or is a root that loads such a one, all that it loads."""
        openers = [node for node in self._graph.links if auditing.opens_libraries(node)]
        roots = set(self._graph.roots)
        starts = [*openers, *(node for node in reach.reached(self._users, openers) if node in roots)]
        return {node: set(reach.reached(self._edges, [node])) for node in starts}
