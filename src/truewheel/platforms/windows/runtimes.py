"""Knows compilers' runtime DLLs, and reports the copies of them, or of Windows's DLLs, that can do harm."""

import re
from collections.abc import Iterable, Iterator, Sequence

from truewheel.binary.pe.reader import PeImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.windows.dlls import VC_RUNTIME, as_pe, provided_kind
from truewheel.util.text import abbreviate
from truewheel.util.versions import dotted

_MICROSOFTS = re.compile(r"(msvc[pr]|vcruntime|concrt|vcomp|vccorlib|vcamp)\d+(_\w+)?\.dll")
_OTHERS = re.compile(
    r"(libomp(140\.\w+)?|libiomp5md|libifcoremd|libmmd|svml_dispmd|libc\+\+|libunwind"
    r"|lib(gomp|stdc\+\+|gcc_s_\w+|winpthread|gfortran|quadmath|ssp|atomic)-\d+)\.dll"
)
_DEBUG = re.compile(r"(ucrtbased|(msvc[pr]|vcruntime|concrt|vcomp|vccorlib)\d+((_\d|_threads)?d|d_\w+))(-\w+)?\.dll")
_VISUAL_STUDIO_2015_ON = 14  # The linker's major version.
# From this compiler on, std::mutex is laid out for a msvcp140.dll that is as new, and crashes on an older one.
# https://github.com/microsoft/STL/wiki/Changelog#vs-2022-1710
_NEW_MUTEX = (14, 40)


def is_runtime(name: str) -> bool:
    """Return whether a file name is one under which a compiler ships its runtime."""
    return bool(_MICROSOFTS.fullmatch(name.lower()) or _OTHERS.fullmatch(name.lower()))


def outdated_runtime(runtime: PeImage, users: Iterable[PeImage]) -> str | None:
    """Say so if `runtime` is a C++ runtime older than the compiler of one of its `users`, which Microsoft rules out."""
    if not VC_RUNTIME.fullmatch((runtime.soname or "").lower()):
        return None
    version, needed = _version(runtime), _newest_compiler(users)
    return f"it is version {dotted(version)}, older than the {dotted(needed)} compiler" if version < needed else None


def runtime_findings(graph: Graph) -> Iterator[Finding]:
    """Report each linked DLL that is too old for its users, is for debugging only, or may give way to another copy."""
    users: dict[Node, list[Node]] = {}
    for node, link in graph.all_links("wheel", "host"):
        if link.target:
            users.setdefault(link.target, []).append(node)
    # A program has a process to itself.
    shared = set(reach.reached(reach.downward(graph), (root for root in graph.roots if not root.is_program)))

    replaceable = []
    for library, nodes in users.items():
        name = library.name.lower()
        if _DEBUG.fullmatch(name):
            cause = f"is Microsoft's debug runtime, which may not be passed on; {nodes[0].name} is a debug build"
            yield new_finding("unlicensed", library.location, cause, "Build in the Release configuration.")
        elif outdated := _outdated(library, nodes):
            yield outdated
        elif not library.in_wheel or library not in shared:
            continue
        elif _MICROSOFTS.fullmatch(name) and not _lacks_new_mutex(library):
            if not name.startswith("vcruntime"):  # Python's own copy is the one that is used.
                replaceable.append(library.location)
        elif clash := _name_clash(library):
            yield clash
    if replaceable:
        cause = "keeps the name of Microsoft's runtime, so a process that has loaded another copy uses that instead"
        yield new_finding("system-name", replaceable[0], cause + so_do(replaceable[1:]), severity="note")


def so_do(others: Sequence[str]) -> str:
    """Return the end of a message that names the other files with the same fault, if there are any."""
    return f"; the same goes for {abbreviate(others)}" if others else ""


def _outdated(runtime: Node, users: list[Node]) -> Finding | None:
    newest = max(users, key=lambda user: _newest_compiler([as_pe(user.images[0])]))
    image = as_pe(newest.images[0])
    if not (reason := outdated_runtime(as_pe(runtime.images[0]), [image])):
        return None
    can_crash = _lacks_new_mutex(runtime) and image.linker_version >= _NEW_MUTEX
    severity: Severity = "warning" if can_crash else "note"
    outcome = "which can crash on it" if can_crash else "which Microsoft does not support"
    hint = "Bundle the runtime from that compiler's redistributable folder, or a later one."
    cause = f"{reason} that built {newest.name}, {outcome}"
    return new_finding("old-runtime", runtime.location, cause, hint, severity=severity if runtime.in_wheel else "error")


def _name_clash(library: Node) -> Finding | None:
    """Report one of the wheel's DLLs if it is linked by a name that other DLLs in a process have too."""
    image, name = as_pe(library.images[0]), library.name.lower()
    if name == "msvcp140.dll":
        cause = (
            f"is version {dotted(_version(image))} and keeps the runtime's name, so packages that are imported later"
            f" use it too; those from compiler {dotted(_NEW_MUTEX)} on can crash on it"
        )
    elif _OTHERS.fullmatch(name):
        cause = "is linked by a runtime's name, so a process that has loaded another package's copy uses that instead"
    elif provided_kind(name, image.arch) == "system" and not image.is_microsofts:
        cause = "is linked by a system DLL's name, so a process that has loaded the system's uses that instead"
    else:
        return None
    hint = "Leave it out of the build, and let `truewheel repair` bundle it under a name of its own."
    return new_finding("system-name", library.location, cause, hint)


def _lacks_new_mutex(runtime: Node) -> bool:
    image = as_pe(runtime.images[0])
    return "msvcp140.dll" in (runtime.name.lower(), (image.soname or "").lower()) and _version(image) < _NEW_MUTEX


def _version(runtime: PeImage) -> tuple[int, int]:
    return runtime.file_version or runtime.linker_version


def _newest_compiler(users: Iterable[PeImage]) -> tuple[int, int]:
    # The runtime's own parts are linked by a compiler a little newer than they are.
    linkers = [user.linker_version for user in users if not VC_RUNTIME.fullmatch((user.soname or "").lower())]
    return max((linker for linker in linkers if linker[0] == _VISUAL_STUDIO_2015_ON), default=(0, 0))
