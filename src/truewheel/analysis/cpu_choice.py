"""Looks for signs that a package picks its code at run time, by what the CPU has.

These are asked for only about a binary that uses newer instructions, so they may read it again.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from truewheel.binary import read_images
from truewheel.binary.image import Detail, Image
from truewheel.binary.x86.reader import has_cpuid
from truewheel.errors import FormatError
from truewheel.graph import Graph, Node
from truewheel.util import limits
from truewheel.util.files import map_file
from truewheel.util.pieces import Buffer
from truewheel.wheel.wheelfile import Wheel

# How projects name a file, a folder or a function that is built for one kind of CPU.
_VARIANT = re.compile(
    r"(?<!no)(?<!no[_-])(avx|haswell|broadwell|(sky|ice|alder|cannon|cascade|cooper|tiger)lake|(sandy|ivy)bridge"
    r"|sapphirerapids|piledriver|x86.64.v[34]|(?<![a-z])(fma|amx|bmi|zen\d|znver\d)(?![a-z]))",
    re.IGNORECASE,
)
# Imports that may tell what the CPU has.
_ASKS = re.compile(
    r"cpu.?(id|info|model|feat|supp|has|cap|flag|level|check|detect)|(has|have|supports?|use|can).?(avx|fma|sse|simd|feature)"
    r"|ProcessorFeature|XStateFeatures|HardwareSupport|getauxval|sysctl|isa_(available|enabled)|ia32cap",
    re.IGNORECASE,
)
_OPENS_LIBRARIES = frozenset(["dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"])
_MOST_NAMES = 32  # Each is searched for in each file that may choose.
_SHORTEST_STEM = 4
_PYTHON_ASKS = re.compile(rb"avx|cpuinfo|cpuid|cpu_?(feat|flag)|processorfeature|hw\.optional|x86.64.v[234]")


class _Chooser(NamedTuple):
    """A file that asks the CPU and mentions a binary that nothing links."""

    location: str
    has_twin: bool  # It also mentions a binary that has the same exports and no newer instructions.


class CpuChoice:
    """Answers for the `suspects`: the binaries of a graph that use newer instructions."""

    def __init__(self, graph: Graph, wheel: Wheel | None, suspects: Collection[Node]) -> None:
        self._graph = graph
        self._wheel = wheel
        self._suspects = suspects
        self._asks: dict[Node, bool] = {}

    def asks_cpu(self, node: Node) -> bool:
        """Return whether a binary has `cpuid`, or imports something that may stand in for it."""
        if node not in self._asks:
            data = self._read(node)
            self._asks[node] = any(
                any(map(_ASKS.search, image.imported_symbols())) or has_cpuid(data, image)
                for image in _with_symbols(node, data)
                if image.is_x86_64
            )
        return self._asks[node]

    def has_dispatcher(self, node: Node) -> bool:
        """Return whether the binary that links this one asks the CPU, and calls what is named for one kind of CPU.

        To ask is not enough: much code does that for its own sake, as Rust's standard library does.
        """
        user = self._graph.parents.get(node)
        if not user or not self.asks_cpu(user):
            return False
        if _is_named_for_a_cpu(node):
            return True
        exports = {name for image in _with_symbols(node, self._read(node)) for name in image.exports or ()}
        imports = (name for image in _with_symbols(user, self._read(user)) for name in image.imported_symbols())
        return any(map(_VARIANT.search, exports.intersection(imports)))

    def links_one_that_asks(self, node: Node) -> bool:
        """Return whether a library that this binary links asks the CPU, and so may pass on the answer."""
        links = (link for link in self._graph.links[node] if link.kind in ("wheel", "host"))
        return any(link.target and self.asks_cpu(link.target) for link in links)

    def has_alternative(self, node: Node) -> bool:
        """Return whether a binary is loaded only with one of several builds, each for its own kind of CPU."""
        if node in self._always_loaded:
            return False
        root = self._root(node)
        if root in self._choosers and self._choosers[root].has_twin:
            return True
        if variant := _VARIANT.search(root.name):
            # `_ext_avx2.so` has `_ext.so` or `_ext_generic.so` beside it.
            prefix = root.location.removesuffix(root.name) + root.name[: variant.start()].rstrip("-_.")
            index = bisect_left(self._plain_locations, prefix)
            return index < len(self._plain_locations) and self._plain_locations[index].startswith(prefix)
        return _is_named_for_a_cpu(root) and root.name in self._plain_names

    def doubt_about_loading(self, node: Node) -> str:
        """Return why a binary may be loaded only on the CPUs that suit it, as the end of a sentence, or ""."""
        if node in self._always_loaded:
            return ""
        root = self._root(node)
        if _is_named_for_a_cpu(root):
            return f"; the name of {root.location} suggests that it is loaded only on such CPUs"
        if root in self._choosers:
            return f"; {self._choosers[root].location} may load it only on such CPUs"
        return "; it is loaded only once one of its functions is called"

    def _read(self, node: Node) -> Buffer:
        if self._wheel and node.in_wheel:
            return self._wheel.archive.read(self._wheel.archive.members[node.location])
        return map_file(node.location)

    def _root(self, node: Node) -> Node:
        while node in self._graph.parents:
            node = self._graph.parents[node]
        return node

    @cached_property
    def _choosers(self) -> dict[Node, _Chooser]:
        """For each root that brings in a suspect, a file that may load it only after asking the CPU."""
        roots = list(dict.fromkeys(map(self._root, self._suspects)))[:_MOST_NAMES]
        twins: dict[frozenset[str], list[Node]] = {}
        for other in self._graph.roots:
            if other not in self._suspects and other not in roots:
                twins.setdefault(_interface(other), []).append(other)
        choosers: dict[Node, _Chooser] = {}
        for location, text, candidates in self._texts_that_ask(roots):
            for root in candidates:
                if root.location != location and _mentions(text, root):
                    others = twins.get(_interface(root), [])[:_MOST_NAMES]
                    has_twin = any(other.location != location and _mentions(text, other) for other in others)
                    if has_twin or root not in choosers:
                        choosers[root] = _Chooser(location, has_twin)
        return choosers

    def _texts_that_ask(self, roots: list[Node]) -> Iterator[tuple[str, Buffer, list[Node]]]:
        """Yield each file that asks the CPU and can load by name: its location, its bytes, and what it can load."""
        if not self._wheel:
            return
        for name, member in self._wheel.archive.members.items():
            if name.endswith(".py") and member.file_size <= limits.MIB:
                source = bytes(self._wheel.archive.read(member))
                if _PYTHON_ASKS.search(source.lower()):
                    yield name, source, roots
        if libraries := [root for root in roots if not root.is_extension and not root.is_program]:
            for node in self._graph.links:
                opens = any(not _OPENS_LIBRARIES.isdisjoint(image.imported_symbols()) for image in node.images)
                if opens and self.asks_cpu(node):
                    yield node.location, self._read(node), libraries

    @cached_property
    def _always_loaded(self) -> set[Node]:
        """The binaries that are loaded together with a root that nothing seems to choose by the CPU."""
        queue = [root for root in self._graph.roots if not _is_named_for_a_cpu(root) and root not in self._choosers]
        loaded = set(queue)
        for node in queue:
            for link in self._graph.links[node]:
                if (
                    link.target
                    and link.kind in ("wheel", "host")
                    and not link.need.delayed
                    and link.target not in loaded
                ):
                    loaded.add(link.target)
                    queue.append(link.target)
        return loaded

    @cached_property
    def _plain_locations(self) -> list[str]:
        return sorted(node.location for node in self._graph.links if not _is_named_for_a_cpu(node))

    @cached_property
    def _plain_names(self) -> set[str]:
        return {node.name for node in self._graph.links if not _is_named_for_a_cpu(node)}


def _with_symbols(node: Node, data: Buffer) -> tuple[Image, ...]:
    """Return a binary's images with their symbols, which are not read at first for a library of this machine."""
    try:
        return node.images if node.in_wheel else read_images(data, Detail.SYMBOLS)
    except FormatError:
        return node.images


def _is_named_for_a_cpu(node: Node) -> bool:
    return _VARIANT.search(node.location if node.in_wheel else node.name) is not None


def _interface(node: Node) -> frozenset[str]:
    """Return what two builds of one library share: the exports, or for an extension only that it is one."""
    return frozenset() if node.is_extension else node.images[0].exports or frozenset([node.name])


def _mentions(text: Buffer, node: Node) -> bool:
    stem = node.name.partition(".")[0]
    bare = stem.removeprefix("lib").lstrip("_")
    return text.find((bare if len(bare) >= _SHORTEST_STEM else stem).encode("utf-8", "replace")) >= 0
