"""Looks for signs that a package picks its code at run time, by what the CPU has.

These are asked for only about a binary that uses newer instructions, so they may read it again.
"""

import re
from bisect import bisect_left
from functools import cached_property

from truewheel.binary import read_images
from truewheel.binary.image import Detail
from truewheel.binary.x86.reader import has_cpuid
from truewheel.errors import FormatError
from truewheel.graph import Graph, Node
from truewheel.util import limits
from truewheel.util.files import map_file
from truewheel.wheel.wheelfile import Wheel

# How projects name a file, or its folder, that is built for one kind of CPU.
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
_PYTHON_ASKS = re.compile(rb"avx|cpuinfo|cpuid|cpu_?(feat|flag)|processorfeature|hw\.optional|x86.64.v[234]")


class CpuChoice:
    """Answers for the binaries of one graph, and remembers what it has read."""

    def __init__(self, graph: Graph, wheel: Wheel | None) -> None:
        self._graph = graph
        self._wheel = wheel
        self._asks: dict[Node, bool] = {}

    def asks_cpu(self, node: Node) -> bool:
        """Return whether a binary has `cpuid`, or imports something that may stand in for it."""
        if node not in self._asks:
            if self._wheel and node.in_wheel:
                data = self._wheel.archive.read(self._wheel.archive.members[node.location])
            else:
                data = map_file(node.location)
            try:
                images = node.images if node.in_wheel else read_images(data, Detail.SYMBOLS)
            except FormatError:
                images = node.images
            self._asks[node] = any(
                any(map(_ASKS.search, image.imported_symbols())) or has_cpuid(data, image)
                for image in images
                if image.is_x86_64
            )
        return self._asks[node]

    def has_dispatcher(self, node: Node) -> bool:
        """Return whether the binary that loads this one asks the CPU, and so may choose among its functions."""
        return node in self._graph.parents and self.asks_cpu(self._graph.parents[node])

    def has_alternative(self, node: Node) -> bool:
        """Return whether only files that are named for a CPU load a binary, and the wheel has another of that kind."""
        if node in self._loaded_by_plain_names:
            return False
        root = self._root(node)
        if variant := _VARIANT.search(root.name):
            # `_ext_avx2.so` has `_ext.so` or `_ext_generic.so` beside it.
            prefix = root.location.removesuffix(root.name) + root.name[: variant.start()].rstrip("-_.")
            index = bisect_left(self._plain_locations, prefix)
            return index < len(self._plain_locations) and self._plain_locations[index].startswith(prefix)
        return _is_named_for_a_cpu(root) and root.name in self._plain_names

    def doubt_about_loading(self, node: Node) -> str:
        """Return why a binary may be loaded only on the CPUs that suit it, as the end of a sentence, or ""."""
        root = self._root(node)
        if node not in self._loaded_by_plain_names:
            if _is_named_for_a_cpu(root):
                return f"; the name of {root.location} suggests that it is loaded only on such CPUs"
            return "; it is loaded only once one of its functions is called"
        if script := self._script_that_chooses(root):
            return f"; {script} may load it only on such CPUs"
        return ""

    def _root(self, node: Node) -> Node:
        while node in self._graph.parents:
            node = self._graph.parents[node]
        return node

    def _script_that_chooses(self, root: Node) -> str | None:
        name = root.name.partition(".")[0].removeprefix("lib").strip("_").lower().encode()
        return next((script for script, words in self._scripts_that_ask.items() if name in words), None)

    @cached_property
    def _scripts_that_ask(self) -> dict[str, bytes]:
        """The wheel's Python files that mention CPU features, in lower case."""
        if not self._wheel:
            return {}
        scripts = {}
        for name, member in self._wheel.archive.members.items():
            if name.endswith(".py") and member.file_size <= limits.MIB:
                source = bytes(self._wheel.archive.read(member)).lower()
                if _PYTHON_ASKS.search(source):
                    scripts[name] = source
        return scripts

    @cached_property
    def _loaded_by_plain_names(self) -> set[Node]:
        """The binaries that are loaded together with a root that is not named for a CPU."""
        queue = [root for root in self._graph.roots if not _is_named_for_a_cpu(root)]
        loaded = set(queue)
        for node in queue:
            for link in self._graph.links[node]:
                if link.target and not link.need.delayed and link.target not in loaded:
                    loaded.add(link.target)
                    queue.append(link.target)
        return loaded

    @cached_property
    def _plain_locations(self) -> list[str]:
        return sorted(node.location for node in self._loaded_by_plain_names)

    @cached_property
    def _plain_names(self) -> set[str]:
        return {node.name for node in self._loaded_by_plain_names}


def _is_named_for_a_cpu(node: Node) -> bool:
    return _VARIANT.search(node.location if node.in_wheel else node.name) is not None
