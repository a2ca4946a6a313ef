"""What `check` looks for in Mach-O files."""

from collections import Counter
from collections.abc import Iterator

from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import auditing
from truewheel.platforms.macos.relink import needs_signing, python_links, serving_externals, stray_rpaths
from truewheel.platforms.macos.search import as_macho

_REPAIR = "`truewheel repair` fixes this."


def audit(graph: Graph) -> Iterator[Finding]:
    serving = serving_externals(graph.links)
    for node, links in graph.links.items():
        yield from python_links(node, links)
        for image in map(as_macho, node.images):
            if stray := stray_rpaths(image, node in serving):
                yield auditing.stray_paths(node, stray)
            for entry in (entry for entry, count in Counter(image.rpaths).items() if count > 1):
                cause = f"has the rpath {entry} twice, which recent versions of macOS refuse to load"
                yield new_finding("duplicate-rpath", node.location, cause, _REPAIR)
            if needs_signing(image):
                state = "an invalid" if image.signature == "invalid" else "no"
                cause = f"has {state} code signature in its {image.arch} slice"
                # Only Apple silicon kills a process over it.
                yield new_finding(
                    "bad-signature",
                    node.location,
                    cause,
                    _REPAIR,
                    severity="error" if image.arch == "arm64" else "warning",
                )


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    for node in (node for node in graph.links if node.in_wheel):
        for image in map(as_macho, node.images):
            yield from _symbols(graph, node, image)


def _symbols(graph: Graph, node: Node, image: MachOImage) -> Iterator[Finding]:
    """Most imports name their library. The linker saw those of the system's in the SDK."""
    for link in graph.links[node]:
        if link.arch == image.arch and link.target:
            exports = _exports(graph, link)
            if exports is not None and (left := image.imports.get(link.need.name, frozenset()) - exports):
                yield auditing.undefined(node, left, f"nothing in {link.target.location}")
    flat = {symbol for symbol in image.imports.get("", ()) if not auditing.is_pythons(symbol)} - {"dyld_stub_binder"}
    for other in graph.links:
        if flat:
            flat -= flat & (other.exports(image.arch) or set())
    if flat:
        yield auditing.unknown(node, flat, "it names no library for it, and there is no list of macOS's symbols")


def _exports(graph: Graph, link: Link) -> frozenset[str] | None:
    """With what it re-exports; None if that cannot all be seen."""
    names: frozenset[str] = frozenset()
    queue, seen = [link.target], {link.target}
    for node in queue:
        image = node and node.image(link.arch)
        if not node or not image or (exports := node.exports(link.arch)) is None:
            return None
        names = names | exports if names else exports
        inner = [
            i.target for i in graph.links[node] if i.arch == link.arch and i.need.name in as_macho(image).reexports
        ]
        queue += [target for target in inner if target not in seen]
        seen.update(inner)
    return names
