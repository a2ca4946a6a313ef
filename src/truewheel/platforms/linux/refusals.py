"""Reports what glibc's and musl's loaders refuse in an ELF file, or get wrong, apart from libraries and symbols.

glibc: elf/dl-load.c, dl-reloc.c, dl-tls.c and dl-version.c in https://sourceware.org/git/?p=glibc.git
musl: https://git.musl-libc.org/cgit/musl/tree/ldso/dynlink.c
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.elf.structures import SMALL_PAGE
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.linux.libc import Libc, as_elf
from truewheel.util.text import abbreviate
from truewheel.wheel.python_code import PythonCode

# glibc keeps this many bytes in each thread for the initial-exec storage of all libraries that are opened later.
# Rounding can add up to one alignment.
_SPARE_TLS, _TLS_ALIGNMENT = 1664, 64
_SANITIZER = re.compile(r"lib(asan|hwasan|tsan|lsan)[.-]")
# The functions of which libc picks a version for the CPU.
_INDIRECT_IN_LIBC = re.compile(
    r"(__)?((w|raw)?mem(r?chr|cmp|cmpeq|p?cpy|move|set)|stpn?cpy|bcmp|r?index|time|gettimeofday"
    r"|(str|wcs)(n?(len|cmp|casecmp|cpy|cat)|r?chr|chrnul|c?spn|pbrk|str))(_chk|_l)?"
)
_TLS_HINT = "Compile it with `-fPIC` and `-ftls-model=global-dynamic`, and without the attribute `tls_model`."


def refusals(graph: Graph, libc: Libc, code: PythonCode) -> Iterator[Finding]:
    """Report every fault of this module's kinds."""
    edges = reach.downward(graph)
    roots = [root for root in graph.roots if not root.is_program]
    # A plugin that links its host finds it loaded, if a program has started with it.
    started = set(reach.reached(edges, (root for root in graph.roots if root.is_program)))
    started -= set(
        reach.reached(edges, (root for root in roots if started and (root.is_extension or code.names(root.name))))
    )
    in_doubt = {node.location for node in started}
    # What a program links, Python code may open too.
    roots += [node for node in graph.links if node in started and not node.is_program and code.openings_of(node.name)]
    opened = [node for node in reach.reached(edges, roots) if node in graph.links]
    for finding in (*_thread_local_storage(graph, roots, opened, libc), *_not_for_dlopen(opened, libc)):
        yield replace(finding, severity="warning") if finding.file in in_doubt else finding
    yield from _programs_as_libraries(graph, libc)
    if libc == "glibc":
        yield from _relocated_before_libc(graph)
    for node in graph.links:
        image = as_elf(node.images[0])
        yield from _page_size(node, image, libc)
        if image.interpreter and not image.is_dynamic:
            cause = f"is linked statically and still names the loader {image.interpreter}, which crashes on it"
            yield new_finding("not-loadable", node.location, cause, "Link it with `-Wl,--no-dynamic-linker`.")
        # A static program relocates itself.
        if image.interpreter or not image.is_program:
            yield from _relocations(node, image, libc)


def _thread_local_storage(graph: Graph, roots: Sequence[Node], opened: Sequence[Node], libc: Libc) -> Iterator[Finding]:
    """Report initial-exec storage in the libraries that are `opened` at run time, along with one of `roots`.

    musl has no room for it, and glibc has little.
    """
    owners = {node for node in opened if as_elf(node.images[0]).thread_local.is_initial_exec}
    for node in opened:
        if wanted := as_elf(node.images[0]).thread_local.initial_exec_imports:
            linked = (link.target for link in graph.links[node] if link.target)
            owners.update(library for library in linked if _has_variable(library, wanted))
    users = [node for node in opened if node in owners]
    if libc == "musl":
        cause = "has thread-local storage of the initial-exec model, so musl refuses to open it"
        yield from (new_finding("thread-local", node.location, cause, _TLS_HINT) for node in users)
        return
    for node in users:
        if (alignment := as_elf(node.images[0]).thread_local.alignment) > _TLS_ALIGNMENT:
            cause = f"has initial-exec thread-local storage aligned to {alignment} bytes, so glibc refuses to open it"
            yield new_finding("thread-local", node.location, cause, _TLS_HINT)
    if _tls_size(users) <= _SPARE_TLS - _TLS_ALIGNMENT:
        return
    loaded = reach.gathered(reach.downward(graph), {node: 1 << index for index, node in enumerate(users)})
    sets = dict.fromkeys(loaded[root] for root in roots)
    together = max((list(reach.chosen(users, bits)) for bits in sets), key=_tls_size)
    is_certain = _tls_size(together) > _SPARE_TLS + _TLS_ALIGNMENT
    largest, *others = sorted(together if is_certain else users, key=lambda node: -_tls_size([node]))
    cause = f"needs {_tls_size([largest, *others]):,} bytes of initial-exec thread-local storage"
    if others:
        cause += f" together with {abbreviate([node.name for node in others])}"
    cause += f", and glibc keeps about {_SPARE_TLS:,} for all that a process opens"
    yield new_finding("thread-local", largest.location, cause, _TLS_HINT, severity="error" if is_certain else "warning")


def _has_variable(library: Node, names: frozenset[str]) -> bool:
    image = as_elf(library.images[0])
    return image.thread_local.size > 0 and not names.isdisjoint(library.exports(image.arch) or ())


def _tls_size(nodes: Sequence[Node]) -> int:
    return sum(as_elf(node.images[0]).thread_local.size for node in nodes)


def _programs_as_libraries(graph: Graph, libc: Libc) -> Iterator[Finding]:
    """Report programs that are linked or imported."""
    if libc == "musl":
        return
    linked = {link.target for _, link in graph.all_links("wheel")}
    for node in graph.links:
        is_imported = node.is_extension and node.name.endswith(".so")
        if node.is_program and (node in linked or is_imported):
            cause = "is a program, which glibc refuses to load as a library"
            yield new_finding("not-loadable", node.location, cause, "Link it with `-shared`, and without `-pie`.")


def _relocated_before_libc(graph: Graph) -> Iterator[Finding]:
    """Report a program's libraries that use libc's indirect functions, and link nothing that leads to libc.

    glibc orders relocation by the links, and a resolver crashes if libc has not had its turn.
    """
    edges = reach.downward(graph)
    started = reach.reached(edges, (root for root in graph.roots if root.is_program))
    if not (libraries := [node for node in started if node in graph.links and not node.is_program]):
        return
    with_system = (node for node, links in graph.links.items() if any(not link.target for link in links))
    after_libc = set(reach.reached(reach.reversed_edges(edges), with_system))
    for node in libraries:
        if node in after_libc:
            continue
        if names := sorted(filter(_INDIRECT_IN_LIBC.fullmatch, node.images[0].imported_symbols())):
            cause = f"uses {abbreviate(names)} and does not link libc, so a program that starts with it may crash"
            yield new_finding("relocations", node.location, cause, "Link it with `-lc`.", severity="warning")


def _not_for_dlopen(opened: Sequence[Node], libc: Libc) -> Iterator[Finding]:
    """Report libraries that cannot be opened at run time."""
    if libc == "musl":
        return
    for node in opened:
        if sanitizer := next((need.name for need in node.images[0].needs if _SANITIZER.match(need.name)), None):
            cause = f"links {sanitizer}, which ends a process that did not load it first"
            yield new_finding("not-loadable", node.location, cause, "Build it without `-fsanitize`.")
        if as_elf(node.images[0]).forbids_dlopen:
            cause = "is marked as not to be opened at run time, so glibc refuses it to Python"
            yield new_finding("not-loadable", node.location, cause, "Link it without `-z nodlopen`.")


def _page_size(node: Node, image: ElfImage, libc: Libc) -> Iterator[Finding]:
    """Report segments that cannot be mapped with the largest pages that the architecture's kernels use."""
    if image.page_size < SMALL_PAGE:
        cause = "has a segment whose address and offset are not aligned alike, so no loader can map it"
        hint = "Link it again. If it is stripped and edited afterwards, strip it first."
        yield new_finding("page-size", node.location, cause, hint)
        return
    page_size = image.page_size
    # Before 2.35, glibc also goes by what the segments declare. The kernel, which maps programs, does not.
    if libc == "glibc" and not image.is_program:
        page_size = min(page_size, image.declared_page_size)
    if page_size < image.needed_page_size:
        needed = image.needed_page_size
        cause = (
            f"is aligned for pages of {_kib(page_size)}, so it does not load on {image.arch} kernels with larger "
            f"pages, which go up to {_kib(needed)}"
        )
        yield new_finding("page-size", node.location, cause, f"Link it with `-Wl,-z,max-page-size={needed}`.")


def _kib(size: int) -> str:
    return f"{size // 1024} KiB" if size >= 1024 else f"{size} bytes"


def _relocations(node: Node, image: ElfImage, libc: Libc) -> Iterator[Finding]:
    """Report relocations that the loader does not apply."""
    if image.android_relocations:
        cause = "has relocations in Android's packed form, which no other loader applies"
        yield new_finding("relocations", node.location, cause, "Link it without `--pack-dyn-relocs=android`.")
    if libc == "musl" and image.has_indirect_functions:
        cause = "uses indirect functions (IFUNC), which musl does not support"
        hint = "Build it without the attributes `ifunc` and `target_clones`."
        yield new_finding("relocations", node.location, cause, hint)
    if not image.packed_relocations or libc == "musl":
        return
    is_marked = any("GLIBC_ABI_DT_RELR" in versions for versions in image.version_needs.values())
    if image.version_needs and not is_marked and any(need.name.startswith("libc.so.") for need in image.needs):
        cause = "has packed relocations (RELR) and does not ask for GLIBC_ABI_DT_RELR, so glibc refuses it"
        hint = "Link it with `-Wl,-z,pack-relative-relocs` in place of `--pack-dyn-relocs=relr`, or with neither."
        yield new_finding("relocations", node.location, cause, hint)
