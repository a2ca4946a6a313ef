"""Decides where every binary goes, and under what name."""

import hashlib
from collections import deque
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from truewheel.errors import problem
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import Placement, Platform
from truewheel.util.pieces import Buffer, Span, stream
from truewheel.wheel import codec, places
from truewheel.wheel.wheelfile import Wheel

_MARK_LENGTH = 12


def lay_out(
    wheel: Wheel, graph: Graph, platform: Platform, read: Callable[[Node], Buffer], no_rename: Sequence[str]
) -> list[Placement]:
    """The wheel's own binaries first, then the copies."""
    return _Layout(wheel, graph, platform, read, no_rename).run()


class _Layout:
    def __init__(
        self, wheel: Wheel, graph: Graph, platform: Platform, read: Callable[[Node], Buffer], no_rename: Sequence[str]
    ) -> None:
        self._wheel = wheel
        self._graph = graph
        self._platform = platform
        self._read = read
        self._no_rename = no_rename
        self._copies: dict[tuple[Node, str], str] = {}
        # Compared without case, as macOS and Windows will.
        self._taken: dict[str, Node | None] = {wheel.place_of(name).lower(): None for name in wheel.archive.members}
        self._queue: deque[tuple[Node, str, str]] = deque()

    def run(self) -> list[Placement]:
        for node in self._graph.links:
            if node.in_wheel:
                place = self._final_place(node, node.place)
                self._queue.append((node, place, self._platform.bundle_folder(node, place)))
        placements = []
        while self._queue:
            node, place, folder = self._queue.popleft()
            links = tuple((link, self._target(node, place, link, folder)) for link in self._graph.links[node])
            included = [library.place or self._copy(library, folder) for library in self._graph.included]
            reachable = tuple(path for path in included if self._platform.can_reach(node, place, path))
            placements.append(Placement(node, place, links, reachable))
        return placements

    def _final_place(self, node: Node, place: str) -> str:
        if not (places.is_script(place) and node.is_program and self._platform.launches_scripts):
            return place
        needs_site = any(
            link.kind in ("host", "provided")
            or (link.target and not link.reachable and places.in_site(link.target.place))
            for link in self._graph.links[node]
        )
        if not needs_site:
            return place
        script = place.removeprefix(f"{places.SCRIPTS}/")
        return f"{places.SITE}/{self._wheel.name.distribution}.scripts/{script}"

    def _target(self, node: Node, place: str, link: Link, folder: str) -> str | None:
        if link.provider:
            if not places.in_site(place):
                cause = (
                    f"needs {link.need.name} from {link.provider.distribution}, but is not installed in site-packages"
                )
                raise problem("unreachable", node.location, cause, "Move it into a package.")
            return places.follow(places.SITE, link.provider.path)
        if not link.target:
            return None
        if own_place := link.target.place:
            stays_linked = link.reachable and place == node.place
            if stays_linked or self._platform.can_reach(node, place, own_place):
                return own_place
        return self._copy(link.target, folder)

    def _copy(self, node: Node, folder: str) -> str:
        if (node, folder) not in self._copies:
            self._copies[node, folder] = self._free_place(node, folder)
        return self._copies[node, folder]

    def _free_place(self, node: Node, folder: str) -> str:
        key = self._platform.key
        must_keep_name = (
            node.in_wheel
            or (node in self._graph.included and not self._replaces_a_system_library(node))
            or any(fnmatchcase(key(node.name), key(glob)) for glob in self._no_rename)
        )
        is_marked = self._platform.renames_libraries and not must_keep_name
        # The mark names the wheel, not the bytes. Equal bytes may be bound to different dependencies in
        # another wheel, and this way nothing has to be read before it is compressed.
        place = self._place(node, folder, f"{node.size}" if is_marked else None)
        if place.lower() in self._taken and not self._is_same(node, self._taken[place.lower()]):
            if must_keep_name:
                cause = f"must keep its name, but the wheel gets a different {node.name} in the same folder"
                raise problem("name-clash", node.location, cause, "Link every binary against the same copy.")
            place = self._place(node, folder, self._digest(node))
        if place.lower() not in self._taken:
            self._taken[place.lower()] = node
            self._queue.append((node, place, folder))
        return place

    def _replaces_a_system_library(self, node: Node) -> bool:
        """Under its own name, it would give way to the system's copy in any process that had loaded that."""
        is_linked = any(link.target is node for _, link in self._graph.all_links("host"))
        return is_linked and self._platform.loaded_kind(node.name, [node.name]) == "system"

    def _place(self, node: Node, folder: str, distinction: str | None) -> str:
        if distinction is None:
            return f"{folder}/{node.name}"
        identity = "\0".join([self._wheel.name.distribution, self._wheel.name.version, node.name, distinction])
        mark = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:_MARK_LENGTH]
        return f"{folder}/{self._platform.marked_name(node.name, mark)}"

    def _is_same(self, node: Node, other: Node | None) -> bool:
        return other is not None and self._digest(node) == self._digest(other)

    def _digest(self, node: Node) -> str:
        """Of the file and of what it loads: copies that differ in either are different libraries."""
        digest = hashlib.sha256()
        family, seen = [node], {node}
        for relative in family:
            for chunk in stream(self._read(relative), [Span(0, relative.size)], codec.CHUNK_BYTES):
                digest.update(chunk)
            targets = dict.fromkeys(link.target for link in self._graph.links[relative] if link.target)
            family += [target for target in targets if target not in seen]
            seen.update(targets)
        return digest.hexdigest()
