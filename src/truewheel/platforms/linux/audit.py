"""What `check` looks for in ELF files."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from truewheel.config import Version, dotted
from truewheel.errors import Finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms import auditing
from truewheel.platforms.linux.libc import Libc, as_elf, is_loader, is_part_of_libc
from truewheel.platforms.linux.relink import stray_entries
from truewheel.platforms.linux.tags import parse_claim

_REPAIR = "`truewheel repair` removes it."
_GLIBC_PARTS = (
    "libc.",
    "libm.",
    "libmvec.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libutil.",
    "libnsl.",
    "libresolv.",
    "libanl.",
)


def audit(graph: Graph, libc: Libc, claims: Sequence[str]) -> Iterator[Finding]:
    for node, links in graph.links.items():
        image = as_elf(node.images[0])
        if stray := stray_entries(image):
            yield auditing.stray_paths(node, stray)
        if image.executable_stack and not image.is_program and libc == "glibc":
            cause = "asks for an executable stack, so glibc 2.41 and later refuse to load it"
            yield Finding(
                "executable-stack",
                "error",
                node.location,
                cause,
                "Link it with -Wl,-z,noexecstack, or repair the wheel.",
            )
        for link in links:
            if link.kind == "system" and "/" in link.need.name and not is_loader(posixpath.basename(link.need.name)):
                cause = f"asks for {link.need.name} by that whole path, which other machines do not have"
                yield Finding(
                    "missing-library", "error", node.location, cause, "`truewheel repair` shortens it to the name."
                )
            if link.kind == "interpreter":
                cause = f"links {link.need.name}, which many Pythons do not have"
                yield Finding("libpython", "error", node.location, cause, f"Extensions need no such link. {_REPAIR}")
    oldest = min((claim[1] for tag in claims if (claim := parse_claim(tag)) and claim[0] == "glibc"), default=None)
    yield from _symbols(graph, libc, oldest)


def _symbols(graph: Graph, libc: Libc, oldest_glibc: Version | None) -> Iterator[Finding]:
    """A symbol may come from anything that is loaded along with the same entry point."""
    reported: set[Node] = set()
    wanted = {node: _needing_a_provider(node, graph.links[node]) for node in graph.links}
    for root in graph.roots:
        links = [link for _, link in auditing.loaded_with(graph, root, root.images[0].arch)]
        scope = list(dict.fromkeys([root, *(link.target for link in links if link.target)]))
        for node in scope:
            left = wanted[node] if node not in reported else set()
            for provider in scope:
                if not left:
                    break
                left = left - (left & (provider.images[0].exports or set()))
            if left and (findings := list(_unprovided(graph, node, left, links, libc, oldest_glibc))):
                reported.add(node)
                yield from findings


def _needing_a_provider(node: Node, links: Sequence[Link]) -> set[str]:
    image = as_elf(node.images[0])
    # A symbol with a system library's version was seen there by the linker, and the tag vouches for the version.
    settled = {v for link in links if link.kind == "system" for v in image.version_needs.get(link.need.name, ())}
    wanted = {symbol for symbol, version in image.imports.items() if version not in settled} - image.weak_imports
    return wanted if image.is_program else {symbol for symbol in wanted if not auditing.is_pythons(symbol)}


def _unprovided(
    graph: Graph, node: Node, left: set[str], links: Sequence[Link], libc: Libc, oldest_glibc: Version | None
) -> Iterator[Finding]:
    lists = _export_lists()
    system = {posixpath.basename(link.need.name) for link in links if link.kind == "system"}
    system = {name for name in system if not is_part_of_libc(name, libc) and not name.startswith(_GLIBC_PARTS)}
    # The interpreter has the C library loaded, whether or not the file asks for it.
    for group in (*system, *(group for group in lists if group.startswith(libc))):
        found = left & lists.get(group, frozenset())
        left = left - found
        version = tuple(map(int, group.removeprefix("glibc ").split("."))) if group.startswith("glibc ") else None
        if found and version and oldest_glibc and version > oldest_glibc:
            yield auditing.undefined(node, found, f"no glibc before {dotted(version)}")
    if not left or any(link.kind == "missing" for link in links):
        return  # A missing library is reported already, and is the likely provider.
    unlisted = [link.need.name for link in links if link.kind in ("external", "provided")]
    if unlisted := [*dict.fromkeys(unlisted), *sorted(system - lists.keys())]:
        yield auditing.unknown(node, left, f"{', '.join(unlisted)} cannot be looked into here")
    elif all(any(symbol in (other.images[0].exports or ()) for other in graph.links) for symbol in left):
        yield auditing.unknown(node, left, "only a file of the wheel that it does not link has it")
    elif libc == "musl" and node.images[0].arch != "x86_64" and all(symbol.startswith("_") for symbol in left):
        yield auditing.unknown(node, left, f"there is no list of musl's own symbols for {node.images[0].arch}")
    else:
        yield auditing.undefined(node, left)


@cache
def _export_lists() -> Mapping[str, set[str]]:
    """exports.txt is written by scripts/update-exports."""
    lists: dict[str, set[str]] = {}
    with open(os.path.join(os.path.dirname(__file__), "exports.txt"), encoding="utf-8") as file:
        for group, _, names in (line.partition(":") for line in file if not line.startswith("#")):
            lists.setdefault(group, set()).update(names.split())
    return lists
