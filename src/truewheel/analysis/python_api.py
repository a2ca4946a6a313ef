"""Checks that the Pythons which a wheel's tags claim have the C API that its binaries use."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import cache

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import format_symbols, is_python_symbol, undefined_finding, unknown_symbols
from truewheel.platforms.base import Platform
from truewheel.util.files import read_name_groups
from truewheel.wheel.wheelfile import WheelName

_LIMITED_API_HINT = "Build it with `Py_LIMITED_API`, or tag it for one Python version."
_ANY_VERSION = ("abi3", "abi3t", "none")


def python_api_findings(name: WheelName, graph: Graph, platform: Platform) -> Iterator[Finding]:
    """Report symbols of Python's C API, or named like them, that a claimed Python does not export."""
    used = {node: symbols for node in graph.links if (symbols := python_symbols(graph, node))}
    if not used:
        return
    claimed = _claimed_api(name)
    judged = {symbol for node, symbols in used.items() for symbol in symbols if _can_be_judged(node, symbol)}
    strangers = set() if claimed is None else judged - claimed
    if strangers and set(name.abis) <= set(_ANY_VERSION):
        strangers -= _stable_since().keys()  # It has those of Windows, and of later versions.
    if strangers and not platform.lists_python_symbols:
        yield from _undefined(name, graph, used, strangers)
    for node, symbols in used.items():
        # A name that no CPython has is some library's, unless the linker found it in Python's.
        links_python_alone = {link.kind for link in graph.links[node]} - {"system"} == {"interpreter"}
        api = symbols if links_python_alone else symbols - strangers
        yield from _stable_abi(name, node, api)
        yield from _any_python(name, node, api)


def lost_with_libpython(name: WheelName, graph: Graph) -> Iterator[Finding]:
    """Report extensions that get functions from the libpython which they link, and that the oldest claimed one lacks.

    A repair removes that link.
    """
    minors = [int(match[1]) for tag in name.pythons if (match := re.fullmatch(r"cp3(\d+)", tag))]
    for node, link in graph.all_links("interpreter"):
        if minors and "libpython" in link.need.name and (oldest := _symbols_by_abi().get(f"cp3{min(minors)}")):
            used = python_symbols(graph, node) & _of_any_version()
            if lacking := used - oldest:
                cause = f"takes {format_symbols(lacking)} from {link.need.name}, which Python 3.{min(minors)} lacks"
                hint = "Build with the headers of the oldest Python that the tag names, and do not link its library."
                yield new_finding("python-tag", node.location, cause, hint)


def has_api_list(name: WheelName) -> bool:
    """Return whether it is known which symbols the claimed Pythons export."""
    return _claimed_api(name) is not None


def python_symbols(graph: Graph, node: Node) -> set[str]:
    """Return the C API symbols that `node` imports, except those that a library that it links defines."""
    # Most libraries have none, which one search of all their names shows fastest.
    names = [name for image in node.images for name in image.imported_symbols()]
    imported = set(filter(is_python_symbol, names)) if re.search("P[yY]", " ".join(names)) else set()
    for link in graph.links[node]:
        if imported and link.target and link.kind != "host":
            imported -= imported & (link.target.exports(link.arch) or set())
    return imported


def _can_be_judged(node: Node, symbol: str) -> bool:
    """Return whether a Python lacks `symbol` if its list does.

    Private symbols differ with the system and the build. So one counts only if another version's list has it, and
    never on Windows.
    """
    return symbol.startswith("Py") or (symbol in _of_any_version() and node.images[0].system != "windows")


def _claimed_api(name: WheelName) -> Set[str] | None:
    """Return the symbols of a wheel's one CPython, or of all if it is for any; None if unlisted."""
    by_abi = _symbols_by_abi()
    if set(name.abis) <= set(_ANY_VERSION) and all(python.startswith(("cp", "py")) for python in name.pythons):
        return _of_any_version()
    return by_abi.get(name.abis[0]) if len(name.abis) == 1 else None


def _undefined(name: WheelName, graph: Graph, used: Mapping[Node, set[str]], strangers: Set[str]) -> Iterator[Finding]:
    """Report those of `strangers` that no library defines either."""
    links = graph.with_beside()
    undefined = set(strangers)
    for node in links:
        undefined -= undefined & (node.exports(node.images[0].arch) or set())
    users = reach.reversed_edges(reach.downward(graph))

    def leading_to(*kinds: str) -> set[Node]:
        direct = (node for node, own in links.items() if any(link.kind in kinds and not link.target for link in own))
        return set(reach.reached(users, direct))

    # The linker checked what a file takes from Python's own library, and a missing library is reported already.
    settled, unreadable = leading_to("interpreter", "missing"), leading_to("external", "provided")
    python = "Python" if name.abis[0] in _ANY_VERSION else name.abis[0]
    for node, symbols in used.items():
        lacking = symbols & undefined
        if lacking and node.images[0].system == "windows":
            # The lists are Linux's, so only a symbol of another version is known not to be in Python's DLL.
            if name.abis[0] not in _ANY_VERSION and (others := lacking & _of_any_version()):
                yield _undefined_finding(node, others, python)
        elif node in settled or not lacking:
            continue
        elif node in unreadable:
            yield unknown_symbols(node, lacking, "a library that it links cannot be looked into here")
        else:
            yield _undefined_finding(node, lacking, python)


def _undefined_finding(node: Node, symbols: Set[str], python: str) -> Finding:
    finding = undefined_finding(node, symbols, f"neither the wheel nor {python}")
    if symbols <= _of_any_version():
        return replace(finding, hint="Other versions of Python have that. Build it for the one that the tag names.")
    return finding


def _stable_abi(name: WheelName, node: Node, used: set[str]) -> Iterator[Finding]:
    """Report symbols in an abi3 wheel that are outside the stable ABI, or newer than the tagged version."""
    minors = [int(match[1]) for tag in name.pythons if (match := re.fullmatch(r"cp3(\d+)", tag))]
    if not {"abi3", "abi3t"} & set(name.abis) or not minors:
        return
    stable, minor = _stable_since(), min(minors)
    if outside := used - stable.keys():
        cause = f"uses {format_symbols(outside)}, outside the stable ABI that the abi3 tag promises"
        yield new_finding("abi3", node.location, cause, _LIMITED_API_HINT)
    if newer := {symbol: stable[symbol] for symbol in used - outside if stable[symbol] > minor}:
        needed = max(newer.values())
        symbols = format_symbols(newer)
        cause = f"uses {symbols}, which the stable ABI has only from 3.{needed}, but the tag says 3.{minor}"
        hint = f"Tag it `cp3{needed}-abi3`, or set `Py_LIMITED_API` lower."
        yield new_finding("abi3", node.location, cause, hint)


def _any_python(name: WheelName, node: Node, used: set[str]) -> Iterator[Finding]:
    """Report an extension in a `py3` wheel that uses more than the stable ABI.

    One whose suffix names one Python is left to python_tags.py.
    """
    is_for_any = "py3" in name.pythons and node.is_extension and re.fullmatch(r"[^.]+(\.abi3)?\.\w+", node.name)
    if is_for_any and (outside := used - _stable_since().keys()):
        cause = f"uses {format_symbols(outside)}, outside the stable ABI, but the wheel claims every Python 3"
        yield new_finding("python-tag", node.location, cause, _LIMITED_API_HINT)


@cache
def _stable_since() -> Mapping[str, int]:
    """Return the minor version of Python 3 in which each symbol joined the stable ABI."""
    import abi3info

    tables = (abi3info.FUNCTIONS, abi3info.DATAS)
    return {symbol.name: item.added.minor for table in tables for symbol, item in table.items()}


@cache
def _symbols_by_abi() -> Mapping[str, set[str]]:
    """Return CPython's symbols by ABI tag, from the file that scripts/update-python-exports writes."""
    symbols: dict[str, set[str]] = {}
    for abis, names in read_name_groups(__file__, "python_exports.txt"):
        for abi in abis.split():
            symbols.setdefault(abi, set()).update(names)
    return symbols


@cache
def _of_any_version() -> Set[str]:
    """Return the symbols that any listed CPython exports."""
    return set().union(*_symbols_by_abi().values())
