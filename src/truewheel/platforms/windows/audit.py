"""The rules that `check` applies to PE files."""

from collections.abc import Iterator

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph
from truewheel.platforms import auditing
from truewheel.platforms.windows.dlls import as_pe
from truewheel.platforms.windows.packages import Packages


def audit(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """Report load flags and delay-loads that can keep Windows from finding the wheel's DLLs."""
    for node, link in graph.all_links("wheel"):
        if link.target and as_pe(node.images[0]).restricts_search and not link.need.delayed:
            cause = f"has DependentLoadFlags, which can keep Windows from finding {link.target.location}"
            yield new_finding("dependent-load-flags", node.location, cause, "`truewheel repair` clears them.")
    yield from _delay_loads(graph, packages)


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Report the imports of the wheel's binaries that the DLL which they name does not export.

    Imports from the system's DLLs are trusted, since the linker saw them in the SDK.
    """
    for node, link in graph.all_links("wheel", "host"):
        if node.in_wheel and link.target and (exports := link.target.exports(link.arch)) is not None:
            imported = as_pe(node.images[0]).imports.get(link.need.name, frozenset())
            if lacking := imported - exports:
                yield auditing.undefined_finding(node, lacking, f"nothing in {link.target.location}")


def _delay_loads(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """Report delay-loaded DLLs that nothing has loaded beforehand.

    Delay-loading searches Python's folder and PATH, not the binary's folder. It is only a warning, because the binary
    may have a delay-load helper of its own.
    """
    for root in graph.roots:
        if root.is_program:
            continue
        followed = auditing.loaded_with(graph, root, root.images[0].arch)
        links = [(node, link) for node, link in followed if link.reachable]
        loaded = {link.target.place for _, link in links if link.target and not link.need.delayed}
        loaded |= {root.place, *packages.preloaded(root)}
        for node, link in links:
            if link.target and link.target.place not in loaded:
                cause = f"delay-loads {link.target.location}, from a folder that delay-loading does not search"
                hint = "`truewheel repair` makes the DLL load before its first use."
                yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")
