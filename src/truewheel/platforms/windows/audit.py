"""The rules that `check` applies to PE files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from truewheel.binary.image import Need
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import Graph, Node
from truewheel.platforms import auditing, reach
from truewheel.platforms.windows.dlls import as_pe, is_only_forwarded_to, private_assemblies
from truewheel.platforms.windows.packages import Packages
from truewheel.platforms.windows.runtimes import so_do
from truewheel.util.text import abbreviate
from truewheel.util.versions import dotted
from truewheel.wheel.wheelfile import Wheel

_NEWEST_WINDOWS = (10, 0)  # Windows 11 gives this number too.
_CPYTHON_DLL = re.compile(r"python(\d)(\d*)(t?)(_d)?\.dll")
_NOT_HERE = ("missing", "external")
_LONGEST_FORWARDING = 16


def audit(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """Report the flags and late loads that can keep Windows from loading the wheel's DLLs."""
    yield from _unsigned(graph)
    yield from _restricted_searches(graph)
    yield from _delay_loads(graph, packages)
    yield from _plugins_without_their_package(graph, packages)


def refusals(graph: Graph, wheel: Wheel | None) -> Iterator[Finding]:
    """Report what the binaries demand, and Windows or the claimed Python does not have."""
    yield from _future_programs(graph)
    if wheel:
        yield from _missing_assemblies(graph, wheel)
        yield from _other_pythons(graph, wheel)


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Report the imports that the DLL which they name does not export, or forwards to one that does not.

    Imports from the system's DLLs are trusted, since the linker saw them in the SDK.
    """
    known = graph.with_beside()
    targets = {node: {link.need: link.target for link in links if link.target} for node, links in known.items()}
    for node in graph.links:
        image = as_pe(node.images[0])
        for need, target in targets[node].items():
            for library, symbols in _lacking(target, image.imports.get(need, frozenset()), targets).items():
                provider = f"nothing in {library.location}"
                if library is not target:
                    provider = f"{target.name} forwards, and {provider}"
                finding = auditing.undefined_finding(node, symbols, provider)
                # A delay-loaded function fails only when it is called, and the caller may test for it first.
                yield replace(finding, severity="warning") if need.delayed else finding


def _lacking(
    library: Node, symbols: frozenset[str], targets: Mapping[Node, Mapping[Need, Node]]
) -> dict[Node, set[str]]:
    """Return those of `symbols` that an import from `library` does not get, by the DLL in which the search ends."""
    arch = library.images[0].arch
    if (exports := library.exports(arch)) is None:
        return {}
    lacking = {library: set(symbols - exports)}
    for symbol in symbols.intersection(as_pe(library.images[0]).forwards):
        holder, name = library, symbol
        for _ in range(_LONGEST_FORWARDING):
            forward = as_pe(holder.images[0]).forwards.get(name)
            if not forward or not (next_holder := targets.get(holder, {}).get(forward[0])):
                break
            holder, name = next_holder, forward[1]
        if (exports := holder.exports(arch)) is not None and name not in exports:
            lacking.setdefault(holder, set()).add(symbol)
    return {holder: lacking[holder] for holder in sorted(lacking, key=lambda node: node.location) if lacking[holder]}


def _unsigned(graph: Graph) -> Iterator[Finding]:
    for node in graph.links:
        image = as_pe(node.images[0])
        if image.requires_signature and not image.is_signed:
            cause = "demands a signature check and has no signature, so Windows refuses to load it"
            yield new_finding("bad-signature", node.location, cause, "Sign it, or link it without `/INTEGRITYCHECK`.")


def _future_programs(graph: Graph) -> Iterator[Finding]:
    for node in graph.links:
        image = as_pe(node.images[0])
        if image.is_program and image.subsystem_version > _NEWEST_WINDOWS:
            cause = f"asks for subsystem version {dotted(image.subsystem_version)}, so no Windows will start it"
            hint = Hint("Link it for version 10.0 or lower. If it is only payload, say so with ", DATA, ".")
            yield new_finding("bad-binary", node.location, cause, hint)


def _restricted_searches(graph: Graph) -> Iterator[Finding]:
    for node, links in graph.links.items():
        hidden = [link.target.location for link in links if link.target and not link.need.delayed]
        if hidden and as_pe(node.images[0]).restricts_search:
            cause = f"has DependentLoadFlags, which can keep Windows from finding {abbreviate(hidden)}"
            yield new_finding("dependent-load-flags", node.location, cause, "`truewheel repair` clears them.")


def _delay_loads(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """Report each DLL that is loaded at its first use, and that nothing has loaded beforehand.

    That is a delay-loaded DLL, or one to which a DLL that is opened by its path forwards its exports.
    Such a load searches Python's folder and PATH, not the binary's folder. It is only a warning, because the
    binary may have a delay-load helper of its own.
    """
    users: dict[Node, list[Node]] = {}
    importers: dict[Node, list[Node]] = {}
    delay_loaders: dict[Node, list[Node]] = {}
    for node, link in graph.all_links("wheel"):
        if link.target and link.reachable:
            users.setdefault(link.target, []).append(node)
            is_forwarded = is_only_forwarded_to(link.need, node.images[0]) and packages.plugins.is_standalone(node)
            (delay_loaders if link.need.delayed or is_forwarded else importers).setdefault(link.target, []).append(node)
    roots = {root for root in graph.roots if not root.is_program}
    for library, loaders in delay_loaders.items():
        exposed = roots.intersection(reach.reached(users, loaders)).difference(reach.reached(importers, [library]))
        if not all(packages.serves_plain_load(root, library) for root in exposed):
            cause = f"delay-loads {library.location}, from a folder that delay-loading does not search"
            if not any(link.target is library and link.need.delayed for link in graph.links[loaders[0]]):
                cause = f"forwards exports to {library.location}, in a folder that GetProcAddress does not search"
            hint = "`truewheel repair` makes the DLL load before its first use."
            first, *others = (node.location for node in loaders)
            yield new_finding("unreachable-library", first, cause + so_do(others), hint, severity="warning")


def _missing_assemblies(graph: Graph, wheel: Wheel) -> Iterator[Finding]:
    """Report each side-by-side assembly that a manifest requires, and that neither Windows nor the wheel has.

    The search: https://learn.microsoft.com/en-us/windows/win32/sbscs/assembly-searching-sequence
    """
    required = [
        (node, name)
        for node, links in graph.links.items()
        for name in private_assemblies(as_pe(node.images[0]))
        # A missing or external DLL is most likely this assembly's, and is known to the user.
        if not any(link.kind in _NOT_HERE for link in links)
    ]
    members = {name.lower() for name in wheel.archive.members} if required else set()
    users: dict[str, list[str]] = {}
    for node, name in required:
        folder = node.location.removesuffix(node.name)
        paths = (f"{folder}{inner}{name}{end}" for inner in ("", f"{name}/") for end in (".dll", ".manifest"))
        if members.isdisjoint(path.lower() for path in paths):
            users.setdefault(name, []).append(node.location)
    for name, locations in users.items():
        cause = f"is a side-by-side assembly that the manifest of {abbreviate(locations)} requires, and Windows lacks"
        hint = "Link without that dependency in the manifest, or ship the assembly beside the file."
        yield new_finding("missing-library", name, cause, hint)


def _other_pythons(graph: Graph, wheel: Wheel) -> Iterator[Finding]:
    """Report each DLL of Python's that is imported, and that a claimed Python does not have.

    An extension that is itself tied to one version is left to analysis/python_tags.py, with all that it loads.
    """
    roots, users = _first_roots(graph), dict[str, list[Node]]()
    for node, link in graph.all_links("interpreter"):
        name, root = link.need.name.lower(), roots[node]
        if not (match := _CPYTHON_DLL.fullmatch(name)) or root.is_program or link.need.delayed:
            continue
        major, minor, threading, debug = match.groups()
        is_judged = root.is_extension and major == "3" and minor and Need(link.need.name) in root.images[0].needs
        has_version = not minor or (set(wheel.name.pythons) == {f"cp{major}{minor}"} and "abi3" not in wheel.name.abis)
        flags = [abi.lstrip("cp0123456789") for abi in wheel.name.abis if abi.startswith("cp")]
        has_threading = (threading and not minor) or all(("t" in one) == bool(threading) for one in flags)
        if (debug and not any("d" in one for one in flags)) or not (is_judged or (has_version and has_threading)):
            users.setdefault(name, []).append(node)
    claim = f"{'.'.join(wheel.name.pythons)}-{'.'.join(wheel.name.abis)}"
    for name, nodes in users.items():
        # A DLL that no extension loads may be one of several, for the package to choose from.
        severity: Severity = "error" if any(roots[node].is_extension for node in nodes) else "warning"
        cause = f"imports {name}, which is not the DLL of every Python that {claim} claims"
        hint = "Build it against the Python that the tag names."
        first, *others = (node.location for node in nodes)
        yield new_finding("python-tag", first, cause + so_do(others), hint, severity=severity)


def _first_roots(graph: Graph) -> dict[Node, Node]:
    """Return, for each node, the root that first loads it."""
    roots: dict[Node, Node] = {}
    for node in graph.links:
        chain = [node]
        while chain[-1] not in roots and chain[-1] in graph.parents:
            chain.append(graph.parents[chain[-1]])
        roots |= dict.fromkeys(chain, roots.get(chain[-1], chain[-1]))
    return roots


def _plugins_without_their_package(graph: Graph, packages: Packages) -> Iterator[Finding]:
    """Report the plugins that find a DLL through their package's Python code, and that may be opened without it."""
    places = {node.place.lower() for node in graph.links}

    @cache
    def finds(host: Node, need: Need, library: Node) -> bool:
        if any(place.lower() in places for place in packages.candidates(need, host)):
            return True
        return not host.is_program and packages.serves_plain_load(host, library)

    lacking: dict[Node, dict[Node, Node]] = {}  # By host: each plugin, with a DLL that it would not find.
    for plugin, link in graph.all_links("wheel"):
        if link.target and link.reachable and (link.need.delayed or link.target.folder != plugin.folder):
            hosts = packages.plugins.outside_hosts(plugin)
            if host := next((host for host in hosts if not finds(host, link.need, link.target)), None):
                lacking.setdefault(host, {}).setdefault(plugin, link.target)
    for host, plugins in lacking.items():
        (plugin, library), *others = plugins.items()
        cause = f"finds {library.location} only once its package is imported, and {host.location} may open it first"
        cure = f"put a copy of {library.name} beside it" if host.is_program else "have it import the package beforehand"
        hint = f"If {host.name} does open it, {cure}."
        cause += so_do([other.location for other, _ in others])
        yield new_finding("unreachable-library", plugin.location, cause, hint, severity="warning")
