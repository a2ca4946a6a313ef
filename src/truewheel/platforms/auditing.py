"""Helpers and findings that the systems' audits share."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import reach
from truewheel.util.text import abbreviate

_PYTHON_SYMBOL = re.compile(r"_{0,2}(Py|HPy|GraalPy)[A-Z_]|PY_TIMEOUT_MAX")
_OPENING_FUNCTIONS = frozenset(
    ["dlopen", "dlmopen", "g_module_open", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"]
)
_FINDING_FUNCTIONS = frozenset(["GetModuleHandleA", "GetModuleHandleW", "GetModuleHandleExA", "GetModuleHandleExW"])
_LOCATING_FUNCTIONS = frozenset(["dladdr", "dladdr1", "dlinfo", "GetModuleFileNameA", "GetModuleFileNameW"])
_SYMBOLS_SHOWN = 5
_VERIFY_HINT = "`truewheel verify` settles it by loading the file."


def is_python_symbol(symbol: str) -> bool:
    """Return whether a symbol is named as those of Python's C API are. analysis/python_api.py judges these."""
    return bool(_PYTHON_SYMBOL.match(symbol))


def opens_libraries(node: Node) -> bool:
    """Return whether a binary calls the system's function for opening a library at run time."""
    return not _OPENING_FUNCTIONS.isdisjoint(node.images[0].imported_symbols())


def looks_libraries_up(node: Node) -> bool:
    """Return whether a binary asks the system for a library by name, to open it or because it is loaded already."""
    return opens_libraries(node) or not _FINDING_FUNCTIONS.isdisjoint(node.images[0].imported_symbols())


def asks_its_location(node: Node) -> bool:
    """Return whether a binary calls the system's function that tells which file it was loaded from."""
    return not _LOCATING_FUNCTIONS.isdisjoint(node.images[0].imported_symbols())


def openers(edges: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """Return the binaries that open libraries, or load one that does. `edges` has what each binary links."""
    return list(reach.reached(reach.reversed_edges(edges), filter(opens_libraries, edges)))


def loaded_with(graph: Graph, root: Node, arch: str) -> Iterator[tuple[Node, Link]]:
    """Yield every link that loading `root` follows, with the node that has it."""
    queue, seen = [root], {root}
    for node in queue:
        for link in graph.links.get(node, ()):
            if link.arch == arch:
                yield node, link
                if link.target and link.target not in seen:
                    seen.add(link.target)
                    queue.append(link.target)


def undefined_finding(node: Node, symbols: Collection[str], provider: str = "nothing that it loads") -> Finding:
    """Return the finding for imported symbols that nothing defines."""
    cause = f"needs {format_symbols(symbols)}, which {provider} defines"
    hint = "Link it against the library that defines this, in the version that the wheel ships or requires."
    return new_finding("undefined-symbol", node.location, cause, hint)


def unknown_symbols(node: Node, symbols: Collection[str], why: str) -> Finding:
    """Return the finding for imported symbols whose provider cannot be examined."""
    cause = f"needs {format_symbols(symbols)}; whether anything defines this is unknown, as {why}"
    return new_finding("unknown-symbol", node.location, cause, _VERIFY_HINT)


def stray_paths(node: Node, entries: Sequence[str]) -> Finding:
    """Return the finding for run paths that lead out of the wheel.

    Whoever can write to such a folder on a user's machine chooses the code that runs.
    """
    cause = f"searches {listed_paths(entries)} for libraries, which means nothing on a user's machine"
    return new_finding("stray-rpath", node.location, cause, "`truewheel repair` removes such entries.")


def listed_paths(entries: Sequence[str]) -> str:
    """Name run path entries, for a message."""
    return ", ".join(entry or "(the current folder)" for entry in entries)


def format_symbols(symbols: Collection[str]) -> str:
    """Name the first few symbols in alphabetical order, for a message."""
    return abbreviate(sorted(symbols), _SYMBOLS_SHOWN)


def without_verify(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Reword the hints that recommend `verify`, for a system on which that loads nothing."""
    for finding in findings:
        yield replace(finding, hint="Import it in an app to settle this.") if finding.hint == _VERIFY_HINT else finding
