"""The rules that `check` applies to ELF files."""

import posixpath
from collections.abc import Iterator

from truewheel.binary.elf.reader import ElfImage
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import auditing
from truewheel.platforms.linux.libc import as_elf, is_loader
from truewheel.platforms.linux.relink import stray_entries
from truewheel.platforms.linux.search import origin_folders

_CXX_RUNTIME_SYMBOL = "_ZNSt6locale5_Impl16_M_install_facetEPKNS_2idEPKNS_5facetE"


def audit(graph: Graph, *, may_meet_glibc: bool) -> Iterator[Finding]:
    """Report stray run paths, executable stacks, exported C++ runtimes, links by path, and links to libpython."""
    for node, links in graph.links.items():
        image = as_elf(node.images[0])
        if stray := stray_entries(image):
            yield auditing.stray_paths(node, stray)
            yield from _chance_namesakes(graph, node, image)
        if image.executable_stack and not image.is_program and may_meet_glibc:
            cause = "asks for an executable stack, so glibc 2.41 and later refuse to load it"
            hint = "Link it with `-Wl,-z,noexecstack`, or repair the wheel."
            yield new_finding("executable-stack", node.location, cause, hint)
        if may_meet_glibc:
            yield from _exported_cxx_runtime(node, image)
        for link in links:
            if link.kind == "system" and "/" in link.need.name and not is_loader(posixpath.basename(link.need.name)):
                cause = f"asks for {link.need.name} by that whole path, which other machines do not have"
                hint = "`truewheel repair` replaces the path with the library's name."
                yield new_finding("missing-library", node.location, cause, hint)
            if link.kind == "interpreter":
                cause = f"links {link.need.name}, which many Pythons do not have"
                hint = "Extensions need no such link. `truewheel repair` removes it."
                yield new_finding("libpython", node.location, cause, hint)


def _exported_cxx_runtime(node: Node, image: ElfImage) -> Iterator[Finding]:
    """Report a library that has libstdc++ linked in and exports it.

    glibc keeps one definition of each unique symbol for the whole process, so two runtimes share half of their state.
    """
    is_the_runtime = (image.soname or "").startswith("libstdc++")
    if image.is_program or is_the_runtime or not image.has_unique_symbols:
        return
    if _CXX_RUNTIME_SYMBOL in (node.exports(image.arch) or ()):
        cause = "exports a C++ runtime of its own, which can crash in a process that has loaded the system's libstdc++"
        hint = "Link it with `-Wl,--exclude-libs,ALL`, or without `-static-libstdc++`."
        yield new_finding("cxx-runtime", node.location, cause, hint)


def _chance_namesakes(graph: Graph, node: Node, image: ElfImage) -> Iterator[Finding]:
    """Report each library that a file gets by another file's run path, where the wheel has several of the name."""
    own_folders = origin_folders(node, image)
    for target in (link.target for link in graph.links[node] if link.kind == "wheel" and link.reachable):
        if not target or target.folder in own_folders:
            continue
        if other := next((one for one in graph.links if one.name == target.name and one is not target), None):
            cause = f"gets {target.location} by another file's run path, and may be meant for {other.location}"
            hint = "Give it a run path of its own that starts with `$ORIGIN`."
            yield new_finding("unreachable-library", node.location, cause, hint, severity="warning")
