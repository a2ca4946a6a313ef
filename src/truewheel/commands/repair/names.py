"""Chooses the names of bundled libraries, on the systems where a process shares libraries by name.

Most get a hash of the distribution and its version, so that no other wheel's copy answers for them, and nothing has to
be read before it is compressed. A runtime gets a hash of its bytes, so that equal copies in several wheels load once.
"""

import hashlib
from collections.abc import Callable
from functools import cached_property, partial

from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.base import Platform
from truewheel.util.memo import remembered
from truewheel.util.pieces import Buffer, Span, stream
from truewheel.wheel import codec
from truewheel.wheel.wheelfile import Wheel

_HASH_LENGTH = 12


def private_name(wheel: Wheel, platform: Platform, node: Node, digest: str = "") -> str:
    """Return a name that only this release gives to a library. Namesakes differ by `digest`, or else by their size."""
    identity = "\0".join([wheel.name.distribution, wheel.name.version, node.name, digest or str(node.size)])
    name_hash = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()
    return platform.hashed_name(node.name, name_hash[:_HASH_LENGTH])


class Names:
    """The names for one wheel's bundled libraries."""

    def __init__(
        self,
        wheel: Wheel,
        graph: Graph,
        platform: Platform,
        read: Callable[[Node], Buffer],
        is_unshared: Callable[[Node], bool],
    ) -> None:
        self._wheel = wheel
        self._graph = graph
        self._platform = platform
        self._read = read
        self._is_unshared = is_unshared
        self._edges = reach.downward(graph)
        self._hashes: dict[Node, str] = {}

    def first_choice(self, node: Node, folder: str) -> str:
        """Return a library's new name in `folder`."""
        # Two wheels must not install one file, which uninstalling either would take from the other.
        if node not in self._shared or not self._is_own(folder):
            return private_name(self._wheel, self._platform, node)
        # The usual tool's hash leaves out what a library links, so it is safe only for one that links nothing bundled.
        if not self._edges[node] and (customary := self._platform.customary_name(node, self._hash(node))):
            return customary
        return self._platform.hashed_name(node.name, self.digest(node)[:_HASH_LENGTH])

    def second_choice(self, node: Node) -> str:
        """Return the name for a library whose first choice a different file has."""
        return private_name(self._wheel, self._platform, node, self.digest(node))

    def digest(self, node: Node) -> str:
        """Hash the file and all that it loads: copies that differ in either are different libraries."""
        hashes = " ".join(map(self._hash, reach.reached(self._edges, [node])))
        return hashlib.sha256(hashes.encode()).hexdigest()

    @cached_property
    def _shared(self) -> set[Node]:
        """The runtimes and all that they load, unless some of that is this wheel's alone."""
        own = [
            node
            for node, links in self._graph.links.items()
            if self._is_unshared(node) or any(link.kind == "provided" for link in links)
        ]
        tied = set(reach.reached(reach.reversed_edges(self._edges), own))
        runtimes = (node for node in self._graph.links if node not in tied and self._platform.is_shared(node))
        return set(reach.reached(self._edges, runtimes))

    def _is_own(self, folder: str) -> bool:
        """Return whether only this distribution installs into a folder: it has its name, or lies in its package."""
        steps = folder.split("/")
        packages = (f"{'/'.join(steps[:count])}/__init__.py" for count in range(1, len(steps) + 1))
        return steps[-1].startswith(self._wheel.name.distribution) or any(map(self._wheel.member_at, packages))

    def _hash(self, node: Node) -> str:
        if node not in self._hashes:
            rewriting = self._platform.rewriting_of(node)
            work = partial(self._hash_file, node, rewriting)
            self._hashes[node] = work() if node.in_wheel else remembered(("hash", node.images[0], rewriting), work)
        return self._hashes[node]

    def _hash_file(self, node: Node, rewriting: str) -> str:
        digest = hashlib.sha256(rewriting.encode())
        for chunk in stream(self._read(node), [Span(0, node.size)], codec.CHUNK_BYTES):
            digest.update(chunk)
        return digest.hexdigest()
