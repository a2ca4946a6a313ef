"""Linux as a machine to run on, and as a target to build for."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from truewheel.platforms.building import BuildTarget
from truewheel.platforms.linux.tags import parse_claim
from truewheel.platforms.machine import Machine
from truewheel.util.versions import Version, dotted

_NEWEST_MUSL = (1, 2)
_UV_GLIBC_MINORS = (17, 28, *range(31, 41))
# What the psABI's levels 2, 3 and 4 add, as /proc/cpuinfo names it.
_X86_64_LEVELS = (
    "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "avx512f avx512bw avx512cd avx512dq avx512vl",
)


class LinuxMachine(Machine):
    """A Linux machine. `version` is glibc's, and is empty on musl."""

    def __str__(self) -> str:
        libc = f"glibc {dotted(self.version)}" if self.version else "musl"
        return f"{super().__str__()}, {libc}"

    def is_new_enough(self, tag: str) -> bool:
        if not (claim := parse_claim(tag)):
            return True
        libc, version = claim
        if self.version:
            return libc == "glibc" and version <= self.version
        return libc == "musl" and version <= _NEWEST_MUSL

    @property
    def has_loader_log(self) -> bool:
        return bool(self.version)

    def native_cpu(self) -> str:
        if self.arch != "x86_64" or not os.path.exists("/proc/cpuinfo"):
            return self.arch
        with open("/proc/cpuinfo", "rb") as lines:
            flags = set(next((line for line in lines if line.startswith(b"flags")), b"").decode().split())
        level = 1 + len(list(takewhile(lambda needed: flags.issuperset(needed.split()), _X86_64_LEVELS)))
        return f"x86-64-v{level}"

    def pip_platforms(self) -> list[str]:
        # pip does not work out the older tags by itself.
        if self.version:
            older = [f"manylinux_2_{minor}" for minor in range(self.version[1], 4, -1)]
            families = [*older, "manylinux2014"]
        else:
            families = ["musllinux_1_2", "musllinux_1_1"]
        return [f"{family}_{self.arch}" for family in ("linux", *families)]

    def uv_platform(self) -> str | None:
        if self.arch not in ("x86_64", "aarch64"):
            return None
        if not self.version:
            return f"{self.arch}-unknown-linux-musl"
        return f"{self.arch}-manylinux_2_{self.version[1]}" if self.version[1] in _UV_GLIBC_MINORS else None

    def build_target(self, environment: Mapping[str, str]) -> BuildTarget:
        return LinuxTarget(self.system, self.arch, "" if self.version else "musl")


class LinuxTarget(BuildTarget):
    """A Linux build target. `flavour` is "musl", or empty for glibc."""

    cmake_system = "Linux"
    folder_os = "linux"

    def __str__(self) -> str:
        return f"{super().__str__()} (musl)" if self.flavour else super().__str__()

    @property
    def plain_tag(self) -> str:
        return f"linux_{self.arch}"

    def opened_name(self, library: str, found: str) -> str:
        return f"lib{library}.so"

    def is_cross(self, host: BuildTarget) -> bool:
        return super().is_cross(host) or self.arch != host.arch

    def cmake_options(
        self, host: BuildTarget, support: Mapping[str, Version], lib_folders: Sequence[Path]
    ) -> dict[str, str]:
        options = super().cmake_options(host, support, lib_folders)
        options["CMAKE_INSTALL_RPATH"] = ";".join(["$ORIGIN", *map(str, lib_folders)])
        return options

    def sysroot_floor(self, support: Mapping[str, Version]) -> Version | None:
        floor, glibc = support.get("glibc"), host_glibc()
        return floor if floor and glibc and glibc > floor else None


def glibc_floor(tags: Sequence[str]) -> Version | None:
    """Return the oldest glibc that platform tags claim, or None if they claim none."""
    return min((claim[1] for claim in map(parse_claim, tags) if claim and claim[0] == "glibc"), default=None)


def host_glibc() -> Version | None:
    """Return the version of this process's glibc, or None if it has another C library."""
    try:
        description = os.confstr("CS_GNU_LIBC_VERSION") if sys.platform == "linux" else None
    except (ValueError, OSError):
        return None
    return tuple(map(int, re.findall(r"\d+", description)[:2])) if description else None
