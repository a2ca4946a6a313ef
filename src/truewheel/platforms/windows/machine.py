"""Windows as a machine to run on, and as a target to build for."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from truewheel.platforms.building import BuildTarget
from truewheel.platforms.machine import Machine
from truewheel.platforms.windows import TAGS

_UV_ARCHITECTURES = {"amd64": "x86_64", "x86": "i686", "arm64": "aarch64"}
_VISUAL_STUDIO_PLATFORMS = {"amd64": "x64", "x86": "Win32", "arm64": "ARM64"}


class WindowsMachine(Machine):
    """Windows itself, or Wine when this process runs elsewhere."""

    has_shell = False

    def python_in(self, environment: Path) -> Path:
        return environment / "Scripts/python.exe"

    def site_in(self, environment: Path) -> Path:
        return environment / "Lib/site-packages"

    def host_path(self, path: str) -> str:
        if os.name == "nt":
            return os.path.realpath(path)
        path = path.replace("\\", "/")
        # Wine shows the host's files as drive Z.
        return os.path.realpath(_in_real_case(path[2:])) if re.match(r"[zZ]:", path) else path

    def pip_platforms(self) -> list[str]:
        return [TAGS[self.arch]]

    def uv_platform(self) -> str:
        return f"{_UV_ARCHITECTURES[self.arch]}-pc-windows-msvc"

    def build_target(self, environment: Mapping[str, str]) -> BuildTarget:
        return WindowsTarget(self.system, self.arch)


def _in_real_case(path: str) -> str:
    """Return a host's path as its folders spell it. Wine ignores case, and an old Python says `lib` for `Lib`."""
    parent, name = os.path.split(path)
    if os.path.lexists(path) or not name:
        return path
    parent = _in_real_case(parent)
    with suppress(OSError):
        name = next((entry for entry in os.listdir(parent) if entry.lower() == name.lower()), name)
    return os.path.join(parent, name)


class WindowsTarget(BuildTarget):
    """A Windows build target. `flavour` is "mingw", or empty for Microsoft's compiler."""

    cmake_system = "Windows"
    folder_os = "windows"

    @property
    def is_msvc(self) -> bool:
        return self.flavour != "mingw"

    def opened_name(self, library: str, found: str) -> str:
        # Both spellings are customary, so the SDK's own stays.
        return f"lib{library}.dll" if found.lower().startswith(f"lib{library.lower()}") else f"{library}.dll"

    def cmake_generator(self, has_compiler_on_path: bool) -> list[str]:
        # Outside a developer prompt, only Visual Studio's own generator finds Microsoft's compiler.
        if self.is_msvc and not has_compiler_on_path:
            return ["-A", _VISUAL_STUDIO_PLATFORMS[self.arch]]
        return super().cmake_generator(has_compiler_on_path)

    def linker_options(self, lib_folders: Sequence[Path]) -> list[str]:
        return []  # Windows has no run paths.

    def search_variables(self) -> tuple[str, str]:
        return ("INCLUDE", "LIB") if self.is_msvc else super().search_variables()

    def editable_line(self, bin_folders: Sequence[Path]) -> str:
        if not bin_folders:
            return ""
        folders = list(map(str, bin_folders))
        return f"import os; list(map(os.add_dll_directory, filter(os.path.isdir, {folders!a})))\n"
