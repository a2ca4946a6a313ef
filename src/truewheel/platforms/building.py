"""How a system wants code compiled for it, and an SDK laid out for it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from truewheel.platforms.architectures import common_name
from truewheel.platforms.system import System
from truewheel.util.versions import Version


@dataclass(frozen=True)
class BuildTarget(ABC):
    """A system and an architecture to build for. Each system has a subclass; the defaults suit GCC and Clang."""

    cmake_system: ClassVar[str]  # CMAKE_SYSTEM_NAME.
    folder_os: ClassVar[str]  # What {os} stands for in a library's `into`.
    # Whether `CC -dumpmachine` tells the target. Apple's compiler takes it from ARCHFLAGS instead.
    follows_cc: ClassVar[bool] = True

    # Left out of the repr, which is part of the recipes' cache key.
    system: System = field(repr=False)
    arch: str
    flavour: str = ""  # "musl" on Linux; "mingw" for a Windows compiler that is not Microsoft's.

    def __str__(self) -> str:
        return f"{self.system.title} {self.arch}"

    @property
    def is_msvc(self) -> bool:
        """Whether the compiler is Microsoft's, which takes none of GCC's flags."""
        return False

    @property
    def folder_names(self) -> dict[str, str]:
        """The usual values of {os} and {arch} in `into` and `file`. The loader works out the same two."""
        return {"os": self.folder_os, "arch": common_name(self.arch)}

    @property
    def plain_tag(self) -> str | None:
        """A tag that promises nothing beyond the architecture, where there is such a thing."""
        return None

    @abstractmethod
    def opened_name(self, library: str, found: str) -> str:
        """Return the file name by which a wrapper opens `library`, whose file in the SDK is named `found`."""

    def is_cross(self, host: "BuildTarget") -> bool:
        """Return whether CMake on `host` must be told that it is cross-compiling."""
        return self.system is not host.system

    def cmake_options(
        self, host: "BuildTarget", support: Mapping[str, Version], lib_folders: Sequence[Path]
    ) -> dict[str, str]:
        """Return the CMake definitions for a recipe whose dependencies' libraries are in `lib_folders`."""
        if self.is_cross(host):
            return {"CMAKE_SYSTEM_NAME": self.cmake_system, "CMAKE_SYSTEM_PROCESSOR": self.arch}
        return {}

    def cmake_generator(self, has_compiler_on_path: bool) -> list[str]:
        """Return the CMake arguments that choose its generator."""
        return ["-G", "Ninja"]

    def linker_options(self, lib_folders: Sequence[Path]) -> list[str]:
        """Return the run paths that let an unrepaired build find its libraries. A repair takes them out."""
        return [f"-Wl,-rpath,{folder}" for folder in lib_folders]

    def search_variables(self) -> tuple[str, str]:
        """Return the names of the compiler's variables for header and library folders."""
        return "CPATH", "LIBRARY_PATH"

    def deployment_variables(self, support: Mapping[str, Version]) -> dict[str, str]:
        """Return the environment variables that make the compiler meet the declared floor."""
        return {}

    def sysroot_floor(self, support: Mapping[str, Version]) -> Version | None:
        """Return the declared glibc floor, if this machine's own C library is too new to meet it."""
        return None

    def editable_line(self, bin_folders: Sequence[Path]) -> str:
        """Return the .pth line that lets an editable install find its libraries, where run paths do not."""
        return ""
