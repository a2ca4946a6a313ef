"""Finds what defines the symbols that an ELF file imports.

An ELF import names no library, so anything in the process may define it.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from truewheel.errors import Finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import auditing
from truewheel.platforms.linux.libc import Libc, as_elf, is_part_of_libc
from truewheel.util.files import read_name_groups
from truewheel.util.versions import Version

_EXPORTS = "exports.txt"  # Written by scripts/update-exports.
_GLIBC_PARTS = tuple(
    f"lib{part}." for part in ("c", "m", "mvec", "dl", "rt", "pthread", "util", "nsl", "resolv", "anl")
)


def unversioned_from_glibc(graph: Graph, node: Node, oldest: Version) -> list[tuple[Version, str]]:
    """Return the unversioned imports that only a glibc newer than `oldest` has, each with the first that does.

    A file that was linked without -lm asks for no version of libm's symbols, and needs them all the same.
    """
    image, first_glibc = as_elf(node.images[0]), _first_glibc_with()
    from_glibc = first_glibc.keys() & image.imports
    remaining = {symbol for symbol in from_glibc if not image.imports[symbol] and first_glibc[symbol] > oldest}
    remaining -= image.weak_imports
    if remaining:
        remaining = _undefined_in([*_scope(node, _links_from(graph, node)), *graph.links], remaining)
    return [(first_glibc[symbol], symbol) for symbol in sorted(remaining)]


def undefined_symbols(graph: Graph, libc: Libc) -> Iterator[Finding]:
    """Report the imports of the wheel's binaries that nothing loaded along with the same root defines."""
    wanted = {node: _needing_a_provider(node, links) for node, links in graph.links.items() if node.in_wheel}
    for root in graph.roots:
        links = _links_from(graph, root)
        scope = _scope(root, links)
        for node in scope:
            remaining = _undefined_in(scope, wanted.get(node, set()))
            if remaining and (finding := _finding_for(graph, node, remaining, links, libc)):
                del wanted[node]
                yield finding


def _links_from(graph: Graph, root: Node) -> list[Link]:
    return [link for _, link in auditing.loaded_with(graph, root, root.images[0].arch)]


def _scope(root: Node, links: Sequence[Link]) -> list[Node]:
    """Return the files in which the loader looks up symbols: `root`, and all that it loads."""
    return list(dict.fromkeys([root, *(link.target for link in links if link.target)]))


def _undefined_in(providers: Iterable[Node], symbols: set[str]) -> set[str]:
    """Return those of `symbols` that none of `providers` exports."""
    for provider in providers:
        if not symbols:
            break
        symbols = symbols - (symbols & (provider.exports(provider.images[0].arch) or set()))
    return symbols


def _needing_a_provider(node: Node, links: Sequence[Link]) -> set[str]:
    """Return the imports to look up: those that are not weak, Python's, or vouched for by the tag."""
    image = as_elf(node.images[0])
    # A symbol with a system library's version was seen there by the linker, and the tag vouches for the version.
    settled = {v for link in links if link.kind == "system" for v in image.version_needs.get(link.need.name, ())}
    wanted = {symbol for symbol, version in image.imports.items() if version not in settled} - image.weak_imports
    return wanted if image.is_program else {symbol for symbol in wanted if not auditing.is_python_symbol(symbol)}


def _finding_for(graph: Graph, node: Node, remaining: set[str], links: Sequence[Link], libc: Libc) -> Finding | None:
    """Report those of the `remaining` symbols that the system's libraries do not define either."""
    export_lists = _export_lists()
    system = {posixpath.basename(link.need.name) for link in links if link.kind == "system"}
    system = {name for name in system if not is_part_of_libc(name, libc) and not name.startswith(_GLIBC_PARTS)}
    # The interpreter has the C library loaded, whether or not the file asks for it.
    for group in (*system, *(group for group in export_lists if group.startswith(libc))):
        remaining = remaining - (remaining & export_lists.get(group, frozenset()))
    if not remaining or any(link.kind == "missing" for link in links):
        return None  # A missing library is reported already, and is the likely provider.
    unlisted = [link.need.name for link in links if link.kind in ("external", "provided")]
    unlisted = [*dict.fromkeys(unlisted), *sorted(system - export_lists.keys())]
    if unlisted:
        return auditing.unknown_symbols(node, remaining, f"{', '.join(unlisted)} cannot be looked into here")
    if not _undefined_in(graph.links, remaining):
        return auditing.unknown_symbols(node, remaining, "it is defined only in a file that this one does not link")
    if libc == "musl" and node.images[0].arch != "x86_64" and all(symbol.startswith("_") for symbol in remaining):
        why = f"there is no list of musl's own symbols for {node.images[0].arch}"
        return auditing.unknown_symbols(node, remaining, why)
    return auditing.undefined_finding(node, remaining)


@cache
def _first_glibc_with() -> Mapping[str, Version]:
    """Return, for each of glibc's symbols, the first version that has it."""
    first: dict[str, Version] = {}
    for group, names in read_name_groups(__file__, _EXPORTS):
        if not group.startswith("glibc "):
            break  # They come first, and the rest is ten times as long.
        first |= dict.fromkeys(names, tuple(map(int, group.removeprefix("glibc ").split("."))))
    return first


@cache
def _export_lists() -> Mapping[str, set[str]]:
    """Return the symbols of each system library, and of each version of the C libraries."""
    export_lists: dict[str, set[str]] = {}
    for group, names in read_name_groups(__file__, _EXPORTS):
        export_lists.setdefault(group, set()).update(names)
    return export_lists
