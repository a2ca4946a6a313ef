"""Decides which of the system's libraries a backported wheel must bring itself."""

import posixpath

from truewheel.graph import Graph
from truewheel.platforms.linux.backport.table import first_glibc_with, late_symbols
from truewheel.platforms.linux.exports import exports_of, with_dependencies
from truewheel.platforms.linux.libc import as_elf
from truewheel.platforms.linux.policy import policies
from truewheel.util.versions import Version

GLIB = frozenset(["libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0"])
X11 = frozenset(["libX11.so.6", "libXext.so.6", "libXrender.so.1"])
# Each set shares structures, so it comes whole from one place. Left out are glibc's own libraries; libGL, which must
# match the driver; and libgcc_s, since a process needs one unwinder.
_SETS = (
    {"libstdc++.so.6"},
    {"libatomic.so.1"},
    {"libz.so.1"},
    {"libexpat.so.1"},
    GLIB,
    X11,
    {"libSM.so.6", "libICE.so.6"},
)
_BUNDLEABLE = frozenset().union(*_SETS)
_EXPORTS_ARE_FROM = (2, 36)  # The glibc of the system whose libraries exports.txt lists.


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
