"""Builds the dependency graph by simulating the target's dynamic loader.

Each root, such as an extension module or a program, is loaded in turn. Each need on the way is linked to the first of
these that answers it:

1. A library that this root has loaded already.
2. A file in the wheel, at a place where the loader looks.
3. Something that is never bundled: the system, Python, an external, or another distribution that an earlier repair
   recorded.
4. A file of that name elsewhere in the wheel, which a repair can make reachable, unless the binary's own paths lead
   to a different library on this machine.
5. A file on this machine, which a repair can bundle; or, for `check`, one in a dependency's wheel.

Where a loader looks, and what a system provides, is for the `Platform` to say (platforms/base.py).
"""

import os
import posixpath
import re
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from truewheel.analysis.host import HostLibraries, log_step
from truewheel.binary.image import Image, Need
from truewheel.errors import problem
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.platforms.base import Chain, HostSearch, Platform
from truewheel.results import LinkKind
from truewheel.util import limits
from truewheel.wheel import places
from truewheel.wheel.manifest import Manifest

if TYPE_CHECKING:
    from truewheel.analysis.neighbours import Dependencies

_OUTCOMES = {
    "system": "provided by the system",
    "external": "external, so users' machines must provide it",
    "interpreter": "provided by Python",
    "absent": "not found, but optional",
    "missing": "not found",
}


def resolve(
    nodes: Sequence[Node],
    platform: Platform,
    external: Sequence[str],
    host: HostSearch | None,
    dependencies: "Dependencies | None" = None,
    known: Sequence[Node] = (),
) -> Graph:
    """Find what satisfies each need of each binary. With no `host`, nothing on this machine is looked at.

    `known` has libraries that an earlier search has read, which are not read again.
    """
    return _Resolver(nodes, platform, external, host, dependencies, known).run()


def is_external(platform: Platform, need: Need, external: Sequence[str]) -> bool:
    """Return whether the user has declared `need` external, now or in an earlier repair."""
    key, wheel = platform.normalize_name, platform.target.wheel
    names = {key(platform.file_name(need)), key(need.name)}
    if wheel and names & set(map(key, wheel.manifest.external)):
        return True
    globs = list(external)
    if wheel:
        globs += wheel.manifest.external_globs
    return any(fnmatchcase(name, key(glob)) for glob in globs for name in names)


@dataclass
class _Walk:
    """The state of loading one root."""

    loaded: dict[str, Node]  # By the names that need no search.
    may_skip: bool
    has_skipped: bool = False
    keys: dict[Node, Hashable] = field(default_factory=dict)  # Each node that was walked, in its context.
    edges: dict[Node, list[Node]] = field(default_factory=dict)
    # The nodes whose links could come out otherwise under another root, even in an equal context.
    unsettled: set[Node] = field(default_factory=set)


class _Resolver:
    """The state of one call of `resolve`. The methods follow in the order in which they are used."""

    def __init__(
        self,
        nodes: Sequence[Node],
        platform: Platform,
        external: Sequence[str],
        host: HostSearch | None,
        dependencies: "Dependencies | None",
        known: Sequence[Node],
    ) -> None:
        self._inputs = nodes
        self._platform = platform
        self._external = external
        self._search = host or HostSearch()
        self._host = HostLibraries(platform, host, external, [*known, *nodes]) if host else None
        self._dependencies = dependencies
        wheel = platform.target.wheel
        self._manifest = wheel.manifest if wheel else Manifest()
        self._included_names = {platform.normalize_name(os.path.basename(entry)) for entry in self._search.include}
        self._by_place = {platform.normalize_name(node.place): node for node in nodes if node.in_wheel}
        self._by_location = {node.location: node for node in nodes}
        self._copies_of: dict[str, list[str]] = {}  # The members that an earlier repair bundled, by their own names.
        for member, name in self._manifest.bundled.items():
            self._copies_of.setdefault(name, []).append(member)
        self._by_name: dict[str, list[Node]] = {}  # By file name and by soname.
        for node in nodes:
            self._index(node)
        # Each node's links, by architecture and need.
        self._links: dict[Node, dict[tuple[str, Need], Link]] = {node: {} for node in nodes}
        self._parents: dict[Node, Node] = {}
        self._visited: set[Node] = set()
        # The nodes, each in a context, below which everything is resolved.
        self._settled: set[Hashable] = set()

    def run(self) -> Graph:
        """Load every root, and return the graph of all that they reach."""
        requests = [(entry, node) for entry in self._search.include for node in self._find_included(entry)]
        included = list(dict.fromkeys(node for _, node in requests))
        aliases = {os.path.basename(entry): node for entry, node in requests if os.path.basename(entry) != node.name}
        nodes = list(dict.fromkeys([*self._inputs, *included]))
        needed_names = {self._name_key(need) for node in nodes for image in node.images for need in image.needs}
        entry_points = [node for node in nodes if node.is_extension or node.is_program]
        never_needed = [node for node in nodes if not needed_names & self._names(node)]
        replaced = {
            node
            for node in never_needed
            if self._main_name(node) in self._copies_of and node.location not in self._manifest.bundled
        }
        certain_roots = {*entry_points, *set(never_needed) - replaced}

        # A library that something needs goes last, and is a root only if nothing has reached it by then. That way
        # it is loaded as it really will be, with the run paths that it inherits.
        roots = []
        for node in dict.fromkeys([*entry_points, *never_needed, *nodes]):
            if node not in certain_roots and (original := self._original_of(node)):
                self._links[node] = self._links[original]
            elif node in certain_roots or node not in self._visited:
                roots.append(node)
                self._parents.pop(node, None)
                for image in node.images:
                    if not self._load(node, image, may_skip=True):
                        self._load(node, image, may_skip=False)
        self._link_to_what_others_load()
        links = {node: tuple(links.values()) for node, links in self._links.items()}
        beside = self._dependencies.links_below(links, self._platform) if self._dependencies else {}
        return Graph(
            links,
            tuple(roots),
            tuple(included),
            self._parents,
            beside,
            aliases,
            self._host.provided if self._host else {},
        )

    def _link_to_what_others_load(self) -> None:
        """Link a binary to a library that is bundled for another root, if it counts on that root having loaded it.

        A plugin needs no path to its host's libraries. Without this it would lack them, or get the system's namesake.
        """
        every_link = [(node, link) for node, links in self._links.items() for link in links.values()]
        bundled: dict[str, dict[Node, None]] = {}
        for _, link in every_link:
            if link.kind == "host" and link.target:
                bundled.setdefault(self._name_key(link.need), {})[link.target] = None
        for node, link in every_link:
            if link.kind in ("system", "missing") and (image := node.image(link.arch)):
                namesakes = bundled.get(self._name_key(link.need), ())
                if len(fitting := [library for library in namesakes if self._counts_on(image, link, library)]) == 1:
                    self._links[node][link.arch, link.need] = Link(link.need, link.arch, "host", fitting[0])

    def _counts_on(self, image: Image, link: Link, library: Node) -> bool:
        """Return whether a binary's symbols show that a link, which led to the system or nowhere, means `library`."""
        if link.kind == "system":
            return self._platform.is_served_only_by(link.need, image, library)
        return not (library.exports(link.arch) or frozenset()).isdisjoint(image.imported_symbols())

    def _original_of(self, node: Node) -> Node | None:
        """Return the linked library of which `node` is an unused copy, if there is one.

        A symlink to it may have been packed as a file, or a repair may have bundled the copy that is now linked.
        """
        image, bundled = node.images[0], self._manifest.bundled
        if node in self._visited or not node.in_wheel:
            return None
        name = self._main_name(node)
        copies = (self._by_location.get(member) for member in self._copies_of.get(name, ()))
        for other in (*self._by_name.get(self._name_key(Need(image.soname or node.name)), ()), *filter(None, copies)):
            is_its_copy = name in map(bundled.get, (node.location, other.location))
            is_second_copy = node.name == other.name and node.location in bundled and other.location in bundled
            is_twin = is_its_copy or is_second_copy or (_is_alike(node, other) and image.soname)
            if is_twin and other in self._parents and not self._platform.target.python_code.names(node.name):
                return other
        return None

    def _main_name(self, node: Node) -> str:
        """Return a file's name or, if it seems a packed symlink to one that a repair has copied, that one's."""
        soname = node.images[0].soname
        if node.name in self._copies_of or not soname or soname not in self._copies_of:
            return node.name
        main = self._by_place.get(self._platform.normalize_name(f"{node.folder}/{soname}"))
        return soname if main and _is_alike(node, main) else node.name

    def _load(self, root: Node, root_image: Image, *, may_skip: bool) -> bool:
        """Link every need that loading `root` leads to.

        As in all three systems' loaders, the walk is breadth first, and a name that is already loaded wins. With
        `may_skip`, it leaves out what earlier roots have settled, and returns False if that turns out to matter.
        """
        normalize = self._platform.normalize_name
        walk = _Walk({normalize(name): root for name in self._platform.preloaded_names(root, root_image)}, may_skip)
        queue: deque[Chain] = deque([((root, root_image),)])
        queued = {root}
        self._visited.add(root)
        while queue:
            chain = queue.popleft()
            node, image = chain[0]
            if len(chain) > limits.GRAPH_DEPTH:
                cause = f"its dependencies nest deeper than {limits.GRAPH_DEPTH:,}, which is past truewheel's limit"
                raise problem("past-limit", root.location, cause, "Shorten the chain of libraries that it loads.")
            key = (image, root_image.is_program, bool(root_image.modules), self._platform.search_context(chain))
            if may_skip and key in self._settled:
                walk.has_skipped = True
                continue
            walk.keys[node], walk.edges[node] = key, []
            links = self._links.setdefault(node, {})
            for need in image.needs:
                earlier = links.get((image.arch, need))
                if not (link := self._link(need, chain, walk, earlier)):
                    return False
                links[image.arch, need] = link
                if link is not earlier:
                    log_step(need, chain, _outcome(link))
                target = link.target
                if link.kind not in ("wheel", "host") or not target or not (target_image := target.image(image.arch)):
                    continue
                walk.edges[node].append(target)
                for name in self._platform.loaded_names(need, target_image):
                    walk.loaded.setdefault(normalize(name), target)
                if target not in self._visited:
                    self._visited.add(target)
                    self._parents[target] = node
                if target not in queued:
                    queued.add(target)
                    queue.append(((target, target_image), *chain))
            if self._search.on_linked and root.in_wheel and not node.in_wheel:
                self._search.on_linked(self._platform, root, node, tuple(links.values()))
        unsettled = set(reach.reached(reach.reversed_edges(walk.edges), walk.unsettled))
        self._settled.update(key for node, key in walk.keys.items() if node not in unsettled)
        return True

    def _link(self, need: Need, chain: Chain, walk: _Walk, earlier: Link | None) -> Link | None:
        """Return the link for one need, or None if the answer may lie in what `walk` has skipped.

        `earlier` is the link that it got under another root, if any. A file that several roots load keeps its first
        answer, but that must be reachable from each of them.
        """
        (node, image), (root, root_image) = chain[0], chain[-1]
        if earlier and earlier.kind == "interpreter" and root_image.is_program:
            earlier = None  # Python provides its libraries to extensions, but not to a program.
        if earlier and not self._depends_on_root(earlier):
            return earlier
        loaded = walk.loaded.get(self._platform.normalize_name(need.name))
        found = None if loaded and not loaded.in_wheel else self._find_in_wheel(need, chain)
        if loaded and loaded.in_wheel and not found:
            walk.unsettled.add(node)
        if found and not loaded and self._host and (shadowing := self._host.find_shadowing(found, need, chain)):
            return shadowing
        if target := loaded or found:
            if earlier and earlier.kind == "wheel":
                return earlier
            return Link(need, image.arch, "wheel" if target.in_wheel else "host", target)
        if link := self._never_bundled_link(need, chain):
            if earlier and earlier.kind == "wheel":
                return earlier  # This root gets the library from outside, and the other from the wheel.
            return self._dependencies.informed(link, chain, self._platform) if self._dependencies else link
        if walk.has_skipped:
            return None
        if earlier and earlier.kind == "wheel":
            return earlier._replace(reachable=False, entry=root)
        link = self._find_elsewhere(need, chain)
        if self._depends_on_root(link):
            walk.unsettled.add(node)
        return link

    def _depends_on_root(self, link: Link) -> bool:
        """Return whether another root, with other run paths and other libraries loaded, could change this link."""
        return (link.kind == "missing" and bool(self._host)) or (link.kind == "wheel" and link.reachable)

    def _find_in_wheel(self, need: Need, chain: Chain) -> Node | None:
        """Return the file that the loader would find in the installed wheel, if there is one."""
        _, image = chain[0]
        for place in self._platform.wheel_candidates(need, chain):
            node = self._by_place.get(self._platform.normalize_name(place))
            if node and node.image(image.arch):
                return node
            log_step(need, chain, f"{places.in_site_path(place)} is not in the wheel")
        return None

    def _never_bundled_link(self, need: Need, chain: Chain) -> Link | None:
        """Return a link if the system, Python, the user or another distribution provides the library."""
        (_, image), (_, root_image) = chain[0], chain[-1]
        key = self._name_key(need)
        # `--include` bundles a library even if the system provides it.
        kind = None if key in self._included_names else self._platform.outside_kind(need, image, root_image)
        if kind == "system" and self._host and self._platform.is_overridden(need, chain, self._search):
            kind = None
        # A program may embed the user's Python, if the maintainer declares that external.
        embeds_python = kind == "interpreter" and root_image.is_program
        if (kind is None or embeds_python) and is_external(self._platform, need, self._external):
            kind = "external"
        if kind:
            return Link(need, image.arch, kind)
        if provider := self._manifest.provided.get(key):
            return Link(need, image.arch, "provided", provider=provider)
        return None

    def _find_elsewhere(self, need: Need, chain: Chain) -> Link:
        """Look where the installed wheel's loader would not: in the rest of the wheel, then outside it."""
        node, image = chain[0]
        name = self._platform.file_name(need)
        same_name = self._by_name.get(self._name_key(need), ())
        candidates = [other for other in same_name if other.image(image.arch) and other is not node]
        intended = self._platform.intended_folders(node, image) if len(candidates) > 1 else ()
        if first := next((folder for folder in intended if any(one.folder == folder for one in candidates)), None):
            candidates = [other for other in candidates if other.folder == first]
        closest = max(candidates, key=lambda candidate: _closeness(node, candidate, name), default=None)
        # A file that has only the soname in common with the need, such as a test's mock, is the last resort.
        if not closest or _stem(closest.name) != _stem(name):
            link = self._host.find(need, chain) if self._host else self._not_in_wheel(need, chain)
            if not closest or link.kind not in ("missing", "absent"):
                return link
        elif self._host and (other := self._host.find_instead_of(closest, need, chain)):
            return other
        kind: LinkKind = "wheel" if closest.in_wheel else "host"
        return Link(need, image.arch, kind, closest, reachable=False, entry=chain[-1][0])

    def _not_in_wheel(self, need: Need, chain: Chain) -> Link:
        """Return the link for a library that users get from a dependency, or not at all."""
        folders = dict.fromkeys(map(posixpath.dirname, self._platform.wheel_candidates(need, chain)))
        link = Link(need, chain[0][1].arch, "absent" if need.optional else "missing", searched=tuple(folders))
        return self._dependencies.informed(link, chain, self._platform) if self._dependencies else link

    def _find_included(self, entry: str) -> list[Node]:
        """Find the library that one `--include` names, in the wheel or on this machine."""
        name = os.path.basename(entry)
        same_name = self._by_name.get(self._platform.normalize_name(name), ())
        if present := [node for node in same_name if node.name == name]:
            return present
        assert self._host
        # Nothing links it, so it is searched for as if the first binary opened it.
        nodes = self._host.find_included(entry, self._inputs[0])
        for node in nodes:
            self._index(node)
            self._by_name.setdefault(self._platform.normalize_name(name), []).append(node)
        return nodes

    def _index(self, node: Node) -> None:
        for name in self._names(node):
            self._by_name.setdefault(name, []).append(node)

    def _names(self, node: Node) -> set[str]:
        return set(map(self._platform.normalize_name, self._platform.own_names(node)))

    def _name_key(self, need: Need) -> str:
        return self._platform.normalize_name(self._platform.file_name(need))


def _closeness(user: Node, candidate: Node, name: str) -> tuple[bool, int, bool, int]:
    """Rank a file that answers to `name`: by a like file name, a folder near `user`, the exact name, a short path."""
    shared_folders = len(posixpath.commonprefix([user.folder.split("/"), candidate.folder.split("/")]))
    return _stem(candidate.name) == _stem(name), shared_folders, candidate.name == name, -candidate.folder.count("/")


def _outcome(link: Link) -> str:
    """Describe how a search ended, for `-vv`."""
    if link.target and link.kind == "wheel":
        where = f"found in the wheel at {link.target.location}"
        return where if link.reachable else f"{where}, where the loader does not look"
    if link.target:
        return f"found at {link.target.location}"
    if link.provider:
        return f"provided by the distribution {link.provider.distribution}"
    return _OUTCOMES[link.kind]


def _stem(name: str) -> str:
    """Return what a library's file name, soname and symlinks share: libfoo, for libfoo.so.1 or libfoo-2.dylib."""
    return re.split(r"[.-]", name.lower())[0]


def _is_alike(one: Node, other: Node) -> bool:
    """Return whether two files of one folder seem to be the same library under two names."""
    return (one.folder, one.size, one.images[0].needs) == (other.folder, other.size, other.images[0].needs)
