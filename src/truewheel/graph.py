"""The dependency graph: every binary, and what each of its needs resolved to."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from truewheel.binary import read_tables
from truewheel.binary.image import Detail, Image, Need
from truewheel.errors import FormatError
from truewheel.results import LinkKind
from truewheel.util.files import map_file
from truewheel.util.memo import remembered
from truewheel.util.pieces import Buffer
from truewheel.wheel.manifest import Provider

# Names that only extension modules are given. A plain .so may be anything.
EXTENSION_NAME = re.compile(r"\.(pyd|(abi3t?(-[\w-]+)?|(cpython-|pypy|graalpy)[\w-]+)\.so)$")


@dataclass(frozen=True, eq=False)
class Node:
    """A binary file, in the wheel or on this machine."""

    name: str  # Its file name; for a library on this machine, the name it was asked for by.
    location: str  # Its path in the archive, or on this machine.
    place: str  # Where it is installed (see wheel/places.py); empty outside the wheel.
    folder: str  # What its own relative paths start from: a place, or a folder on this machine.
    images: tuple[Image, ...]
    size: int
    content: bytes | None = field(default=None, repr=False)  # Set for a library of truewheel's own, which is no file.

    @property
    def in_wheel(self) -> bool:
        """Return whether it is a member of the wheel, and not a file on this machine."""
        return bool(self.place)

    @property
    def is_from_distribution(self) -> bool:
        """Return whether it lies where a Linux distribution's packages put their libraries."""
        return not self.in_wheel and self.location.startswith(("/usr/lib", "/lib"))

    def read(self) -> Buffer:
        """Return the bytes of a binary that is not in the wheel."""
        return map_file(self.location) if self.content is None else self.content

    def image(self, arch: str) -> Image | None:
        """Return the file's image for `arch`, or None if it has none."""
        return next((image for image in self.images if image.arch == arch), None)

    def exports(self, arch: str) -> frozenset[str] | None:
        """Return the symbols that the image for `arch` exports, or None if they are not known."""
        image = self.with_symbols(arch)
        return image.exports if image else None

    def with_symbols(self, arch: str) -> Image | None:
        """Return the image for `arch` with its exports. This machine's libraries are many, so they are read on use."""
        images = self.images if self.in_wheel else self._with_symbols
        return next((image for image in images if image.arch == arch), None)

    @cached_property
    def _with_symbols(self) -> tuple[Image, ...]:
        try:
            return remembered(("symbols", self.images[0]), lambda: read_tables(self.read(), Detail.SYMBOLS))
        except FormatError:
            return ()

    @property
    def is_program(self) -> bool:
        """Return whether it is an executable, and not a library."""
        return self.images[0].is_program

    @property
    def is_extension(self) -> bool:
        """Return whether it has the init function of the Python module that its file name stands for."""
        stem = self.name.partition(".")[0]
        module = self.folder.rpartition("/")[2] if stem == "__init__" else stem
        return module in self.images[0].modules


class Link(NamedTuple):
    """One need of one image, and what it resolved to.

    `kind` is one of these:

    wheel: the file is in the wheel.            host: it is on this machine, and would be bundled.
    system: the tag promises it.                external: the user's machine must bring it.
    provided: another distribution has it.      interpreter: it is Python's own library.
    absent: optional, and not found.            missing: required, and not found.
    """

    need: Need
    arch: str
    kind: LinkKind
    target: Node | None = None  # For an external or provided library, only if `check --with` has shown it.
    reachable: bool = True  # False if the loader would not find `target` where it is,
    entry: Node | None = None  # when loading starts at this root.
    provider: Provider | None = None
    searched: tuple[str, ...] = ()  # For a library that was not found: the folders tried,
    rejected: tuple[str, ...] = ()  # and the files of that name that would not do.


class Graph(NamedTuple):
    """The binaries that a wheel holds or needs, and the links between them."""

    links: Mapping[Node, tuple[Link, ...]]  # Every node is a key, the wheel's own first.
    roots: tuple[Node, ...]
    included: tuple[Node, ...]  # Libraries that are opened by name at run time.
    parents: Mapping[Node, Node]  # For each node, the one that first loads it.
    # The other distributions' binaries that `links` leads to, with their own links.
    beside: Mapping[Node, tuple[Link, ...]] = MappingProxyType({})
    # Further names under which included libraries are opened.
    aliases: Mapping[str, Node] = MappingProxyType({})
    # The other distributions' libraries that were found on this machine. No link has them as its target.
    provided: Mapping[Provider, Node] = MappingProxyType({})

    def with_beside(self) -> Mapping[Node, tuple[Link, ...]]:
        """Return the links of every binary that could be read."""
        return {**self.links, **self.beside} if self.beside else self.links

    def chain(self, node: Node) -> tuple[str, ...]:
        """Return the names on the way from a root to `node`."""
        names = [node.name]
        while node in self.parents:
            node = self.parents[node]
            names.append(node.name)
        return tuple(reversed(names))

    def all_links(self, *kinds: LinkKind) -> Iterator[tuple[Node, Link]]:
        """Yield every link of the given kinds, with the node that it starts from."""
        return ((node, link) for node, links in self.links.items() for link in links if link.kind in kinds)
