"""Backports a wheel's binaries to an older glibc, with nothing compiled again. docs/backporting.md is the manual.

The result is the graph as it will be after the edits, so that its tag is judged by the same rules as any other.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from truewheel.binary.elf.editor import ElfEdit
from truewheel.binary.elf.versions import Rebinding
from truewheel.binary.image import Need
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import Requirement
from truewheel.platforms.linux.backport.changes import Changes, changed_image, changes_for
from truewheel.platforms.linux.backport.decided import SHIM, WEAKER
from truewheel.platforms.linux.backport.hazards import hazards
from truewheel.platforms.linux.backport.libraries import too_old_libraries
from truewheel.platforms.linux.backport.shim_library import shim_node
from truewheel.platforms.linux.libc import as_elf
from truewheel.platforms.linux.relink import is_cxx_runtime
from truewheel.platforms.linux.tags import unmet_requirements
from truewheel.results import Backport, Difference
from truewheel.util.versions import Version, dotted

# Resolves the graph again, with the given system libraries bundled.
Resolve = Callable[[frozenset[str]], Graph]

_OTHER_RUNTIME = (
    "it counts wrongly, in the whole process, after an exception has passed through another wheel's C++ code, as "
    "those of pybind11 and nanobind modules do when another is loaded"
)


class Attempt(NamedTuple):
    """A backport to one floor. It can be carried out if it has no blockers, and lacks nothing."""

    floor: Version
    graph: Graph
    changes: Mapping[Node, Changes]  # For the nodes of `graph` that have any.
    private: frozenset[str]  # The system libraries that the wheel brings itself.
    blockers: Sequence[Requirement]

    @property
    def lacking(self) -> list[tuple[Node, Link]]:
        """The links to libraries that cannot be bundled: missing ones, and private ones that are left to others."""
        links = self.graph.all_links("missing", "external", "provided")
        return [(node, link) for node, link in links if link.kind == "missing" or link.need.name in self.private]


def attempt(graph: Graph, floor: Version, resolve: Resolve) -> Attempt:
    """Work out the backport of a graph to glibc `floor`."""
    private: frozenset[str] = frozenset()
    while too_old := too_old_libraries(graph, floor) - private:
        private |= too_old
        graph = resolve(private)
    changes = {node: changes_for(as_elf(node.images[0]), links, floor) for node, links in graph.links.items()}
    is_needed = bool(private) or any(changes.values())
    if is_needed:
        changes = {
            node: own
            if own.cures
            else changes_for(as_elf(node.images[0]), graph.links[node], floor, is_among_changed=True)
            for node, own in changes.items()
        }
    changed, nodes = _changed_graph(graph, changes)

    blockers = [
        Requirement(first, nodes[node], f"{name}@{version}")
        for node, own in changes.items()
        for (name, version), first in own.refused.items()
    ]
    listed = {(blocker.node, blocker.needs) for blocker in blockers}
    listed |= {(node, needs.partition("@")[2]) for node, needs in listed}
    blockers += [unmet for unmet in unmet_requirements(changed, floor) if (unmet.node, unmet.needs) not in listed]
    if is_needed:
        blockers += [hazard._replace(node=nodes[hazard.node]) for hazard in hazards(graph, floor, private)]
    return Attempt(floor, changed, {nodes[node]: own for node, own in changes.items() if own}, private, blockers)


def edits_of(done: Attempt) -> dict[Node, ElfEdit]:
    """Return the edit that carries out each binary's part of a backport.

    A private C++ runtime gets symbol versions of its own. Otherwise the system's would answer for it, in a process that
    has loaded that one globally.
    """
    runtimes = (node for node in done.graph.links if is_cxx_runtime(node) and not node.in_wheel)
    prefixes = {node: f"W{hashlib.sha256(node.read()).hexdigest()[:8]}_" for node in runtimes}
    edits = {}
    for node, links in done.graph.links.items():
        changes = done.changes.get(node, Changes())
        needed = {link.need.name: prefixes[link.target] for link in links if link.target in prefixes}
        if changes or needed or node in prefixes:
            rebinding = Rebinding(changes.bindings, changes.dropped, needed, prefixes.get(node, ""))
            edits[node] = ElfEdit(additions=changes.additions, rebinding=rebinding, removed_features=changes.features)
    return edits


def summary(done: Attempt) -> Backport:
    """Describe a backport. Its `files` are not known until they have their places."""
    cures = sorted({(name, cure) for changes in done.changes.values() for (name, _), cure in changes.cures.items()})
    differences: dict[str, list[str]] = {}
    for name, cure in cures:
        if cure.difference and done.floor < cure.differs_before:
            differences.setdefault(cure.difference, []).append(name)
    for name, (since, effect) in WEAKER.items():
        if done.floor < since and any(name in as_elf(node.images[0]).imports for node in done.graph.links):
            differences.setdefault(effect, []).append(name)
    if any(node.is_extension for node in done.graph.links) and "libstdc++.so.6" in done.private:
        differences[_OTHER_RUNTIME] = ["std::uncaught_exceptions"]
    return Backport(
        glibc=dotted(done.floor),
        files=(),
        rebound=_distinct(name for name, cure in cures if cure.library != SHIM),
        shimmed=_distinct(name for name, cure in cures if cure.library == SHIM),
        features=_distinct(feature.value for changes in done.changes.values() for feature in changes.features),
        private_libraries=_distinct(node.name for node in done.graph.links if is_private(node, done.private)),
        differences=tuple(Difference(_distinct(names), effect) for effect, names in differences.items()),
    )


def is_private(node: Node, private: Set[str]) -> bool:
    """Return whether a library is bundled in place of the system's."""
    return node.name in private and not node.in_wheel


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


def _changed_graph(graph: Graph, changes: Mapping[Node, Changes]) -> tuple[Graph, dict[Node, Node]]:
    """Return the graph as it will be, and the new node for each old one."""
    nodes = {
        node: replace(node, images=(changed_image(as_elf(node.images[0]), own),)) if own else node
        for node, own in changes.items()
    }
    links: dict[Node, tuple[Link, ...]] = {}
    parents = {nodes[node]: nodes[parent] for node, parent in graph.parents.items()}
    shim_users = []
    for node, own in graph.links.items():
        arch = node.images[0].arch
        added = tuple(_links_to(changes[node].additions, arch))
        links[nodes[node]] = (*(_relinked(link, nodes) for link in own), *added)
        if SHIM in changes[node].additions:
            shim_users.append(nodes[node])
    if shim_users:
        image = (shim := shim_node(shim_users[0].images[0].arch)).images[0]
        links[shim], parents[shim] = tuple(_links_to([need.name for need in image.needs], image.arch)), shim_users[0]
    changed = graph._replace(
        links=links,
        roots=tuple(nodes[root] for root in graph.roots),
        included=tuple(nodes[node] for node in graph.included),
        parents=parents,
        aliases={name: nodes[node] for name, node in graph.aliases.items()},
    )
    return changed, nodes


def _relinked(link: Link, nodes: Mapping[Node, Node]) -> Link:
    if not link.target:
        return link
    return link._replace(target=nodes[link.target], entry=nodes[link.entry] if link.entry else None)


def _links_to(libraries: Iterable[str], arch: str) -> Iterator[Link]:
    for name in libraries:
        yield Link(Need(name), arch, "host", shim_node(arch)) if name == SHIM else Link(Need(name), arch, "system")
