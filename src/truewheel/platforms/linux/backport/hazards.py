"""Finds what would load after a backport, and then go wrong. Each is a reason to refuse it."""

from collections.abc import Iterator, Set

from truewheel.graph import Graph
from truewheel.platforms import auditing, reach
from truewheel.platforms.base import Requirement
from truewheel.platforms.linux.backport.libraries import GLIB, X11
from truewheel.platforms.linux.exports import with_dependencies
from truewheel.platforms.linux.libc import as_elf
from truewheel.platforms.linux.policy import NEVER
from truewheel.platforms.linux.relink import is_cxx_runtime
from truewheel.platforms.linux.system_libraries import DRIVERS
from truewheel.util.versions import Version

# Before this, the loader adds a library's address to them: https://sourceware.org/bugzilla/show_bug.cgi?id=19818
_KEEPS_ABSOLUTE_SYMBOLS = (2, 28)
# The first policy with GCC 7's libgcc_s. Older unwinders take the note of a signed address for a SPARC instruction.
_UNWINDS_SIGNED_ADDRESSES = (2, 26)


def hazards(graph: Graph, floor: Version, private: Set[str]) -> Iterator[Requirement]:
    """Yield all that would go wrong on glibc `floor`, with the `private` system libraries bundled."""
    if floor < _KEEPS_ABSOLUTE_SYMBOLS:
        yield from _absolute_symbols(graph)
    if floor < _UNWINDS_SIGNED_ADDRESSES:
        yield from _signed_addresses(graph)
    for together in (GLIB, X11):
        if together <= private:
            yield from _crossings(graph, together)
    if any(is_cxx_runtime(node) and not node.in_wheel for node in graph.links):
        yield from _cxx_crossings(graph)


def _absolute_symbols(graph: Graph) -> Iterator[Requirement]:
    images = {node: as_elf(node.images[0]) for node in graph.links}
    for node, image in images.items():
        used = {name for name, is_used in image.absolute_symbols.items() if is_used}
        if image.absolute_symbols:
            used.update(*(other.imports.keys() & image.absolute_symbols.keys() for other in images.values()))
        if used:
            needs = f"a loader that leaves the absolute symbol {auditing.format_symbols(used)} as it is"
            yield Requirement(_KEEPS_ABSOLUTE_SYMBOLS, node, needs)


def _signed_addresses(graph: Graph) -> Iterator[Requirement]:
    for node in graph.links:
        image = as_elf(node.images[0])
        if image.signs_return_addresses and not {"_Unwind_Resume", "_Unwind_RaiseException"}.isdisjoint(image.imports):
            needs = "a libgcc_s that can unwind through signed return addresses (`-mbranch-protection`)"
            yield Requirement(_UNWINDS_SIGNED_ADDRESSES, node, needs)


def _crossings(graph: Graph, together: Set[str]) -> Iterator[Requirement]:
    """Yield the libraries from outside the wheel that could be handed the objects of a private set of libraries."""
    for node, links in graph.links.items():
        own = [link.need.name for link in links if link.need.name in together]
        for link in links:
            name = link.need.name
            is_outside = link.kind in ("external", "provided") and not DRIVERS.fullmatch(name)
            shared = sorted(together & with_dependencies([name])) if link.kind == "system" else []
            if shared or (own and is_outside):
                yield Requirement(
                    NEVER, node, f"{name}, which cannot share objects with a private {(shared or own)[0]}"
                )


def _cxx_crossings(graph: Graph) -> Iterator[Requirement]:
    """Yield each file that imports C++ symbols which only a library from outside the wheel can define."""
    outside = dict.fromkeys(link.need.name for _, link in graph.all_links("external", "provided"))
    if not outside:
        return
    linkers = [node for node, _ in graph.all_links("external", "provided")]
    edges = reach.downward(graph)
    # Whatever is loaded along with such a library can bind to it.
    for node in reach.reached(edges, reach.reached(reach.reversed_edges(edges), linkers)):
        image = as_elf(node.images[0])
        mangled = {name for name in image.imported_symbols() if name.startswith("_Z")}
        for library in graph.links:
            if mangled:
                mangled -= library.exports(image.arch) or set()
        if mangled:
            own = [link.need.name for link in graph.links[node] if link.need.name in outside] or list(outside)
            symbols = auditing.format_symbols(mangled)
            why = "whose C++ objects cannot be shared with a private libstdc++"
            yield Requirement(NEVER, node, f"{symbols} from {' or '.join(own)}, {why}")
