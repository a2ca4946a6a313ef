"""Tells which DLLs Windows, CPython and device drivers provide, and whether a C++ runtime is new enough."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from truewheel.binary.image import Image, Need
from truewheel.binary.pe.reader import PeImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.graph import Graph, Node
from truewheel.results import LinkKind
from truewheel.util.files import read_name_groups
from truewheel.util.versions import dotted

_API_SET = re.compile(r"(api|ext)-ms-.*")
_PYTHON = re.compile(r"python\d+t?(_d)?\.dll|libpypy[\d.]*-c\.dll|python-native\.dll")
_DRIVERS = re.compile(
    r"(nvcuda|nvcuvid|nvml|nvapi(64)?|nvencodeapi(64)?|nvofapi(64)?|amfrt(32|64)|ze_loader|opencl|vulkan-1)\.dll"
)
_VC_RUNTIME = re.compile(r"(msvcp|vcruntime|concrt|vcomp|vccorlib|vcamp)140[\w-]*\.dll")
_WINDOWS_FOLDER = re.compile(r"[a-z]:/windows/(?:.*/)?([^/]+)")
# Windows loads its virus scanner into processes from here.
_DEFENDER = re.compile(r"[a-z]:/(programdata/microsoft|program files( \(x86\))?)/windows defender[^/]*/")
_BEFORE_39 = re.compile(r"cp3[0-8]")
_VISUAL_STUDIO_2015_ON = 14  # The linker's major version.


def as_pe(image: Image) -> PeImage:
    """Narrow the type of an image that is known to be PE."""
    assert isinstance(image, PeImage)
    return image


def outside_kind(need: Need, user: PeImage, is_for_program: bool, pythons: Sequence[str]) -> LinkKind | None:
    """Return who provides a DLL that `user` imports, or None if the wheel must. `pythons` are its Python tags."""
    name = need.name.lower()
    if _PYTHON.fullmatch(name):
        return "interpreter"
    # A program does not run in Python's process, so it does not get the runtime that Python ships.
    if not is_for_program and name in _shipped_with_python(user.arch, pythons):
        return "interpreter"
    # Only the parallel algorithms make msvcp140 load it, and their users import it themselves.
    is_unused = need.delayed and name == "concrt140.dll" and (user.soname or "").lower().startswith("msvcp140")
    return "system" if is_unused else provided_kind(name, user.arch)


def provided_kind(name: str, arch: str) -> LinkKind | None:
    """Return "external" for a driver's DLL, "system" for one of Windows's, or None. `name` is in lower case."""
    if _DRIVERS.fullmatch(name):
        return "external"
    return "system" if _API_SET.fullmatch(name) or name in _system_dlls(arch) else None


def is_in_windows_folder(path: str) -> bool:
    """Return whether a file is part of Windows by its path.

    The C++ runtime does not count, because other programs' installers put it there.
    """
    path = path.replace("\\", "/").lower()
    match = _WINDOWS_FOLDER.fullmatch(path)
    return bool(_DEFENDER.match(path) or (match and not _VC_RUNTIME.fullmatch(match[1])))


def outdated_runtime(runtime: PeImage, users: Iterable[PeImage]) -> str | None:
    """Say so if `runtime` is a C++ runtime that is older than the compiler of one of its `users`.

    Code from a newer compiler can crash on an older runtime, at its first std::mutex.
    """
    if not _VC_RUNTIME.fullmatch((runtime.soname or "").lower()):
        return None
    # The runtime's own parts are linked by a compiler a little newer than they are.
    linkers = [user.linker_version for user in users if not _VC_RUNTIME.fullmatch((user.soname or "").lower())]
    needed = max((linker for linker in linkers if linker[0] == _VISUAL_STUDIO_2015_ON), default=(0, 0))
    version = runtime.file_version or runtime.linker_version
    return f"it is version {dotted(version)}, older than the {dotted(needed)} compiler" if version < needed else None


def outdated_runtimes(graph: Graph) -> Iterator[Finding]:
    """Report each C++ runtime in the graph that is too old for a binary that links it."""
    outdated: dict[Node, str] = {}
    for node, link in graph.all_links("wheel", "host"):
        if link.target and (reason := outdated_runtime(as_pe(link.target.images[0]), [as_pe(node.images[0])])):
            outdated[link.target] = f"{reason} that built {node.name}, which can crash on it"
    for runtime, cause in outdated.items():
        hint = "Bundle the runtime from that compiler's redistributable folder, or a later one."
        severity: Severity = "warning" if runtime.in_wheel else "error"
        yield new_finding("old-runtime", runtime.location, cause, hint, severity=severity)


def _shipped_with_python(arch: str, pythons: Sequence[str]) -> tuple[str, ...]:
    if arch == "x86" or any(map(_BEFORE_39.fullmatch, pythons)):
        return ("vcruntime140.dll",)
    return ("vcruntime140.dll", "vcruntime140_1.dll")


@cache
def _system_dlls(arch: str) -> frozenset[str]:
    """Return the DLLs that Windows has, from system_dlls.txt, which scripts/update-windows-dlls writes."""
    rows = read_name_groups(__file__, "system_dlls.txt")
    return frozenset(name for archs, names in rows if arch in archs.split(",") for name in names)
