"""The rules that `check` applies to Mach-O files."""

from collections.abc import Iterator

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import auditing
from truewheel.platforms.macos import rpaths, search
from truewheel.platforms.macos.search import macho_images
from truewheel.platforms.macos.signing import signature_findings
from truewheel.platforms.macos.validation import REPAIR_HINT, mendable_findings
from truewheel.util.text import abbreviate


def audit(graph: Graph) -> Iterator[Finding]:
    """Report the faults that a repair mends: in headers, in signatures, and in paths."""
    yield from mendable_findings(graph.links)
    yield from signature_findings(graph.links)
    yield from _stray_rpaths(graph)
    yield from _letter_case(graph)


def _stray_rpaths(graph: Graph) -> Iterator[Finding]:
    """Report the rpaths that lead out of the wheel. Those that dyld never follows get a note.

    dyld follows a file's rpaths for the @rpath names of all that the file loads, and when the file calls `dlopen`. It
    follows a program's for any file in its process.
    """
    external_users = rpaths.leading_to_externals(graph.links)
    rpath_users = rpaths.leading_to(graph.links, lambda link: link.need.name.startswith(search.RPATH))
    for node in graph.links:
        images = macho_images(node)
        entries = (entry for image in images for entry in rpaths.stray_rpaths(image, node in external_users))
        if not (stray := list(dict.fromkeys(entries))):
            continue
        if node in rpath_users or node.is_program or auditing.opens_libraries(node):
            yield auditing.stray_paths(node, stray)
        else:
            cause = f"has the rpath {auditing.listed_paths(stray)} from its build, and looks nothing up there"
            yield new_finding("stray-rpath", node.location, cause, REPAIR_HINT, severity="note")


def _letter_case(graph: Graph) -> Iterator[Finding]:
    """Report each library that is asked for by a path that differs from its own in letter case."""
    askers: dict[Node, dict[str, str]] = {}
    for node, link in graph.all_links("wheel"):
        if not link.target or not link.reachable:
            continue
        tried = set(search.in_wheel(link.need.name, search.chain_to(graph, node, link.arch)))
        if link.target.place not in tried and link.target.place.casefold() in map(str.casefold, tried):
            askers.setdefault(link.target, {})[node.name] = link.need.name
    for library, names in askers.items():
        cause = (
            f"is found as {next(iter(names.values()))}, for {abbreviate(list(names))}, "
            "only on a volume that ignores letter case"
        )
        yield new_finding("letter-case", library.location, cause, REPAIR_HINT)
