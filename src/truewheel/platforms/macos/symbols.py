"""Looks up each import as dyld does: in the slice for its architecture, and in the library that it is bound to.

It follows `resolveSymbol` in dyld/Loader.cpp, in https://github.com/apple-oss-distributions/dyld. An import that is
bound to no library is *flat*: dyld looks for it in everything that the process has loaded.
"""

from collections.abc import Iterable, Iterator, Set

from truewheel.binary.macho.reader import MachOImage
from truewheel.binary.macho.symbols import FLAT
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import EXTERNAL, Hint
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import auditing
from truewheel.platforms.macos import search
from truewheel.platforms.macos.rpaths import leading_to
from truewheel.platforms.macos.search import as_macho, macho_images
from truewheel.util.text import abbreviate

_LIBSYSTEM = "/usr/lib/libSystem"
_SLICE_HINT = (
    "Link every slice against the same libraries, each built for {arch} too, or leave {arch} out of the build."
)


def python_links(graph: Graph) -> Iterator[Finding]:
    """Report each file that links Python's own library."""
    for node, name in dict.fromkeys((node, link.need.name) for node, link in graph.all_links("interpreter")):
        if node.is_program:
            cause = f"is a program that links {name}, which users may not have at that path"
            hint: str = Hint("If users' machines must provide it, say so with ", EXTERNAL, ".")
        else:
            cause = f"links {name}, which would load a second Python; a repair cannot remove the link"
            hint = "Link it with `-undefined dynamic_lookup` instead, to take the running interpreter's symbols."
        yield new_finding("libpython", node.location, cause, hint)


def lopsided_slices(graph: Graph) -> Iterator[Finding]:
    """Report the slices of universal files that lack what only the other architecture was given.

    Apple's linker skips a library or object of another architecture with a warning, and `-undefined dynamic_lookup`
    then hides the loss.
    """
    for node in graph.links:
        if not node.in_wheel or len(node.images) == 1:
            continue
        module = node.folder.rpartition("/")[2] if node.name.startswith("__init__.") else node.name.partition(".")[0]
        having = [image.arch for image in node.images if module in image.modules]
        for arch in [image.arch for image in node.images if having and image.arch not in having]:
            cause = f"can be imported on {having[0]} alone: its {arch} slice exports no PyInit_{module}"
            yield new_finding("wrong-arch", node.location, cause, _SLICE_HINT.format(arch=arch))
    if len(architectures := _architectures(graph)) > 1:
        for arch in architectures:
            for node, symbols in _only_for_other_slices(graph, arch, _undefined_flat_imports(graph, arch)).items():
                cause = f"needs {auditing.format_symbols(symbols)} on {arch}, which only the other architecture has"
                yield new_finding("undefined-symbol", node.location, cause, _SLICE_HINT.format(arch=arch))


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Report the imports of the wheel's binaries that nothing defines, but for those of `lopsided_slices`.

    Imports from the system's libraries are trusted, since the linker saw them in the SDK.
    """
    lacking: dict[tuple[Node, Node], set[str]] = {}
    unknown: dict[Node, set[str]] = {}
    unloaded: dict[Node, dict[str, Node]] = {}
    for arch in _architectures(graph):
        for node, library, symbols in _lacking_in_libraries(graph, arch):
            lacking.setdefault((node, library), set()).update(symbols)
        undefined = _undefined_flat_imports(graph, arch)
        lopsided = _only_for_other_slices(graph, arch, undefined)
        for node, symbols in undefined.items():
            if rest := symbols - lopsided.get(node, set()):
                unknown.setdefault(node, set()).update(rest)
        for node, symbol, definer in _defined_out_of_reach(graph, arch):
            unloaded.setdefault(node, {})[symbol] = definer
    for (node, library), symbols in lacking.items():
        yield auditing.undefined_finding(node, symbols, f"nothing in {library.location}")
    for node, symbols in unknown.items():
        why = "the import names no library, and there is no list of the system's symbols"
        yield auditing.unknown_symbols(node, symbols, why)
    for node, definers in unloaded.items():
        locations = abbreviate(sorted({definer.location for definer in definers.values()}))
        yield auditing.unknown_symbols(
            node, definers, f"it comes with {locations}, which would have to be loaded first"
        )


def _lacking_in_libraries(graph: Graph, arch: str) -> Iterator[tuple[Node, Node, Set[str]]]:
    """Yield each file with a library that it links, and the imports bound to that library that it does not export."""
    found = []
    coalesced: set[str] = set()
    for node, image in _own_images(graph, arch):
        for link in graph.links[node]:
            # lld leaves dyld's own binder in the table, under the first library, though nothing binds it.
            wanted = image.imports.by_library.get(link.need.name, frozenset()) - {"dyld_stub_binder"}
            if link.arch == arch and link.target and wanted and (lacking := _not_exported(graph, link, wanted)):
                found.append((node, link.target, lacking, image.imports.coalesced))
                coalesced |= lacking & image.imports.coalesced
    defined = _definers(graph, arch, coalesced)
    for node, library, lacking, may_be_anywhere in found:
        if rest := {symbol for symbol in lacking if symbol not in may_be_anywhere or symbol not in defined}:
            yield node, library, rest


def _not_exported(graph: Graph, link: Link, symbols: frozenset[str]) -> frozenset[str]:
    """Return the symbols that a library neither exports nor re-exports; none if its exports cannot all be seen."""
    queue, seen = [link.target], {link.target}
    for node in queue:
        image = node and node.image(link.arch)
        if not node or not image or (exports := node.exports(link.arch)) is None:
            return frozenset()
        if not (symbols := symbols - exports):
            break
        if reexports := as_macho(image).reexports:
            targets = {own.need.name: own.target for own in _links_of(graph, node) if own.arch == link.arch}
            reexported = dict.fromkeys(targets.get(name) for name in reexports)
            queue += [target for target in reexported if target not in seen]
            seen.update(reexported)
    return symbols


def _flat_imports(graph: Graph, arch: str) -> dict[Node, set[str]]:
    """Return the flat imports of the wheel's files, other than Python's and dyld's own."""
    imports = {}
    for node, image in _own_images(graph, arch):
        flat = image.imports.by_library.get(FLAT, ())
        if symbols := {name for name in flat if name != "dyld_stub_binder" and not auditing.is_python_symbol(name)}:
            imports[node] = symbols
    return imports


def _definers(graph: Graph, arch: str, symbols: Set[str]) -> dict[str, list[Node | None]]:
    """Return, for each of `symbols` that anything is known to define, the files whose loading brings it in.

    A file that binds a symbol to a system library shows that the system has it. None stands for libSystem,
    which every process has.
    """
    definers: dict[str, list[Node | None]] = {}
    if not symbols:
        return definers
    for node in graph.with_beside():
        for symbol in symbols & (node.exports(arch) or frozenset()):
            definers.setdefault(symbol, []).append(node)
    for node, image in _own_images(graph, arch):
        for library, bound in image.imports.by_library.items():
            if search.is_system(library):
                for symbol in symbols & bound:
                    definers.setdefault(symbol, []).append(None if library.startswith(_LIBSYSTEM) else node)
    return definers


def _undefined_flat_imports(graph: Graph, arch: str) -> dict[Node, set[str]]:
    """Return each file's flat imports that nothing is known to define for `arch`."""
    imports = _flat_imports(graph, arch)
    defined = _definers(graph, arch, set().union(*imports.values()))
    undefined = {node: {symbol for symbol in symbols if symbol not in defined} for node, symbols in imports.items()}
    return {node: symbols for node, symbols in undefined.items() if symbols}


def _only_for_other_slices(graph: Graph, arch: str, undefined: dict[Node, set[str]]) -> dict[Node, set[str]]:
    """Return those of the `undefined` imports that another architecture gets, and not from the system."""
    if not undefined:
        return {}
    wanted: set[str] = set().union(*undefined.values())
    elsewhere: set[str] = set()
    for other in _architectures(graph):
        if other == arch:
            continue
        for node in graph.links:
            elsewhere |= wanted & (node.exports(other) or frozenset())
        for _, image in _own_images(graph, other):
            for library, bound in image.imports.by_library.items():
                if library != FLAT and not search.is_system(library):
                    elsewhere |= wanted & bound
    # A library that cannot be read here may define anything.
    unreadable = leading_to(graph.links, lambda link: link.arch == arch and not link.target and link.kind != "system")
    lopsided = {node: symbols & elsewhere for node, symbols in undefined.items() if node not in unreadable}
    return {node: symbols for node, symbols in lopsided.items() if symbols}


def _defined_out_of_reach(graph: Graph, arch: str) -> Iterator[tuple[Node, str, Node]]:
    """Yield the flat imports that are defined only by a file that their process may never load, each with that file.

    Python shares the symbols of all its extensions. A file that no extension or program links is a plugin, whose host
    may be any file.
    """
    imports = _flat_imports(graph, arch)
    definers = _definers(graph, arch, set().union(*imports.values()))
    if not definers:
        return
    extensions = [node for node in graph.roots if node.is_extension]
    programs = [node for node in graph.roots if node.is_program]
    for loaded in (_loaded_by(graph, arch, extensions), _loaded_by(graph, arch, programs)):
        out_of_reach = {
            symbol: nodes[0]
            for symbol, nodes in definers.items()
            if nodes[0] and not any(node is None or node in loaded for node in nodes)
        }
        for node, symbols in imports.items():
            if node in loaded:
                yield from ((node, symbol, out_of_reach[symbol]) for symbol in symbols if symbol in out_of_reach)


def _loaded_by(graph: Graph, arch: str, roots: Iterable[Node]) -> set[Node]:
    queue = list(roots)
    loaded = set(queue)
    for node in queue:
        for link in _links_of(graph, node):
            if link.arch == arch and link.target and link.target not in loaded:
                loaded.add(link.target)
                queue.append(link.target)
    return loaded


def _links_of(graph: Graph, node: Node) -> tuple[Link, ...]:
    return graph.links.get(node) or graph.beside.get(node, ())


def _architectures(graph: Graph) -> list[str]:
    return list(dict.fromkeys(image.arch for node in graph.links if node.in_wheel for image in node.images))


def _own_images(graph: Graph, arch: str) -> Iterator[tuple[Node, MachOImage]]:
    for node in graph.links:
        if node.in_wheel:
            yield from ((node, image) for image in macho_images(node) if image.arch == arch)
