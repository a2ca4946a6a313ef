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

_NAME_HASH_LENGTH = 12


def lay_out(
    wheel: Wheel, graph: Graph, platform: Platform, read: Callable[[Node], Buffer], no_rename: Sequence[str]
) -> list[Placement]:
    """Return a placement for every binary: first the wheel's own, then the copies."""
    return _Layout(wheel, graph, platform, read, no_rename).run()


class _Layout:
    """The state of one walk over the graph, which places each binary and then what it needs."""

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
        self._queue: deque[tuple[Node, str, str]] = deque()  # A binary, its place, and the folder for its copies.

    def run(self) -> list[Placement]:
        """Place the wheel's own binaries, and every copy that they lead to."""
        for node in self._graph.links:
            if node.in_wheel:
                place = self._final_place(node, node.place)
                self._queue.append((node, place, self._platform.bundle_folder(node, place)))
        placements = []
        while self._queue:
            node, place, folder = self._queue.popleft()
            links = tuple((link, self._target(node, place, link, folder)) for link in self._graph.links[node])
            included = [
                library.place if library.in_wheel else self._copy(library, folder) for library in self._graph.included
            ]
            reachable = tuple(path for path in included if self._platform.can_reach(node, place, path))
            placements.append(Placement(node, place, links, reachable))
        return placements

    def _final_place(self, node: Node, place: str) -> str:
        """Return where one of the wheel's own binaries goes.

        A program among the scripts moves into site-packages if it needs libraries there, and leaves a launcher behind.
        """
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
        """Return the place that `link` will lead to, copying its library if need be. None leaves it to the system."""
        if link.provider:
            if not places.in_site(place):
                cause = (
                    f"needs {link.need.name} from {link.provider.distribution}, but is not installed in site-packages"
                )
                raise problem("unreachable", node.location, cause, "Move it into a package.")
            return places.follow(places.SITE, link.provider.path)
        if not link.target:
            return None
        if link.target.in_wheel:
            stays_linked = link.reachable and place == node.place
            if stays_linked or self._platform.can_reach(node, place, link.target.place):
                return link.target.place
        return self._copy(link.target, folder)

    def _copy(self, node: Node, folder: str) -> str:
        """Return the place of the copy of `node` in `folder`, planning the copy on first use."""
        if (node, folder) not in self._copies:
            self._copies[node, folder] = self._free_place(node, folder)
        return self._copies[node, folder]

    def _free_place(self, node: Node, folder: str) -> str:
        """Choose a place in `folder` that no different file has, and queue the copy if it is new."""
        key = self._platform.normalize_name
        must_keep_name = (
            node.in_wheel
            or (node in self._graph.included and not self._replaces_a_system_library(node))
            or any(fnmatchcase(key(node.name), key(glob)) for glob in self._no_rename)
        )
        is_renamed = self._platform.renames_libraries and not must_keep_name
        # The hash in the name identifies the wheel, not the bytes. Equal bytes may be bound to other dependencies in
        # another wheel, and this way nothing has to be read before it is compressed.
        place = self._place(node, folder, str(node.size) if is_renamed else None)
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
        """Tell whether `node` is linked and has the name of a system library or of a runtime.

        Under that name, it would give way to the system's copy in any process that had loaded that.
        """
        is_linked = any(link.target is node for _, link in self._graph.all_links("host"))
        is_common = self._platform.loaded_kind(node.name, [node.name]) == "system" or self._platform.is_runtime(
            node.name
        )
        return is_linked and is_common

    def _place(self, node: Node, folder: str, salt: str | None) -> str:
        """Return the place of a copy in `folder`. With a `salt`, its name gets a hash in it."""
        if salt is None:
            return f"{folder}/{node.name}"
        identity = "\0".join([self._wheel.name.distribution, self._wheel.name.version, node.name, salt])
        name_hash = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:_NAME_HASH_LENGTH]
        return f"{folder}/{self._platform.hashed_name(node.name, name_hash)}"

    def _is_same(self, node: Node, other: Node | None) -> bool:
        return other is not None and self._digest(node) == self._digest(other)

    def _digest(self, node: Node) -> str:
        """Hash the file and all that it loads: copies that differ in either are different libraries."""
        digest = hashlib.sha256()
        closure, seen = [node], {node}
        for library in closure:
            for chunk in stream(self._read(library), [Span(0, library.size)], codec.CHUNK_BYTES):
                digest.update(chunk)
            targets = dict.fromkeys(link.target for link in self._graph.links[library] if link.target)
            closure += [target for target in targets if target not in seen]
            seen.update(targets)
        return digest.hexdigest()
