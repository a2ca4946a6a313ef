"""The machine that a Python runs on: which tags it takes, and how its environments and paths look."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from truewheel.platforms.building import BuildTarget
from truewheel.platforms.system import System
from truewheel.util.versions import Version


@dataclass(frozen=True)
class Machine(ABC):
    """Each system has a subclass. The defaults here are those of POSIX."""

    system: System
    arch: str  # Of the process, which under Rosetta or in a 32-bit Python is not the hardware's.
    version: Version = ()  # Of glibc or macOS.

    has_shell: ClassVar[bool] = True  # Whether it runs scripts by their `#!` line.

    def __str__(self) -> str:
        return f"{self.system.title} {self.arch}"

    def runs(self, tag: str) -> bool:
        """Return whether a wheel with this platform tag is for this machine."""
        return tag == "any" or (self.arch in self.system.architectures_of(tag) and self.is_new_enough(tag))

    def is_new_enough(self, tag: str) -> bool:
        """Return whether it meets the version in a tag of its own system and architecture."""
        return True

    def python_in(self, environment: Path) -> Path:
        """Return the interpreter's path in one of its virtual environments."""
        return environment / "bin/python"

    def site_in(self, environment: Path) -> Path:
        """Return the path of site-packages in one of its virtual environments."""
        return next(environment.glob("lib/*/site-packages"))

    def host_path(self, path: str) -> str:
        """Translate one of its paths into the real path that this process knows."""
        return os.path.realpath(path)

    @property
    def has_loader_log(self) -> bool:
        """Tell whether its loader logs every load under `LD_DEBUG`."""
        return False

    def native_cpu(self) -> str:
        """Name the CPU that this process runs on, taking it to be this machine's."""
        return self.arch

    def uv_variables(self) -> dict[str, str]:
        """Return the environment variables that uv needs beside `uv_platform`."""
        return {}

    @abstractmethod
    def pip_platforms(self) -> list[str]:
        """Return the values of pip's `--platform` that install for it."""

    @abstractmethod
    def uv_platform(self) -> str | None:
        """Return the value of uv's `--python-platform` that installs for it, if uv has one."""

    @abstractmethod
    def build_target(self, environment: Mapping[str, str]) -> BuildTarget:
        """Return what its own compiler builds for, given these environment variables."""
