"""What `check` looks for in PE files."""

from collections.abc import Iterator

from truewheel.errors import Finding
from truewheel.graph import Graph
from truewheel.platforms import auditing
from truewheel.platforms.windows.system import as_pe


def audit(graph: Graph) -> Iterator[Finding]:
    """Every import names its DLL. The linker saw those of the system's in the SDK."""
    for node, link in graph.all_links("wheel"):
        image = as_pe(node.images[0])
        assert link.target
        if left := image.imports.get(link.need.name, frozenset()) - (link.target.images[0].exports or set()):
            yield auditing.undefined(node, left, f"nothing in {link.target.location}")
        if image.restricts_search and not link.need.delayed:
            cause = f"has DependentLoadFlags, which can keep Windows from finding {link.target.location}"
            yield Finding("dependent-load-flags", "warning", node.location, cause, "`truewheel repair` clears them.")
