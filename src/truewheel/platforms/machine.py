"""The system that a Python runs on: which tags it takes, and how its environments and paths look."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from truewheel.util.versions import Version, dotted

SYSTEM_NAMES = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}

_WINDOWS = {"win32": "x86", "win-amd64": "amd64", "win-arm64": "arm64"}
_AS_32_BIT = {"x86_64": "i686", "aarch64": "armv7l", "armv8l": "armv7l"}
_RUST_NAMES = {"amd64": "x86_64", "x86": "i686", "arm64": "aarch64"}
_NEWEST_MUSL = (1, 2)
_UV_GLIBC = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Machine:
    system: str
    arch: str  # Of the process, which under Rosetta or in a 32-bit Python is not the hardware's.
    version: Version  # Of glibc or macOS; empty for musl and Windows.

    @classmethod
    def described(cls, platform: str, machine: str, is_64_bit: bool, version: Version) -> "Machine":
        """From sysconfig.get_platform() and platform.machine()."""
        if platform in _WINDOWS:
            return cls("windows", _WINDOWS[platform], ())
        if platform.startswith("macosx"):
            return cls("macos", machine, version)
        return cls("linux", machine if is_64_bit else _AS_32_BIT.get(machine, machine), version)

    def __str__(self) -> str:
        libc = {"linux": f", glibc {dotted(self.version)}" if self.version else ", musl"}.get(self.system, "")
        return f"{SYSTEM_NAMES[self.system]}{f' {dotted(self.version)}' * (self.system == 'macos')} {self.arch}{libc}"

    def meets(self, tag: str) -> bool:
        """Whether it is new enough for a tag of its own system and architecture."""
        from truewheel.platforms.linux import tags as linux
        from truewheel.platforms.macos import tags as macos

        if claim := linux.parse_claim(tag):
            libc, version = claim
            return libc == ("glibc" if self.version else "musl") and version <= (self.version or _NEWEST_MUSL)
        return not (mac_claim := macos.parse_claim(tag)) or mac_claim[0] <= self.version

    def python_in(self, environment: Path) -> Path:
        return environment / ("Scripts/python.exe" if self.system == "windows" else "bin/python")

    def site_in(self, environment: Path) -> Path:
        pattern = "Lib/site-packages" if self.system == "windows" else "lib/*/site-packages"
        return next(environment.glob(pattern))

    def host_path(self, path: str) -> str:
        """One of its paths as this process knows it. Wine shows the host's files as drive Z."""
        if self.system == "windows" and os.name != "nt":
            return (
                os.path.realpath(path[2:].replace("\\", "/")) if re.match(r"[zZ]:", path) else path.replace("\\", "/")
            )
        return os.path.realpath(path)

    def uv_platform(self) -> str | None:
        arch = _RUST_NAMES.get(self.arch, self.arch)
        if self.system != "linux":
            return f"{arch}-{'pc-windows-msvc' if self.system == 'windows' else 'apple-darwin'}"
        if arch not in ("x86_64", "aarch64"):
            return None
        if not self.version:
            return f"{arch}-unknown-linux-musl"
        return f"{arch}-manylinux_2_{self.version[1]}" if self.version[1] in _UV_GLIBC else None

    def pip_platforms(self) -> list[str]:
        """The tags that it takes. pip works out the older ones by itself only for macOS."""
        if self.system == "windows":
            return [name.replace("-", "_") for name, arch in _WINDOWS.items() if arch == self.arch]
        if self.system == "macos":
            return [f"macosx_{self.version[0]}_{self.version[1]}_{self.arch}"]
        if not self.version:
            return [f"{family}_{self.arch}" for family in ("linux", "musllinux_1_2", "musllinux_1_1")]
        families = ["linux", *(f"manylinux_2_{minor}" for minor in range(self.version[1], 4, -1)), "manylinux2014"]
        return [f"{family}_{self.arch}" for family in families]
