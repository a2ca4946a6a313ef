"""The rules that `check` applies to Mach-O files."""

from collections import Counter
from collections.abc import Iterator

from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import auditing
from truewheel.platforms.macos.relink import leading_to_externals, needs_signing, python_links, stray_rpaths
from truewheel.platforms.macos.search import as_macho

_REPAIR_HINT = "`truewheel repair` fixes this."


def audit(graph: Graph) -> Iterator[Finding]:
    """Report links to Python, stray or repeated rpaths, and bad code signatures."""
    external_users = leading_to_externals(graph.links)
    for node, links in graph.links.items():
        yield from python_links(node, links)
        for image in map(as_macho, node.images):
            if stray := stray_rpaths(image, node in external_users):
                yield auditing.stray_paths(node, stray)
            for entry, count in Counter(image.rpaths).items():
                if count > 1:
                    cause = f"has the rpath {entry} twice, which recent versions of macOS refuse to load"
                    yield new_finding("duplicate-rpath", node.location, cause, _REPAIR_HINT)
            if needs_signing(image):
                state = "an invalid" if image.signature == "invalid" else "no"
                cause = f"has {state} code signature in its {image.arch} slice"
                # Only Apple silicon kills a process over it.
                severity: Severity = "error" if image.arch == "arm64" else "warning"
                yield new_finding("bad-signature", node.location, cause, _REPAIR_HINT, severity=severity)


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Report the imports of the wheel's binaries that their libraries do not define."""
    for node in graph.links:
        if node.in_wheel:
            for image in map(as_macho, node.images):
                yield from _undefined_in_slice(graph, node, image)


def _undefined_in_slice(graph: Graph, node: Node, image: MachOImage) -> Iterator[Finding]:
    """Look up each import in the library that it names, or in every file if it names none.

    Imports from the system's libraries are trusted, since the linker saw them in the SDK.
    """
    for link in graph.links[node]:
        if link.arch == image.arch and link.target:
            exports = _exports(graph, link)
            if exports is not None and (lacking := image.imports.get(link.need.name, frozenset()) - exports):
                yield auditing.undefined_finding(node, lacking, f"nothing in {link.target.location}")
    flat = {symbol for symbol in image.imports.get("", ()) if not auditing.is_python_symbol(symbol)} - {
        "dyld_stub_binder"
    }
    for other in graph.links:
        if flat:
            flat -= flat & (other.exports(image.arch) or set())
    if flat:
        why = "the import names no library, and there is no list of macOS's symbols"
        yield auditing.unknown_symbols(node, flat, why)


def _exports(graph: Graph, link: Link) -> frozenset[str] | None:
    """Return the symbols that a linked library exports or re-exports; None if they cannot all be seen."""
    names: frozenset[str] = frozenset()
    queue, seen = [link.target], {link.target}
    for node in queue:
        image = node and node.image(link.arch)
        if not node or not image or (exports := node.exports(link.arch)) is None:
            return None
        names = names | exports if names else exports
        reexports = as_macho(image).reexports
        reexported = [own.target for own in graph.links[node] if own.arch == link.arch and own.need.name in reexports]
        queue += [target for target in reexported if target not in seen]
        seen.update(reexported)
    return names
