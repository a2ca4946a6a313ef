"""What `check` looks for in PE files."""

from collections.abc import Iterator

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph
from truewheel.platforms import auditing
from truewheel.platforms.windows.dlls import as_pe
from truewheel.platforms.windows.packages import Packages


def audit(graph: Graph, packages: Packages) -> Iterator[Finding]:
    for node, link in graph.all_links("wheel"):
        if link.target and as_pe(node.images[0]).restricts_search and not link.need.delayed:
            cause = f"has DependentLoadFlags, which can keep Windows from finding {link.target.location}"
            yield new_finding("dependent-load-flags", node.location, cause, "`truewheel repair` clears them.")
    yield from _delay_loads(graph, packages)


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Every import names its DLL. The linker saw those of the system's in the SDK."""
    for node, link in graph.all_links("wheel", "host"):
        if node.in_wheel and link.target and (exports := link.target.exports(link.arch)) is not None:
            imported = as_pe(node.images[0]).imports.get(link.need.name, frozenset())
            if left := imported - exports:
                yield auditing.undefined(node, left, f"nothing in {link.target.location}")


def _delay_loads(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """They search Python's folder and PATH, not the binary's. Only a warning: it may have a helper of its own."""
    for root in (root for root in graph.roots if not root.is_program):
        links = [pair for pair in auditing.loaded_with(graph, root, root.images[0].arch) if pair[1].reachable]
        loaded = {link.target.place for _, link in links if link.target and not link.need.delayed}
        loaded |= {root.place, *packages.preloaded(root)}
        for node, link in links:
            if link.target and link.target.place not in loaded:
                cause = f"delay-loads {link.target.location}, from a folder that delay-loading does not search"
                hint = "`truewheel repair` has it loaded beforehand."
                yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")
