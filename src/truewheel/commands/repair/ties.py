"""Finds what ties one of a wheel's libraries to its folder, so that a copy elsewhere would not work as it does."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from truewheel.binary.literals import names_with
from truewheel.graph import Graph, Node
from truewheel.platforms.auditing import asks_its_location, opens_libraries
from truewheel.platforms.base import Platform
from truewheel.util.pieces import Buffer
from truewheel.wheel.wheelfile import Wheel

# A name with no suffix is too often just a word. Sources and debug files are named by the compiler and the linker.
_NOT_DATA = ("", ".py", ".pyi", ".pyc", ".h", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx", ".rs", ".pdb", ".debug")
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dll|dylib)$", re.IGNORECASE)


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

    def data_of_namesake(self, library: Node, namesake: Node) -> list[str]:
        """Return the data files that a library of this machine would find if it lay where the wheel's namesake does."""
        return list(self._named_data(namesake, self._read(library))) if asks_its_location(library) else []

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
            key = self._platform.normalize_name
            linked = {key(self._platform.file_name(link.need)) for link in self._graph.links[library]}
            for plugin in filter(plugins.__contains__, self._graph.roots):
                if key(plugin.name) not in linked and data.find(plugin.name.encode(errors="replace")) >= 0:
                    yield Tie(plugin.location, "from its own folder", plugin)
            yield from (Tie(member, "from its own folder") for member in self._named_data(library, data))

    def _named_data(self, library: Node, data: Buffer) -> Iterator[str]:
        """Yield the data files in and below a library's folder with whose names one of its strings ends."""
        if members := self._data_below[library.folder]:
            suffixes = {posixpath.splitext(name)[1] for name in members}
            names = {*names_with(data, suffixes, "utf-8"), *names_with(data, suffixes, "utf-16-le")}
            yield from (members[name] for name in sorted(map(self._platform.normalize_name, names)) if name in members)

    @cached_property
    def _data_below(self) -> dict[str, dict[str, str]]:
        """For each folder with a binary, the data files in and below it, by name."""
        binaries = {node.location for node in self._graph.links}
        below: dict[str, dict[str, str]] = {node.folder: {} for node in self._graph.links if node.in_wheel}
        for member in self._wheel.archive.members:
            *steps, name = self._wheel.place_of(member).split("/")
            if posixpath.splitext(name)[1].lower() not in _NOT_DATA and member not in binaries:
                for folder in below.keys() & accumulate(steps, "{}/{}".format):
                    below[folder].setdefault(self._platform.normalize_name(name), member)
        return below


def is_data_name(name: str) -> bool:
    """Return whether a file's name, if a binary has it in a string, is a sign that the binary reads the file."""
    return posixpath.splitext(name)[1].lower() not in _NOT_DATA and not _LIBRARY_NAME.search(name)
