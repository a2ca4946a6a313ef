"""How the systems differ when code is compiled for them, and when an SDK is laid out for them."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.binary.image import Image
from truewheel.platforms.machine import SYSTEM_NAMES
from truewheel.util.versions import Version, dotted

_FOLDER_SYSTEMS = {"macos": "darwin"}
_FOLDER_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "i686": "x86", "i386": "x86"}
_TRIPLE_ARCHITECTURES = {
    "windows": {"x86_64": "amd64", "i686": "x86", "aarch64": "arm64"},
    "macos": {"aarch64": "arm64"},
    "linux": {"arm": "armv7l", "armv7": "armv7l", "powerpc64le": "ppc64le"},
}
_VISUAL_STUDIO_PLATFORMS = {"amd64": "x64", "x86": "Win32", "arm64": "ARM64"}
_CMAKE_SYSTEMS = {"linux": "Linux", "macos": "Darwin", "windows": "Windows"}
_ANDROID_NOTE = b"Android\0"
_NOTES_WITHIN = 4096


@dataclass(frozen=True, order=True)
class BuildTarget:
    system: str
    arch: str
    flavour: str = ""  # "musl" on Linux; "mingw" for a Windows compiler that is not Microsoft's.

    @classmethod
    def of_triple(cls, triple: str) -> "BuildTarget":
        """From what `cc -dumpmachine` prints."""
        system = "windows" if re.search("mingw|windows", triple) else "macos" if "apple" in triple else "linux"
        cpu = triple.partition("-")[0]
        flavour = "musl" if "musl" in triple else "mingw" if re.search("mingw|windows-gnu", triple) else ""
        return cls(system, _TRIPLE_ARCHITECTURES[system].get(cpu, cpu), flavour)

    def __str__(self) -> str:
        return f"{SYSTEM_NAMES[self.system]} {self.arch}" + " (musl)" * (self.flavour == "musl")

    @property
    def is_msvc(self) -> bool:
        return self.system == "windows" and self.flavour != "mingw"

    @property
    def has_glibc(self) -> bool:
        return self.system == "linux" and not self.flavour

    @property
    def folder_names(self) -> dict[str, str]:
        """For `into`. The loader works out the same two."""
        return {
            "os": _FOLDER_SYSTEMS.get(self.system, self.system),
            "arch": _FOLDER_ARCHITECTURES.get(self.arch, self.arch),
        }

    @property
    def plain_tag(self) -> str | None:
        """A tag that promises nothing beyond the architecture, where there is such a thing."""
        return f"linux_{self.arch}" if self.system == "linux" else None

    def opened_name(self, library: str, found: str) -> str:
        """The file name that a wrapper opens. Windows has two customs, so there the SDK's own stays."""
        if self.system == "windows":
            return f"lib{library}.dll" if found.lower().startswith(f"lib{library.lower()}") else f"{library}.dll"
        return f"lib{library}.{'dylib' if self.system == 'macos' else 'so'}"

    def cmake_options(
        self, host: "BuildTarget", support: Mapping[str, Version], lib_folders: Sequence[Path]
    ) -> dict[str, str]:
        options: dict[str, str] = {}
        if self.system != host.system or (self.system == "linux" and self.arch != host.arch):
            options |= {"CMAKE_SYSTEM_NAME": _CMAKE_SYSTEMS[self.system], "CMAKE_SYSTEM_PROCESSOR": self.arch}
        if self.system != "windows":
            origin = "@loader_path" if self.system == "macos" else "$ORIGIN"
            options["CMAKE_INSTALL_RPATH"] = ";".join([origin, *map(str, lib_folders)])
        if self.system == "macos":
            options["CMAKE_OSX_ARCHITECTURES"] = self.arch.replace("universal2", "arm64;x86_64")
            options |= {"CMAKE_OSX_DEPLOYMENT_TARGET": dotted(support["macos"])} if "macos" in support else {}
        return options

    def cmake_generator(self, has_compiler_on_path: bool) -> list[str]:
        """Outside a developer prompt, only Visual Studio's own generator finds Microsoft's compiler."""
        if self.is_msvc and not has_compiler_on_path:
            return ["-A", _VISUAL_STUDIO_PLATFORMS[self.arch]]
        return ["-G", "Ninja"]

    def linker_options(self, lib_folders: Sequence[Path]) -> list[str]:
        """The run paths serve an unrepaired build. A repair takes them out, and on macOS needs the padding."""
        paths = [f"-Wl,-rpath,{folder}" for folder in lib_folders] if self.system != "windows" else []
        return [*paths, *["-Wl,-headerpad_max_install_names"] * (self.system == "macos")]

    def search_variables(self) -> tuple[str, str]:
        """The compiler's variables for header and library folders."""
        return ("INCLUDE", "LIB") if self.is_msvc else ("CPATH", "LIBRARY_PATH")

    def deployment_variables(self, support: Mapping[str, Version]) -> dict[str, str]:
        has_floor = self.system == "macos" and "macos" in support
        return {"MACOSX_DEPLOYMENT_TARGET": dotted(support["macos"])} if has_floor else {}

    def editable_line(self, bin_folders: Sequence[Path]) -> str:
        """For a .pth file. Elsewhere than on Windows, run paths do this."""
        folders = [str(folder) for folder in bin_folders if self.system == "windows"]
        return f"import os; list(map(os.add_dll_directory, filter(os.path.isdir, {folders!a})))\n" if folders else ""


def host_target(environment: Mapping[str, str] | None = None) -> BuildTarget:
    """With an environment, ARCHFLAGS may ask a Mac for the other architecture."""
    import platform
    import sysconfig

    from truewheel.platforms.machine import Machine

    machine = Machine.described(sysconfig.get_platform(), platform.machine(), sys.maxsize > 2**32, ())
    asked = re.findall(r"-arch (\w+)", (environment or {}).get("ARCHFLAGS", "")) if machine.system == "macos" else []
    arch = "universal2" if len(set(asked)) > 1 else asked[0] if asked else machine.arch
    return BuildTarget(machine.system, arch, "musl" if machine.system == "linux" and not host_glibc() else "")


def host_glibc() -> Version | None:
    try:
        text = os.confstr("CS_GNU_LIBC_VERSION") if sys.platform == "linux" else None
    except (ValueError, OSError):
        return None
    return tuple(map(int, re.findall(r"\d+", text)[:2])) if text else None


def target_of(image: Image, head: bytes) -> BuildTarget | str:
    """What an SDK's library is for, or the name of a platform that has no wheels from us."""
    if image.system == "macos":
        from truewheel.platforms.macos.search import as_macho

        return BuildTarget("macos", image.arch) if as_macho(image).platform == "macOS" else as_macho(image).platform
    if image.system == "windows":
        return BuildTarget("windows", image.arch)
    from truewheel.platforms.linux.libc import as_elf, libc_of

    if _ANDROID_NOTE in head[:_NOTES_WITHIN]:
        return "Android"
    return BuildTarget("linux", image.arch, "musl" if libc_of(as_elf(image)) == "musl" else "")
