"""Reads what the system's libraries export from exports.txt, which scripts/update-exports writes."""

from collections.abc import Iterable, Mapping, Set
from functools import cache
from itertools import compress

from truewheel.util.files import read_name_groups

LIBC, MUSL = "libc.so.6", "musl"
# Every CPython for glibc links these, so its extensions can use them without asking.
LOADED_BY_PYTHON = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1")
# glibc has since moved their functions into libc.
MERGED_INTO_LIBC = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1", "libresolv.so.2", "libanl.so.1")
_LINKED_BY = {
    "libstdc++.so.6": ("libm.so.6", "libgcc_s.so.1"),
    "libmvec.so.1": ("libm.so.6",),
    "librt.so.1": ("libpthread.so.0",),
    "libanl.so.1": ("libpthread.so.0",),
    "libgobject-2.0.so.0": ("libglib-2.0.so.0",),
    "libgthread-2.0.so.0": ("libglib-2.0.so.0",),
    "libSM.so.6": ("libICE.so.6",),
    "libXext.so.6": ("libX11.so.6",),
    "libXrender.so.1": ("libX11.so.6",),
    "libGL.so.1": ("libX11.so.6",),
}


def with_dependencies(libraries: Iterable[str]) -> set[str]:
    """Return these system libraries, and those that they link on every system."""
    return {name for library in libraries for name in (library, *_LINKED_BY.get(library, ()))}


@cache
def exports_of(library: str) -> Mapping[str, str]:
    """Return a system library's symbols, each with the symbol version in which it came; "" if it has none."""
    symbols: dict[str, str] = {}
    for version, names in _groups().get(library, ()):
        symbols |= dict.fromkeys(names, version)
    return symbols


@cache
def labelled_exports(library: str) -> Set[str]:
    """Return those of a system library's symbols that have a symbol version."""
    symbols = exports_of(library)
    return frozenset(compress(symbols, symbols.values()))


@cache
def withdrawn(arch: str) -> Set[str]:
    """Return the symbols that today's glibc gives only to files that ask for their old version."""
    return {name for listed_arch, names in _groups()["withdrawn"] if listed_arch == arch for name in names}


@cache
def _groups() -> Mapping[str, list[tuple[str, list[str]]]]:
    groups: dict[str, list[tuple[str, list[str]]]] = {}
    for group, names in read_name_groups(__file__, "exports.txt"):
        library, _, version = group.partition(" ")
        groups.setdefault(library, []).append((version, names))
    return groups
