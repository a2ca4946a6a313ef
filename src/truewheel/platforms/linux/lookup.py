"""Looks up ELF symbols among the binaries of a graph, as the loader does.

An ELF import names no library: any file that was loaded along with the same root may define it. glibc also matches its
version, by `check_match` in https://sourceware.org/git/?p=glibc.git;a=blob;f=elf/dl-lookup.c. musl ignores versions,
and passes over hidden ones and indirect functions: https://git.musl-libc.org/cgit/musl/tree/ldso/dynlink.c.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.platforms.linux import exports
from truewheel.platforms.linux.libc import Libc, as_elf, is_part_of_libc
from truewheel.results import LinkKind

Wanted = Mapping[str, Set[str]]  # Symbols, by the version that they ask for; "" for none.


class Unresolved(NamedTuple):
    """Imports of `node` that no readable file defines when `root` is loaded, and what else is loaded then."""

    node: Node
    root: Node
    symbols: Wanted
    system: Set[str]  # The system's libraries, by their names in exports.txt.
    from_python: Set[str]  # Those of `system` that only Python loads.
    unreadable: Sequence[str]  # Libraries that are external, or another distribution's.
    lacks_a_library: bool


class _Outside(NamedTuple):
    """A library that is not in the graph."""

    kind: LinkKind
    name: str


def unresolved(
    graph: Graph, libc: Libc, wanted: Mapping[Node, Wanted], is_opened: Callable[[Node], bool] | None = None
) -> Iterator[Unresolved]:
    """Look up each node's `wanted` symbols under every root that loads it, and yield those that are left.

    Roots that load the same definitions of them count as one. A linked library is a root too if it `is_opened`.
    """
    edges = reach.downward(graph)
    # A library that the file itself links defines nearly all of them.
    left = {node: _without(symbols, edges[node], libc) for node, symbols in wanted.items()}
    left = {node: symbols for node, symbols in left.items() if symbols}
    if not left:
        return
    definers = _definers(list(edges), list(left.values()), libc)
    links = graph.with_beside()
    outside = {node: [_outside(link) for link in links[node] if not link.target] for node in links}
    marked: list[Node | _Outside] = [
        *dict.fromkeys(node for nodes in definers.values() for node in nodes),
        *dict.fromkeys(library for libraries in outside.values() for library in libraries),
    ]
    bit_of = {item: 1 << index for index, item in enumerate(marked)}
    definer_bits = {key: sum(map(bit_of.__getitem__, nodes)) for key, nodes in definers.items()}
    own_bits = {node: bit_of.get(node, 0) + sum(map(bit_of.__getitem__, set(outside[node]))) for node in links}
    outside_bits = sum(bit for item, bit in bit_of.items() if isinstance(item, _Outside))

    loaded_by = reach.gathered(edges, own_bits)
    kinds: dict[tuple[int, bool], list[Node]] = {}
    # Reading the Python code takes time, and matters only for what a library may get from those that load it.
    may_borrow = definers or not left.keys() <= set(graph.roots)
    opened = filter(is_opened, graph.links) if may_borrow and is_opened else ()
    for root in dict.fromkeys([*graph.roots, *opened]):
        kinds.setdefault((loaded_by[root], root.is_program), []).append(root)
    groups = list(kinds.values())
    group_bits = {root: 1 << index for index, roots in enumerate(groups) for root in roots}
    groups_loading = reach.gathered(reach.reversed_edges(edges), group_bits)

    for node, symbols in left.items():
        by_definers: dict[int, list[tuple[str, str]]] = {}
        for version, names in symbols.items():
            for name in names:
                by_definers.setdefault(definer_bits.get((name, version), 0), []).append((name, version))
        seen = set()
        for root, *_ in reach.chosen(groups, groups_loading[node]):
            lacking = tuple(bits for bits in by_definers if not bits & loaded_by[root])
            outcome = lacking, loaded_by[root] & outside_bits, root.is_program
            if lacking and outcome not in seen:
                seen.add(outcome)
                libraries = [item for item in reach.chosen(marked, outcome[1]) if isinstance(item, _Outside)]
                yield _unresolved(node, root, [key for bits in lacking for key in by_definers[bits]], libraries, libc)


def defined_by(node: Node, libc: Libc, version: str, names: Set[str]) -> Set[str]:
    """Return those of `names` that the loader finds in `node` for an import that asks for `version`."""
    image = node.with_symbols(node.images[0].arch)
    if not image or not (definitions := as_elf(image).definitions) or not (found := names & (image.exports or set())):
        return set()
    if libc == "musl":
        return found - definitions.hidden - definitions.indirect
    if definitions.versions is None:
        return found
    if not version:
        hidden = found & definitions.hidden
        return found - (hidden - definitions.oldest) if hidden else found
    by_version = definitions.by_version
    return (found & by_version.get(version, set())) | (found & by_version.get("", set()))


def _without(wanted: Wanted, providers: Sequence[Node], libc: Libc) -> Wanted:
    left = {}
    for version, names in wanted.items():
        for provider in providers:
            if names and (found := defined_by(provider, libc, version, names)):
                names = names - found
        if names:
            left[version] = names
    return left


def _definers(nodes: Sequence[Node], wanted: Sequence[Wanted], libc: Libc) -> dict[tuple[str, str], list[Node]]:
    """Return the nodes that define each wanted name and version."""
    versions_of: dict[str, set[str]] = {}
    for symbols in wanted:
        for version, names in symbols.items():
            for name in names:
                versions_of.setdefault(name, set()).add(version)
    all_names = set(versions_of)
    definers: dict[tuple[str, str], list[Node]] = {}
    for node in nodes:
        for name in all_names & (node.exports(node.images[0].arch) or set()):
            for version in versions_of[name]:
                if defined_by(node, libc, version, {name}):
                    definers.setdefault((name, version), []).append(node)
    return definers


def _outside(link: Link) -> _Outside:
    return _Outside(link.kind, posixpath.basename(link.need.name))


def _unresolved(
    node: Node, root: Node, lacking: Sequence[tuple[str, str]], libraries: Sequence[_Outside], libc: Libc
) -> Unresolved:
    symbols: dict[str, set[str]] = {}
    for name, version in lacking:
        symbols.setdefault(version, set()).add(name)
    system = exports.with_dependencies(
        name for kind, name in libraries if kind == "system" and not is_part_of_libc(name, libc)
    )
    from_python: set[str] = set()
    if libc == "glibc" and not root.is_program:
        from_python = set(exports.LOADED_BY_PYTHON) - {name for _, name in libraries} - system
    system |= {exports.MUSL if libc == "musl" else exports.LIBC, *from_python}
    unreadable = [name for kind, name in libraries if kind in ("external", "provided")]
    lacks_a_library = any(kind == "missing" for kind, _ in libraries)
    return Unresolved(node, root, symbols, system, from_python, unreadable, lacks_a_library)
