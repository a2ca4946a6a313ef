"""Finds what ties one of a wheel's libraries to its folder, so that a copy elsewhere would not work as it does."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from truewheel.graph import Graph, Node
from truewheel.platforms.auditing import asks_its_location, opens_libraries
from truewheel.platforms.base import Platform
from truewheel.util.pieces import Buffer
from truewheel.wheel.wheelfile import Wheel

_NOT_DATA = (".py", ".pyi", ".pyc", ".h", ".hpp", ".c", ".cpp")
_LONGEST_NAME = 255
# Each suffix costs one pass over the library.
_MOST_SUFFIXES = 20


class Tie(NamedTuple):
    """A member that a library may open, and how it finds that."""

    member: str
    way: str
    plugin: Node | None = None


class Ties:
    """The ties of one wheel's libraries."""

    def __init__(self, wheel: Wheel, graph: Graph, platform: Platform, read: Callable[[Node], Buffer]) -> None:
        self._wheel = wheel
        self._graph = graph
        self._platform = platform
        self._read = read
        self._known: dict[Node, list[Tie]] = {}

    def of(self, library: Node) -> list[Tie]:
        """Return the plugins and data files that `library` finds by where it lies."""
        if library not in self._known:
            self._known[library] = list(self._find(library))
        return self._known[library]

    def on_run_path(self, library: Node) -> list[Node]:
        """Return the wheel's unlinked binaries that lie where `library` searches."""
        folders = self._platform.intended_folders(library, library.images[0])
        return [root for root in self._graph.roots if root.in_wheel and root.folder in folders]

    def _find(self, library: Node) -> Iterator[Tie]:
        plugins = set()
        if opens_libraries(library):
            roots = (root for root in self._graph.roots if root.in_wheel and root is not library)
            plugins = {root for root in roots if not (root.is_extension or root.is_program)}
            for plugin in filter(plugins.__contains__, self.on_run_path(library)):
                yield Tie(plugin.location, "by its run path", plugin)
        if asks_its_location(library):
            data = self._read(library)
            for plugin in filter(plugins.__contains__, self._graph.roots):
                if data.find(plugin.name.encode(errors="replace")) >= 0:
                    yield Tie(plugin.location, "from its own folder", plugin)
            yield from (Tie(member, "from its own folder") for member in self._named_data(library, data))

    def _named_data(self, library: Node, data: Buffer) -> Iterator[str]:
        """Yield the data files in and below a library's folder with whose names one of its strings ends."""
        for suffix, members in list(self._data_below.get(library.folder, {}).items())[:_MOST_SUFFIXES]:
            names = {*names_with_suffix(data, suffix, "utf-8"), *names_with_suffix(data, suffix, "utf-16-le")}
            yield from (members[name] for name in sorted(names) if name in members)

    @cached_property
    def _data_below(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each folder with a binary, the data files in and below it, by suffix and then by name."""
        binaries = {node.location for node in self._graph.links}
        below: dict[str, dict[str, dict[str, str]]] = {node.folder: {} for node in self._graph.links if node.in_wheel}
        for member in self._wheel.archive.members:
            *steps, name = self._wheel.place_of(member).split("/")
            suffix = posixpath.splitext(name)[1]
            if suffix and suffix not in _NOT_DATA and member not in binaries:
                for folder in below.keys() & accumulate(steps, "{}/{}".format):
                    below[folder].setdefault(suffix, {}).setdefault(name, member)
        return below


def names_with_suffix(data: Buffer, suffix: str, encoding: str) -> set[str]:
    """Return the file names with `suffix` that end a binary's strings, whether alone, in a path or after a `%s`."""
    end, width = f"{suffix}\0".encode(encoding, "replace"), len("\0".encode(encoding))
    names = set()
    for match in re.finditer(re.escape(end), data):
        size = min(_LONGEST_NAME, match.start() // width) * width
        before = bytes(data[match.start() - size : match.start()]).decode(encoding, "replace")
        names.add(re.split(r"[\x00-\x1f/\\\ufffd]|%l?s", before)[-1] + suffix)
    return names
