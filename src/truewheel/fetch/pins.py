"""Lists what can be fetched, from pins.json, which scripts/update-pins writes."""

import json
import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from truewheel.fetch.bundles import Bundle, Layout, Package
from truewheel.util.versions import Version, dotted

LIBRARY_FOLDER = "lib64"
GCONV_FOLDER = "gconv"
# In a compiler's root: the shared libraries that its output may need, and each package's licence files.
RUNTIME_FOLDER = "runtime"
LICENSES_FOLDER = "licenses"

_LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
# glibc opens these by itself, to look up users and hosts.
_NAME_SERVICES = ("libnss_files.so.2", "libnss_dns.so.2")


@dataclass(frozen=True)
class Python:
    """A CPython. For Linux, it takes libz, libgcc_s and libX11 from the system that it runs on."""

    bundle: Bundle
    version: Version
    is_free_threaded: bool
    executable: str  # From the bundle's root.
    glibc: Version  # The oldest that it runs on; empty for Windows.

    @property
    def name(self) -> str:
        """Its version as `--python` takes it, such as "3.12" or "3.14t"."""
        return dotted(self.version[:2]) + ("t" if self.is_free_threaded else "")


@dataclass(frozen=True)
class Sysroot:
    """What a manylinux policy promises: one glibc, its C++ runtime and the other libraries. Paths are from the root."""

    bundle: Bundle
    glibc: Version
    cxx_runtime: str  # Such as "GCC 7.3".
    loader: str
    # It has the policy's libraries, by soname. What those need in turn is in a subfolder that only they search.
    library_folder: str
    gconv_folder: str  # For GCONV_PATH, without which iconv knows few encodings.
    lacks: tuple[str, ...]  # The policy's libraries of which there is no build to fetch.


@dataclass(frozen=True)
class Program:
    """A program that runs on this host."""

    bundle: Bundle
    executable: str  # From the bundle's root.


@dataclass(frozen=True)
class Compiler:
    """A GCC and its binutils, which run on this host. For Linux it needs a `CLibrary`; for Windows it has its own."""

    bundle: Bundle
    version: str
    triple: str  # Its programs are bin/TRIPLE-gcc and so on.


@dataclass(frozen=True)
class CLibrary:
    """What compiling and linking for one version of glibc or musl takes."""

    bundle: Bundle
    version: Version


def pythons(system: str, arch: str) -> list[Python]:
    """Return the Pythons for "linux" or "windows", oldest first. A free-threaded one follows its usual twin."""
    found = [_python(pin) for pin in _document()["pythons"] if (pin["system"], pin["arch"]) == (system, arch)]
    return sorted(found, key=lambda python: (python.version[:2], python.is_free_threaded))


def sysroots(arch: str) -> list[Sysroot]:
    """Return the sysroots for an architecture, oldest first."""
    found = [_sysroot(pin) for pin in _document()["sysroots"] if pin["arch"] == arch]
    return sorted(found, key=lambda sysroot: sysroot.glibc)


def qemu(arch: str) -> Program | None:
    """Return a user-mode QEMU that emulates `arch`, if one is pinned that runs on this host."""
    return _program(f"qemu-{arch}", f"QEMU for {arch}", f"bin/qemu-execve-{arch}")


def uv() -> Program | None:
    """Return uv, if one is pinned that runs on this host."""
    return _program("uv", "uv", "bin/uv")


def compiler(system: str, arch: str) -> Compiler | None:
    """Return a compiler for "linux" or "windows", if one is pinned that runs on this host."""
    for pin in filter(_runs_here, _document()["compilers"]):
        if (pin["system"], pin["arch"]) == (system, arch):
            bundle = Bundle(f"GCC {pin['version']} for {system.capitalize()} {arch}", _packages(pin), "compiler")
            return Compiler(bundle, pin["version"], pin["triple"])
    return None


def c_libraries(name: Literal["glibc", "musl"], arch: str) -> list[CLibrary]:
    """Return the versions of a C library that can be built against, oldest first."""
    found = [
        CLibrary(Bundle(f"{name} {pin['version']} headers for {arch}", _packages(pin), name), _version(pin["version"]))
        for pin in _document()["c_libraries"]
        if (pin["name"], pin["arch"]) == (name, arch)
    ]
    return sorted(found, key=lambda library: library.version)


def rust() -> Program | None:
    """Return cargo, with rustc and the standard libraries for glibc, if one is pinned that runs on this host."""
    pin = next(filter(_runs_here, _document()["rusts"]), None)
    return Program(Bundle(f"Rust {pin['version']}", _packages(pin), "rust"), "bin/cargo") if pin else None


def _python(pin: dict[str, Any]) -> Python:
    version = _version(pin["version"])
    name = dotted(version[:2]) + ("t" if pin["free_threaded"] else "")
    is_windows = pin["system"] == "windows"
    layout: Layout = "windows-python" if is_windows else "linux-python"
    return Python(
        bundle=Bundle(f"CPython {name} for {pin['system'].capitalize()} {pin['arch']}", _packages(pin), layout),
        version=version,
        is_free_threaded=pin["free_threaded"],
        executable="python.exe" if is_windows else f"bin/python{dotted(version[:2])}",
        glibc=_version(pin["glibc"]),
    )


def _sysroot(pin: dict[str, Any]) -> Sysroot:
    loader = _LOADERS[pin["arch"]]
    libraries = (loader, *_NAME_SERVICES, *pin["libraries"].split())
    return Sysroot(
        bundle=Bundle(f"glibc {pin['glibc']} for {pin['arch']}", _packages(pin), "sysroot", libraries),
        glibc=_version(pin["glibc"]),
        cxx_runtime=f"GCC {pin['gcc']}",
        loader=f"{LIBRARY_FOLDER}/{loader}",
        library_folder=LIBRARY_FOLDER,
        gconv_folder=GCONV_FOLDER,
        lacks=tuple(pin["lacks"].split()),
    )


def _program(name: str, title: str, executable: str) -> Program | None:
    for pin in filter(_runs_here, _document()["programs"]):
        if pin["name"] == name:
            return Program(Bundle(title, _packages(pin), "program"), executable)
    return None


def _runs_here(pin: dict[str, Any]) -> bool:
    arch, glibc = _host()
    return pin["host"] == arch and _version(pin["glibc"]) <= glibc


def _host() -> tuple[str, Version]:
    """Return this host's architecture and glibc, or nothing if it has no glibc."""
    if sys.platform != "linux":
        return "", ()
    try:
        glibc = os.confstr("CS_GNU_LIBC_VERSION") or ""  # Such as "glibc 2.36".
        return os.uname().machine, _version(".".join(glibc.removeprefix("glibc ").split(".")[:2]))
    except (OSError, ValueError):
        return "", ()


def _packages(pin: dict[str, Any]) -> tuple[Package, ...]:
    return tuple(Package(path, *_document()["packages"][path]) for path in pin["packages"])


def _version(text: str) -> Version:
    return tuple(map(int, text.split("."))) if text else ()


@cache
def _document() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "pins.json"), "rb") as file:
        return json.load(file)
