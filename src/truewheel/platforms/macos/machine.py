"""macOS as a machine to run on, and as a target to build for."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from truewheel.platforms.building import BuildTarget
from truewheel.platforms.machine import Machine
from truewheel.platforms.macos.claims import ARCH_GROUPS, parse_claim
from truewheel.util.versions import Version, dotted


class MacOSMachine(Machine):
    """A Mac. `version` is that of macOS."""

    def __str__(self) -> str:
        return f"macOS {dotted(self.version)} {self.arch}"

    def is_new_enough(self, tag: str) -> bool:
        claim = parse_claim(tag)
        return not claim or claim[0] <= self.version

    def pip_platforms(self) -> list[str]:
        return [f"macosx_{self.version[0]}_{self.version[1]}_{self.arch}"]  # pip works out the older ones.

    def uv_platform(self) -> str:
        return f"{self.arch.replace('arm64', 'aarch64')}-apple-darwin"

    def uv_variables(self) -> dict[str, str]:
        return {"MACOSX_DEPLOYMENT_TARGET": dotted(self.version)}  # uv would assume an old one.

    def build_target(self, environment: Mapping[str, str]) -> BuildTarget:
        asked = set(re.findall(r"-arch (\w+)", environment.get("ARCHFLAGS", "")))
        if len(asked) > 1:
            return MacOSTarget(self.system, "universal2")
        return MacOSTarget(self.system, asked.pop() if asked else self.arch)


class MacOSTarget(BuildTarget):
    """A macOS build target. `arch` may be "universal2"."""

    cmake_system = "Darwin"
    folder_os = "darwin"
    follows_cc = False

    def opened_name(self, library: str, found: str) -> str:
        return f"lib{library}.dylib"

    def cmake_options(
        self, host: BuildTarget, support: Mapping[str, Version], lib_folders: Sequence[Path]
    ) -> dict[str, str]:
        options = super().cmake_options(host, support, lib_folders)
        options["CMAKE_INSTALL_RPATH"] = ";".join(["@loader_path", *map(str, lib_folders)])
        options["CMAKE_OSX_ARCHITECTURES"] = self.arch.replace("universal2", "arm64;x86_64")
        if "macos" in support:
            options["CMAKE_OSX_DEPLOYMENT_TARGET"] = dotted(support["macos"])
        return options

    def linker_options(self, lib_folders: Sequence[Path]) -> list[str]:
        # The padding leaves room for the longer paths that a repair writes.
        return [*super().linker_options(lib_folders), "-Wl,-headerpad_max_install_names"]

    def deployment_variables(self, support: Mapping[str, Version]) -> dict[str, str]:
        # python.org's Python would have setuptools build for both architectures, which the recipes are not.
        architectures = ARCH_GROUPS.get(self.arch, (self.arch,))
        oldest = (11, 0) if self.arch == "arm64" else (10, 9)
        variables = {
            "ARCHFLAGS": " ".join(f"-arch {arch}" for arch in architectures),
            "_PYTHON_HOST_PLATFORM": f"macosx-{dotted(max(support.get('macos', oldest), oldest)[:2])}-{self.arch}",
        }
        if "macos" in support:
            variables["MACOSX_DEPLOYMENT_TARGET"] = dotted(support["macos"])
        return variables
