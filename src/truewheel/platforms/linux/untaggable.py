"""Reports what Linux binaries ask of a machine that no tag can express. The errors among these stop a repair too."""

import posixpath
import re
from collections.abc import Iterator

from truewheel.errors import Finding, merged, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph
from truewheel.platforms.auditing import format_symbols
from truewheel.platforms.linux.libc import Libc, as_elf, is_loader, mixed_libc
from truewheel.platforms.linux.policy import Policies
from truewheel.util.versions import Version, dotted

# Each ABI fixes the path of glibc's loader. Any other than these, and musl's, is in /lib.
_LOADERS_IN_LIB64 = re.compile(r"ld-linux-x86-64\.so\.2|ld64\.so\.[12]|ld-linux-loongarch-\w+\.so\.1")
_MUSL_WITH_RELR = (1, 2, 4)
# From musl's release notes, https://git.musl-libc.org/cgit/musl/tree/WHATSNEW.
_LATE_IN_MUSL = {
    **dict.fromkeys(["_Fork", "gettid", "reallocarray", "tcgetwinsize", "tcsetwinsize"], (1, 2, 2)),
    **dict.fromkeys(["pthread_getname_np", "qsort_r"], (1, 2, 3)),
    **dict.fromkeys(["preadv2", "pwritev2", "statx"], (1, 2, 5)),
    **dict.fromkeys(["posix_getdents", "renameat2"], (1, 2, 6)),
}


def untaggable_faults(graph: Graph, libc: Libc, rules: Policies, declared: Version | None) -> Iterator[Finding]:
    """Report every fault of this module's kinds. `declared` is the oldest version of `libc` that is supported."""
    yield from mixed_libc(list(graph.links), libc)
    yield from _unusual_loaders(graph)
    yield from _point_release(graph, libc, declared)
    yield from _undefined_versions(graph, libc)
    yield from _system_names(graph, rules)


def _point_release(graph: Graph, libc: Libc, declared: Version | None) -> Iterator[Finding]:
    """Report what came in a release of musl that no tag can name: packed relocations, and some functions.

    Alpine's own libraries use them, so it is only a warning.
    """
    if libc != "musl":
        return
    findings = []
    for node in graph.links:
        image = as_elf(node.images[0])
        if image.packed_relocations and (image.needs or not image.is_program) and (declared or ()) < _MUSL_WITH_RELR:
            cause = "has packed relocations (RELR), so it crashes on musl before 1.2.4, which the tag admits"
            hint = _point_release_hint("Link it with `-Wl,-z,nopack-relative-relocs`", _MUSL_WITH_RELR)
            findings.append(new_finding("relocations", node.location, cause, hint, severity="warning"))
        late = {
            symbol: _LATE_IN_MUSL[symbol] for symbol in _LATE_IN_MUSL.keys() & image.imports.keys() - image.weak_imports
        }
        if late and (release := max(late.values())) > (declared or ()):
            cause = (
                f"needs {format_symbols(late)}, which musl has only from {dotted(release)}; the tag admits older ones"
            )
            hint = _point_release_hint("Build it on an older musl", release)
            findings.append(new_finding("unknown-symbol", node.location, cause, hint))
    yield from merged(findings)


def _point_release_hint(cure: str, release: Version) -> Hint:
    return Hint(f"{cure}, or give up the older systems with ", Option("--support", f"musl={dotted(release)}"), ".")


def _undefined_versions(graph: Graph, libc: Libc) -> Iterator[Finding]:
    """Report symbol versions that a linked library lacks, as an older build with the same soname may."""
    if libc != "glibc":
        return  # musl ignores symbol versions.
    for node, link in graph.all_links("wheel", "host", "provided", "external"):
        if not link.target:
            continue
        library = as_elf(link.target.images[0])
        # glibc accepts a library that defines no versions, but aborts on one that has no table of them at all.
        if not library.defined_versions and library.has_symbol_versions:
            continue
        needed = set(as_elf(node.images[0]).version_needs.get(link.need.name, ()))
        if lacking := sorted(needed - library.defined_versions):
            cause = f"needs version {', '.join(lacking)} of {link.need.name}, which {link.target.location} lacks"
            hint = "Ship the build of that library that it was linked against."
            yield new_finding("undefined-symbol", node.location, cause, hint)


def _system_names(graph: Graph, rules: Policies) -> Iterator[Finding]:
    """Report the wheel's libraries that are linked under a system library's name.

    The tag does not count what the wheel's own copy provides, but the loader goes by name, and may use the system's.
    """
    links = (link for _, link in graph.all_links("wheel") if link.need.name in rules.libraries)
    for location in dict.fromkeys(link.target.location for link in links if link.target):
        cause = "is linked by a system library's name, so a process that has loaded the system's uses that instead"
        hint = "Leave it out of the build, and let `truewheel repair --include` bundle it under a name of its own."
        yield new_finding("system-name", location, cause, hint)


def _unusual_loaders(graph: Graph) -> Iterator[Finding]:
    """Report programs that name a loader at an unusual path, which no tag can express."""
    for node in graph.links:
        image = as_elf(node.images[0])
        folder, loader = posixpath.split(image.interpreter or "")
        is_in_lib64 = _LOADERS_IN_LIB64.fullmatch(loader) and image.arch != "s390x"
        if image.is_program and loader and not (is_loader(loader) and folder == ("/lib64" if is_in_lib64 else "/lib")):
            cause = f"is started by {image.interpreter}, which only its build machine has"
            hint = "Link it with `-Wl,--dynamic-linker` set to the system's standard loader."
            yield new_finding("program-loader", node.location, cause, hint)
