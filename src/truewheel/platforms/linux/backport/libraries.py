"""Decides which of the system's libraries a backported wheel must bring itself, and when that cannot be done."""

import posixpath
from collections.abc import Iterator, Set
from typing import NamedTuple

from truewheel.graph import Graph, Node
from truewheel.platforms import auditing, reach
from truewheel.platforms.linux.backport.table import first_glibc_with, late_symbols
from truewheel.platforms.linux.exports import exports_of, with_dependencies
from truewheel.platforms.linux.libc import as_elf
from truewheel.platforms.linux.policy import policies
from truewheel.platforms.linux.relink import is_cxx_runtime
from truewheel.util.versions import Version

_X11 = "libX11.so.6"
# Each set shares structures, so it comes whole from one place. Left out are glibc's own libraries; libGL, which must
# match the driver; and libgcc_s, since a process needs one unwinder.
_SETS = (
    {"libstdc++.so.6"},
    {"libatomic.so.1"},
    {"libz.so.1"},
    {"libexpat.so.1"},
    {"libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"},
    {_X11, "libXext.so.6", "libXrender.so.1"},
    {"libSM.so.6", "libICE.so.6"},
)
_BUNDLEABLE = frozenset().union(*_SETS)
_EXPORTS_ARE_FROM = (2, 36)  # The glibc of the system whose libraries exports.txt lists.


class Crossing(NamedTuple):
    """Objects that would pass between a private library and the system's copy of it."""

    node: Node
    needs: str  # As a message names it.


def too_old_libraries(graph: Graph, floor: Version) -> set[str]:
    """Return the system libraries whose builds at glibc `floor` lack something, with the rest of their sets."""
    arch = graph.roots[0].images[0].arch
    rules = policies("glibc", arch)
    too_old = set()
    links = [(node, link.need.name) for node, link in graph.all_links("system")]
    for node, name in links:
        if (library := posixpath.basename(name)) in _BUNDLEABLE:
            image = as_elf(node.images[0])
            firsts = [first_glibc_with(version, arch) for version in image.version_needs.get(name, ())]
            firsts += [
                since for symbol, since in rules.restricted_symbols.get(library, {}).items() if symbol in image.imports
            ]
            if max(firsts, default=floor) > floor:
                too_old.add(library)
    # A file may use a library that only another one links.
    for library in late_symbols().keys() & with_dependencies(posixpath.basename(name) for _, name in links):
        late = late_symbols()[library]
        if floor >= _EXPORTS_ARE_FROM:
            late = late - exports_of(library).keys()
        images = (as_elf(node.images[0]) for node in graph.links)
        if any((image.imports.keys() & late) - image.weak_imports for image in images):
            too_old.add(library)
    return {library for together in _SETS if together & too_old for library in together}


def crossings(graph: Graph, private: Set[str]) -> Iterator[Crossing]:
    """Yield the links over which objects would pass from a `private` library to code that has the system's copy."""
    if _X11 in private:
        for node, link in graph.all_links("system"):
            if _X11 in with_dependencies([link.need.name]):
                yield Crossing(node, f"{link.need.name}, which cannot use the displays of a private {_X11}")
    if any(is_cxx_runtime(node) and not node.in_wheel for node in graph.links):
        yield from _cxx_crossings(graph)


def _cxx_crossings(graph: Graph) -> Iterator[Crossing]:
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
            yield Crossing(node, f"{symbols} from {' or '.join(own)}, {why}")
