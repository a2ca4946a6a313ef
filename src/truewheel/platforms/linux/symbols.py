"""Holds the symbols that ELF files import against what defines them: the graph's binaries, or the system's."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from truewheel.errors import Finding, merged
from truewheel.graph import Graph, Node
from truewheel.platforms import auditing, reach
from truewheel.platforms.base import Requirement, Target
from truewheel.platforms.linux import exports
from truewheel.platforms.linux.hosts import Hosts
from truewheel.platforms.linux.libc import LIBPYTHON, Libc, as_elf, is_part_of_libc
from truewheel.platforms.linux.lookup import Unresolved, Wanted, defined_by, unresolved
from truewheel.platforms.linux.policy import NEVER, Policies
from truewheel.util.versions import Version

# The list of musl's symbols is x86-64's. Other architectures add these.
_OTHER_MUSL = re.compile(r"__\w*time64\w*|___tls_get_addr|__tls_get_offset|__aeabi_\w+")


class _Fault(NamedTuple):
    """Imports for which no definition was found."""

    symbols: Set[str]
    doubt: str = ""  # Why there may be one all the same.


def unlabelled_requirements(graph: Graph, rules: Policies) -> Iterator[Requirement]:
    """Yield what the binaries need of a glibc system that their symbol versions do not show.

    A file that was linked without -lm or -lstdc++ asks for no version of those libraries' symbols, and needs them all
    the same. One that was linked without -lrt finds librt's functions only in a glibc that has them in libc.
    """
    if any(node.in_wheel and node.images[0].exports is None for node in graph.links):
        return  # They were read without their exports, as for `verify`, and may define these themselves.
    linked = (posixpath.basename(link.need.name) for _, link in graph.all_links("system"))
    libraries = exports.with_dependencies([exports.LIBC, *exports.LOADED_BY_PYTHON, *linked])
    first_with = partial(_first_with, rules)
    labelled = [exports.labelled_exports(library) for library in libraries]
    wanted = {node: {"": names} for node in graph.links if (names := _maybe_late(node, labelled))}
    results = list(unresolved(graph, "glibc", wanted))
    # A plugin's symbols may come from whatever opens it.
    defined = _defined_anywhere(graph, "glibc", results)
    for result in results:
        if result.unreadable or result.lacks_a_library:
            continue
        for symbol in sorted(result.symbols[""] - defined):
            offers = [first_with(library, symbol) for library in result.system if symbol in exports.exports_of(library)]
            if offers and min(offers) > rules.versions[0]:
                yield Requirement(min(offers), result.node, _described(symbol, result.system))


def undefined_symbols(graph: Graph, target: Target, libc: Libc) -> Iterator[Finding]:
    """Report the imports that nothing loaded along with the same root defines."""
    programs = (root for root in graph.roots if root.is_program)
    without_python = set(reach.reached(reach.downward(graph), programs))
    examined = (node for node in graph.links if not _is_the_distributions(graph, node))
    wanted = {node: _needing_a_provider(graph, node, libc, node in without_python) for node in examined}
    # A missing library is reported already, and is the likely provider.
    found = unresolved(graph, libc, wanted, is_opened=lambda node: bool(target.python_code.openings_of(node.name)))
    results = [result for result in found if not result.lacks_a_library]
    defined = _defined_anywhere(graph, libc, results)
    can_share = cache(partial(_can_share_symbols, graph, target))
    hosts = Hosts(graph)
    faults: dict[Node, _Fault] = {}
    roots = set(graph.roots)
    for result in results:
        earlier = faults.get(result.node)
        if (not earlier or earlier.doubt) and (fault := _fault(result, libc, defined, can_share)):
            if result.root not in roots:
                fault = fault._replace(doubt=f"Python code may open {result.root.name} before what links it")
            elif (doubt := _doubt_as_plugin(result, fault, hosts)) and _may_be_plugin(result.root, target):
                fault = fault._replace(doubt=doubt)
            faults[result.node] = fault
        elif (
            not earlier
            and not result.root.is_extension
            and (fault := _fault_in_a_program(result, hosts.programs, target))
        ):
            faults[result.node] = fault
    doubtful: dict[str, list[Node]] = {}
    for node, fault in faults.items():
        if fault.doubt:
            doubtful.setdefault(fault.doubt, []).append(node)
        else:
            yield auditing.undefined_finding(node, fault.symbols)
    for doubt, nodes in doubtful.items():
        symbols = {symbol for node in nodes for symbol in faults[node].symbols}
        finding = auditing.unknown_symbols(nodes[0], symbols, doubt)
        yield from merged(replace(finding, file=node.location) for node in nodes)


def _first_with(rules: Policies, library: str, symbol: str) -> Version:
    """Return the first policy under which a system library has a symbol."""
    first = rules.first_with(exports.exports_of(library)[symbol])
    # The lists mix architectures, so a version may be one that this architecture names otherwise.
    return rules.versions[0] if first is None or first == NEVER else max(first, rules.versions[0])


def _maybe_late(node: Node, labelled: Sequence[Set[str]]) -> set[str]:
    """Return the imports that carry no version, or too old a one, and that a system library has `labelled` with one."""
    image = as_elf(node.images[0])
    unversioned = {symbol for symbol, version in image.imports.items() if not version}
    late = {symbol for symbols in labelled for symbol in unversioned & symbols}
    # `.symver` can give a function of libc the version that it had in the library that it has moved from.
    from_libc = image.version_needs.get(exports.LIBC, ())
    for symbol in image.imports.keys() & _moved_into_libc().keys():
        if image.imports[symbol] in from_libc and _number(image.imports[symbol]) < _moved_into_libc()[symbol]:
            late.add(symbol)
    return late - image.weak_imports


@cache
def _moved_into_libc() -> Mapping[str, Version]:
    """Return the functions that libc has taken over from other libraries, with the glibc in which it did."""
    in_libc = exports.exports_of(exports.LIBC)
    moved = (symbol for library in exports.MERGED_INTO_LIBC for symbol in exports.exports_of(library))
    return {symbol: _number(in_libc[symbol]) for symbol in moved if symbol in in_libc}


@cache
def _number(symbol_version: str) -> Version:
    return tuple(int(part) for part in symbol_version.rpartition("_")[2].split(".")[:2] if part.isdecimal())


def _described(symbol: str, loaded: Set[str]) -> str:
    for library in exports.MERGED_INTO_LIBC:
        if library not in loaded and symbol in exports.exports_of(library):
            return f"{symbol} without linking {library}"
    return symbol


def _is_the_distributions(graph: Graph, node: Node) -> bool:
    """Return whether a library and all that it links are this machine's own, whose packages keep them in step.

    Reading all of their exports would slow a large repair by a tenth. `check` looks at them once they are bundled.
    """
    files = (node, *(link.target for link in graph.links[node] if link.target))
    return all(file.is_from_distribution or file.content is not None for file in files)


def _needing_a_provider(graph: Graph, node: Node, libc: Libc, runs_without_python: bool) -> Wanted:
    """Return the imports to look up: those that are not weak, Python's, or seen by the linker where we cannot look."""
    image = as_elf(node.images[0])
    settled: set[str] = set()
    for link in graph.links[node]:
        needed = image.version_needs.get(link.need.name, ())
        if not link.target:
            settled.update(needed)
        elif defined := as_elf(link.target.images[0]).defined_versions:
            settled.update(set(needed) - defined)  # The tag's verdict reports these.
    if libc == "musl":
        settled.clear()
    wanted: dict[str, set[str]] = {}
    for symbol, version in image.imports.items():
        if version not in settled and symbol not in image.weak_imports:
            wanted.setdefault(version if libc == "glibc" else "", set()).add(symbol)
    if unversioned := wanted.get(""):
        system = {posixpath.basename(link.need.name) for link in graph.links[node] if link.kind == "system"}
        if libc == "musl":
            system = {exports.MUSL, *(name for name in system if not is_part_of_libc(name, libc))}
        unversioned = _not_in_system(unversioned, system, image.arch) | _late_in_glibc(unversioned, system)
        if not runs_without_python:
            unversioned = {symbol for symbol in unversioned if not auditing.is_python_symbol(symbol)}
        wanted[""] = unversioned
    return wanted


def _not_in_system(symbols: Set[str], libraries: Set[str], arch: str) -> set[str]:
    left = set(symbols)
    for library in libraries:
        found = exports.exports_of(library).keys() & left
        left -= found if library == exports.MUSL else found - exports.withdrawn(arch)
    return left


def _late_in_glibc(symbols: Set[str], libraries: Set[str]) -> set[str]:
    """Return those of `symbols` that, of all `libraries`, only a libc later than manylinux2014's has."""
    in_libc = exports.exports_of(exports.LIBC) if exports.LIBC in libraries else {}
    late = {symbol for symbol in in_libc.keys() & symbols if _number(in_libc[symbol]) > (2, 17)}
    return {
        symbol
        for symbol in late
        if not any(symbol in exports.exports_of(other) for other in libraries - {exports.LIBC})
    }


def _defined_anywhere(graph: Graph, libc: Libc, results: list[Unresolved]) -> set[str]:
    """Return those of the unresolved, unversioned symbols that the loader would take from some binary of the graph."""
    names = {name for result in results for name in result.symbols.get("", ())}
    if not names:
        return set()
    return {name for node in graph.links for name in defined_by(node, libc, "", names)}


def _can_share_symbols(graph: Graph, target: Target) -> bool:
    """Return whether anything could put a library's symbols where files that do not link it find them."""
    if not target.wheel or any(map(auditing.opens_libraries, graph.links)):
        return True
    return target.python_code.loads_globally


def _fault(result: Unresolved, libc: Libc, defined: Set[str], can_share: Callable[[], bool]) -> _Fault | None:
    """Return those of the unresolved symbols that the system's libraries, and Python, do not define either."""
    arch = result.node.images[0].arch
    unreadable = [name for name in result.unreadable if not LIBPYTHON.fullmatch(name)]
    remaining = _not_in_system(result.symbols.get("", set()), result.system, arch)
    if unreadable:  # The tag does not count these, since such a library may define them, or load what does.
        remaining |= _late_in_glibc(result.symbols.get("", set()), result.system)
    if libc == "musl" and arch != "x86_64":
        remaining = {symbol for symbol in remaining if not _OTHER_MUSL.fullmatch(symbol)}
    if not result.root.is_program or len(unreadable) < len(result.unreadable):
        remaining = {symbol for symbol in remaining if not auditing.is_python_symbol(symbol)}
    if versioned := {f"{name}@{version}" for version, names in result.symbols.items() if version for name in names}:
        return _Fault(versioned if unreadable else versioned | remaining)
    if not remaining:
        return None
    unreadable += sorted(library for library in result.system if not exports.exports_of(library))
    if unreadable:
        return _Fault(remaining, f"{', '.join(unreadable)} cannot be looked into here")
    if remaining <= defined and not result.root.is_program and can_share():
        return _Fault(remaining, "it is defined only in a file that this one does not link")
    if libc == "musl" and arch != "x86_64" and all(symbol.startswith("_") for symbol in remaining):
        return _Fault(remaining, f"there is no list of musl's own symbols for {arch}")
    return _Fault(remaining)


def _doubt_as_plugin(result: Unresolved, fault: _Fault, hosts: Hosts) -> str:
    """Return why the symbols may be defined after all if the root is a plugin, or nothing."""
    if result.node in hosts.loaded:
        return f"{result.root.name} may be opened before the rest has been loaded"
    for program, system in hosts.programs.items():
        if not _not_in_system(fault.symbols, system, program.images[0].arch):
            return f"it is defined only if {program.name} is what opens it"
    if not fault.doubt and (host := hosts.program_with_unreadable_libraries):
        return f"{host.name} may open it, and loads libraries that cannot be looked into here"
    return ""


def _may_be_plugin(root: Node, target: Target) -> bool:
    """Return whether nothing shows that a load starts at `root`."""
    return not (root.is_extension or root.is_program or target.python_code.names(root.name))


def _fault_in_a_program(result: Unresolved, hosts: Mapping[Node, Set[str]], target: Target) -> _Fault | None:
    """Return the symbols that a plugin finds in Python, and would not in a program that may open it."""
    if not hosts or target.python_code.openings_of(result.root.name):
        return None
    symbols, arch = result.symbols.get("", set()), result.node.images[0].arch
    for program, loaded in hosts.items():
        absent = result.from_python - loaded
        others = result.system - absent
        lacking = _not_in_system(symbols, others, arch) | _late_in_glibc(symbols, others)
        if borrowed := lacking - _not_in_system(lacking, absent, arch):
            return _Fault(borrowed, f"{program.name} may open it, and does not link the library that has this")
    return None
