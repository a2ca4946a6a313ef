"""The rules of Android's loader, for `check`.

https://android.googlesource.com/platform/bionic/+/main/android-changes-for-ndk-developers.md
"""

from collections.abc import Iterator, Sequence, Set

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import auditing, reach, run_paths
from truewheel.platforms.android.levels import C_LIBRARIES
from truewheel.platforms.linux.libc import LIBPYTHON, as_elf

_LARGEST_PAGE = 16384
_WITH_LARGE_PAGES = ("aarch64", "x86_64")
_PRIVATE_VERSIONS = ("LIBC_PRIVATE", "LIBC_PLATFORM")
# Below this level, the NDK's stubs leave some of the C library's symbols without a version.
_ALL_VERSIONED_FROM = 24


def mendable(graph: Graph) -> Iterator[Finding]:
    """Report the paths of the build machine, which a repair removes."""
    for node, links in graph.links.items():
        if stray := run_paths.strays(as_elf(node.images[0]).runpath or ()):
            yield auditing.stray_paths(node, stray)
        for link in links:
            if "/" in link.need.name and link.kind in ("system", "interpreter", "external"):
                cause = f"asks for {link.need.name} by a path that no device has"
                yield new_finding("bionic-refuses", node.location, cause, "`truewheel repair` fixes this.")


def refusals(graph: Graph) -> Iterator[Finding]:
    """Report what bionic refuses, and a repair cannot mend."""
    for node in graph.links:
        image = as_elf(node.images[0])
        for cause, cure in image.bionic.refusals if image.bionic else ():
            yield new_finding("bionic-refuses", node.location, f"{cause}, which Android refuses", cure)
        if image.arch in _WITH_LARGE_PAGES and image.declared_page_size < _LARGEST_PAGE:
            cause = f"is aligned for pages of {image.declared_page_size} bytes, so devices with 16 KiB pages refuse it"
            hint = "Link it with `-Wl,-z,max-page-size=16384`, which is the default from NDK r28."
            yield new_finding("page-size", node.location, cause, hint)
        storage = image.thread_local
        if not image.is_program and storage.is_initial_exec:
            cause = "has initial-exec thread-local storage, which Android refuses in a library that is opened later"
            yield new_finding("thread-local", node.location, cause, "Compile it without `-ftls-model=initial-exec`.")
        for link in graph.links[node]:
            if link.kind == "interpreter" and not link.need.name.endswith(".so"):
                cause = f"needs {link.need.name}, and on Android the name of Python's library ends in `.so`"
                yield new_finding(
                    "bionic-refuses", node.location, cause, "Link it against CPython's build for Android."
                )
        if private := [name for name, version in image.imports.items() if version in _PRIVATE_VERSIONS]:
            yield auditing.unknown_symbols(node, private, "it is no public part of Android's C library")


def undefined_symbols(graph: Graph) -> Iterator[Finding]:
    """Report the imports that nothing defines. The loader looks only in what the same `dlopen` loads.

    An import with a version was found by the linker, in the NDK's stub for that API level.
    """
    groups = reach.Groups(graph)
    for node in graph.links:
        image = as_elf(node.images[0])
        system_versions = {version for name in C_LIBRARIES for version in image.version_needs.get(name, ())}
        lacking = {name for name in image.imported_symbols() if image.imports[name] not in system_versions}
        for other in groups.members(groups.below[node]):
            lacking -= lacking & _exports(other, lacking)
        group = list(groups.members(groups.beside[node]))
        definers: dict[str, int] = {}
        for other in group:
            for name in lacking & _exports(other, lacking):
                definers[name] = definers.get(name, 0) | groups.bits[other]
        if roots := {name: root for name, bits in definers.items() if (root := groups.root_without(node, bits))}:
            why = f"it does not link the library that has it, and nor does {roots[min(roots)].location}"
            yield auditing.unknown_symbols(node, roots, why)
        yield from _undefined(graph, node, lacking - definers.keys(), group)


def _exports(node: Node, wanted: Set[str]) -> Set[str]:
    """Return a file's exports, which are not read if none is wanted."""
    return (node.exports(node.images[0].arch) if wanted else None) or frozenset()


def _undefined(graph: Graph, node: Node, lacking: Set[str], group: Sequence[Node]) -> Iterator[Finding]:
    image = as_elf(node.images[0])
    unread = [link for other in group for link in graph.with_beside()[other] if not link.target]
    if not lacking or any(link.kind == "missing" for link in unread):
        return
    names = {link.need.name.rpartition("/")[2] for link in unread}
    of_python = {name for name in lacking if auditing.is_python_symbol(name)}
    if of_python and not any(map(LIBPYTHON.fullmatch, names)):
        cause = f"needs {auditing.format_symbols(of_python)}, and on Android only linking libpython provides that"
        yield new_finding(
            "undefined-symbol", node.location, cause, "Link it with `-lpython3.X`, for the wheel's Python."
        )
    if not (rest := lacking - of_python):
        return
    if any(link.kind in ("external", "provided") for link in unread):
        yield auditing.unknown_symbols(node, rest, "a library that it links cannot be looked into here")
        return
    has_only_c_library = all(name in C_LIBRARIES or LIBPYTHON.fullmatch(name) for name in names)
    level = (image.bionic and image.bionic.level) or 0
    if has_only_c_library and "libc.so" in image.version_needs and level >= _ALL_VERSIONED_FROM:
        yield auditing.undefined_finding(node, rest, f"neither what it loads nor API level {level}")
