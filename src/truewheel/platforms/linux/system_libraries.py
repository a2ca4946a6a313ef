"""Lists where a Linux system keeps its libraries: glibc's cache, the configured folders and the built-in ones.

The cache's format: https://sourceware.org/git/?p=glibc.git;a=blob;f=sysdeps/generic/dl-cache.h
"""

import glob
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from truewheel.platforms.linux.libc import Libc
from truewheel.platforms.sysroot import real_path, rooted

# The user-space half of a GPU or NPU driver must match the user's kernel module.
DRIVERS = re.compile(r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|(EGL|GLX)_nvidia|dxcore|ascend_hal)\.so(\.\d+)*")
# What Debian's folders and musl's loader call an architecture, where that is not the tag's word.
_DEBIAN_NAMES = {"i686": "i386", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_MUSL_NAMES = {**_DEBIAN_NAMES, "armv7l": "armhf"}
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("=20xI24x")  # The number of entries.
_CACHE_ENTRY = struct.Struct("=4x2I4xQ")  # The offsets of the name and of the path, and the CPU features needed.


class SystemLibraries:
    """The last places that a loader tries, on this machine or in a sysroot."""

    def __init__(self, libc: Libc, arch: str, sysroot: Path | None) -> None:
        self._sysroot = sysroot
        self._cached: dict[bytes, list[str]] = {}
        self._folders: list[str] = []
        if sysroot or sys.platform == "linux":
            folders = _musl_folders(arch, sysroot) if libc == "musl" else _glibc_folders(arch, sysroot)
            paths = (rooted(sysroot, folder) for folder in dict.fromkeys(folders))
            self._folders = [path for path in paths if os.path.isdir(real_path(sysroot, path))]
            self._cached = _read_cache(sysroot) if libc == "glibc" else {}

    def candidates(self, name: str) -> Iterator[str]:
        """Yield the paths to try for a library."""
        yield from (rooted(self._sysroot, path) for path in self._cached.get(os.fsencode(name), ()))
        yield from (os.path.join(folder, name) for folder in self._folders)


def triplet_cpu(arch: str) -> str:
    """Return an architecture's name as a GNU triplet spells it, such as i386 in i386-linux-gnu."""
    return _DEBIAN_NAMES.get(arch, arch)


def lib_folders(arch: str) -> tuple[str, ...]:
    """Return what distributions call the folder for an architecture's libraries."""
    abi = "gnueabihf" if arch == "armv7l" else "gnu"
    return f"lib/{triplet_cpu(arch)}-linux-{abi}", "lib64", "lib"


def _read_cache(sysroot: Path | None) -> dict[bytes, list[str]]:
    """Return the paths in ld.so.cache by library name, without the builds for newer CPUs.

    Like the loader, it passes over a cache that it cannot read.
    """
    paths: dict[bytes, list[str]] = {}
    with suppress(OSError, ValueError, struct.error):
        data = Path(real_path(sysroot, rooted(sysroot, "/etc/ld.so.cache"))).read_bytes()
        data = data[data.index(_CACHE_MAGIC) :]  # A table in an older format may come first.
        (count,) = _CACHE_HEADER.unpack_from(data)
        table = data[_CACHE_HEADER.size : _CACHE_HEADER.size + count * _CACHE_ENTRY.size]
        for name, path, features in _CACHE_ENTRY.iter_unpack(table):
            if not features:
                found = os.fsdecode(data[path : data.index(0, path)])
                paths.setdefault(data[name : data.index(0, name)], []).append(found)
    return paths


def _musl_folders(arch: str, sysroot: Path | None) -> list[str]:
    configured = _read(sysroot, f"/etc/ld-musl-{_MUSL_NAMES.get(arch, arch)}.path")
    return ["/lib", "/usr/local/lib", "/usr/lib"] if configured is None else re.findall(r"[^:\n]+", configured)


def _glibc_folders(arch: str, sysroot: Path | None) -> list[str]:
    # The glibc-hwcaps subfolders are left out on purpose: they hold builds for newer CPUs.
    built_in = [f"{top}/{lib}" for lib in lib_folders(arch) for top in ("", "/usr")]
    return [*_ld_so_conf_folders(sysroot, "/etc/ld.so.conf", set()), *built_in]


def _ld_so_conf_folders(sysroot: Path | None, file: str, seen: set[str]) -> Iterator[str]:
    """Yield the folders that an ld.so.conf file and its includes list, which ldconfig puts in the loader's cache."""
    if file in seen:
        return
    seen.add(file)
    for line in (_read(sysroot, file) or "").splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith(("include ", "include\t")):
            root = str(sysroot or "/")
            for pattern in line.split()[1:]:
                absolute = os.path.normpath(os.path.join(os.path.dirname(file), pattern))
                for match in sorted(glob.glob(absolute.lstrip("/\\"), root_dir=root)):
                    yield from _ld_so_conf_folders(sysroot, f"/{match}", seen)
        elif line.startswith("/"):
            yield line


def _read(sysroot: Path | None, file: str) -> str | None:
    try:
        with open(real_path(sysroot, rooted(sysroot, file)), encoding="utf-8", errors="replace") as opened:
            return opened.read()
    except OSError:
        return None
