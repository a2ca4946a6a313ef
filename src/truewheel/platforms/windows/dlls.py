"""Tells which DLLs Windows, CPython and device drivers provide."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from truewheel.binary.image import Image, Need
from truewheel.binary.pe.reader import PYTHON_DLL, PeImage
from truewheel.results import LinkKind
from truewheel.util.files import read_name_groups

_API_SET = re.compile(r"(api|ext)-ms-.*")
_DRIVERS = re.compile(
    r"(nvcuda|nvcuvid|nvml|nvapi(64)?|nvencodeapi(64)?|nvofapi(64)?|amfrt(32|64)|ze_loader|opencl|vulkan-1)\.dll"
)
VC_RUNTIME = re.compile(r"(msvcp|vcruntime|concrt|vcomp|vccorlib|vcamp)140[\w-]*\.dll")
_WINDOWS_FOLDER = re.compile(r"[a-z]:/windows/(?:.*/)?([^/]+)")
PLAIN_LOADS = ("LoadLibraryA", "LoadLibraryW")
LOADS_WITH_FLAGS = ("LoadLibraryExA", "LoadLibraryExW")
# Windows loads its virus scanner into processes from here.
_DEFENDER = re.compile(r"[a-z]:/(programdata/microsoft|program files( \(x86\))?)/windows defender[^/]*/")
_BEFORE_39 = re.compile(r"cp3[0-8]")
# Windows takes its "known DLLs" from its own folder, whatever else is on the search path.
_KNOWN = re.compile(
    r"(advapi32|combase|comdlg32|gdi32|gdiplus|imagehlp|imm32|kernel32|kernelbase|msvcrt|normaliz|ntdll|ole32|oleaut32"
    r"|psapi|rpcrt4|sechost|setupapi|shcore|shell32|shlwapi|ucrtbase|user32|wldap32|ws2_32)\.dll"
)
# Other DLLs of these names, such as Mesa's, stand in for the user's graphics driver.
_GRAPHICS = re.compile(r"(opengl32|glu32|dxgi|d3d\d+)\.dll")


def as_pe(image: Image) -> PeImage:
    """Narrow the type of an image that is known to be PE."""
    assert isinstance(image, PeImage)
    return image


def outside_kind(need: Need, user: PeImage, is_for_program: bool, pythons: Sequence[str]) -> LinkKind | None:
    """Return who provides a DLL that `user` imports, or None if the wheel must. `pythons` are its Python tags."""
    name = need.name.lower()
    if PYTHON_DLL.fullmatch(name):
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


def is_searched_for(name: str) -> bool:
    """Return whether Windows looks in any folder but its own for a DLL. `name` is in lower case."""
    return not (_API_SET.fullmatch(name) or _KNOWN.fullmatch(name))


def is_replaceable(name: str) -> bool:
    """Return whether a DLL of someone else's can be meant by this name of a system DLL, which is in lower case."""
    return is_searched_for(name) and not _GRAPHICS.fullmatch(name)


def is_namesake(name: str, library: PeImage, users: Iterable[PeImage]) -> bool:
    """Return whether `library` is not a copy of the system's DLL `name`, and has all that `users` import from that."""
    imported = [symbols for user in users for need, symbols in user.imports.items() if need.name.lower() == name]
    return not library.is_microsofts and all(symbols <= (library.exports or set()) for symbols in imported)


def is_only_forwarded_to(need: Need, user: Image) -> bool:
    """Return whether `user` needs a DLL only for forwarded exports. It is loaded when one is asked for."""
    return need not in as_pe(user).imports and not need.delayed


def imports_any(image: Image, functions: Iterable[str]) -> bool:
    """Return whether an image imports one of `functions`, from whichever DLL."""
    return any(not symbols.isdisjoint(functions) for symbols in as_pe(image).imports.values())


def is_in_windows_folder(path: str) -> bool:
    """Return whether a file is part of Windows by its path.

    The C++ runtime does not count, because other programs' installers put it there.
    """
    path = path.replace("\\", "/").lower()
    match = _WINDOWS_FOLDER.fullmatch(path)
    return bool(_DEFENDER.match(path) or (match and not VC_RUNTIME.fullmatch(match[1])))


def _shipped_with_python(arch: str, pythons: Sequence[str]) -> tuple[str, ...]:
    if arch == "x86" or any(map(_BEFORE_39.fullmatch, pythons)):
        return ("vcruntime140.dll",)
    return ("vcruntime140.dll", "vcruntime140_1.dll")


@cache
def _system_dlls(arch: str) -> frozenset[str]:
    """Return the DLLs that Windows has, from system_dlls.txt, which scripts/update-windows-dlls writes."""
    rows = read_name_groups(__file__, "system_dlls.txt")
    return frozenset(name for archs, names in rows if arch in archs.split(",") for name in names)


def private_assemblies(image: PeImage) -> list[str]:
    """Return the side-by-side assemblies that a file's manifest requires, and that are not part of Windows."""
    return [name for name in image.assemblies if not name.lower().startswith("microsoft.windows.")]
