"""The order in which glibc's and musl's loaders look for a library."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from truewheel.binary.image import Need
from truewheel.graph import Node
from truewheel.platforms.base import Chain, HostSearch, Target
from truewheel.platforms.linux.libc import Libc, as_elf
from truewheel.platforms.sysroot import real_path, rooted
from truewheel.wheel import places

_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")
# What Debian's folders and musl's loader call an architecture, where that is not the tag's word.
_DEBIAN_NAMES = {"i686": "i386", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_MUSL_NAMES = {**_DEBIAN_NAMES, "armv7l": "armhf"}

RunPath = list[tuple[Node, str]]  # Entries, each with the file that its $ORIGIN refers to.


def triplet_cpu(arch: str) -> str:
    return _DEBIAN_NAMES.get(arch, arch)


def after_origin(entry: str) -> str | None:
    """The rest of a path that starts at $ORIGIN."""
    match = _ORIGIN.match(entry)
    return entry[match.end() :] if match else None


def is_void(entries: tuple[str, ...], libc: Libc) -> bool:
    """musl drops a whole run path over one variable that it does not know."""
    return libc == "musl" and any("$" in _ORIGIN.sub("", entry) for entry in entries)


class Search:
    def __init__(self, libc: Libc, target: Target) -> None:
        self._libc = libc
        self._arch = target.architectures[0]
        self._target = target
        self._system_folders: dict[Path | None, list[str]] = {}  # By sysroot.

    def in_wheel(self, need: Need, chain: Chain) -> Iterator[str]:
        node = chain[0][0]
        if "/" in need.name:
            if node.in_wheel and self._libc == "glibc" and (rest := after_origin(need.name)):
                yield places.follow(node.folder, rest)
            return
        early, late = self._run_paths(chain)
        for owner, entry in early + late:
            if (
                owner.in_wheel
                and (rest := after_origin(entry)) is not None
                and self._target.is_passable(owner.folder, rest)
            ):
                yield places.follow(owner.folder, f"{rest}/{need.name}")

    def on_host(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        name = need.name.rpartition("/")[2]
        if name != need.name:
            yield from _expand([(chain[0][0], need.name)], host.sysroot)
        for folder in self._folders(chain, host):
            yield os.path.join(folder, name)

    def _folders(self, chain: Chain, host: HostSearch) -> Iterator[str]:
        early, late = self._run_paths(chain)
        yield from map(str, host.lib_path)
        yield from _expand(early, host.sysroot)
        if (variable := os.environ.get("LD_LIBRARY_PATH")) and host.uses_system_folders:
            yield from variable.split(os.pathsep)
        yield from _expand(late, host.sysroot)
        if host.uses_system_folders and not as_elf(chain[0][1]).skips_default_folders:
            if host.sysroot not in self._system_folders:
                self._system_folders[host.sysroot] = _system_folders(self._libc, self._arch, host.sysroot)
            yield from self._system_folders[host.sysroot]

    def _run_paths(self, chain: Chain) -> tuple[RunPath, RunPath]:
        """The entries that come before LD_LIBRARY_PATH, and those that come after it."""
        images = [(node, as_elf(image)) for node, image in chain]
        if self._libc == "musl":
            paths = [(node, image.runpath or image.rpath or ()) for node, image in images]
            return [], [(node, entry) for node, path in paths if not is_void(path, "musl") for entry in path]
        node, image = images[0]
        if image.runpath is not None:
            return [], [(node, entry) for entry in image.runpath]
        return [(node, entry) for node, image in images if image.runpath is None for entry in image.rpath or ()], []


def _expand(entries: RunPath, sysroot: Path | None) -> Iterator[str]:
    for owner, entry in entries:
        if (rest := after_origin(entry)) is not None:
            if not owner.in_wheel:
                yield owner.folder + rest
        elif "$" not in entry:
            # A cross-linker may have recorded either the target's path or this machine's.
            if sysroot and entry.startswith("/"):
                yield rooted(sysroot, entry)
            yield entry


def _system_folders(libc: Libc, arch: str, sysroot: Path | None) -> list[str]:
    if not sysroot and sys.platform != "linux":
        return []
    folders = _musl_folders(arch, sysroot) if libc == "musl" else _glibc_folders(arch, sysroot)
    paths = (rooted(sysroot, folder) for folder in dict.fromkeys(folders))
    return [path for path in paths if os.path.isdir(real_path(sysroot, path))]


def _musl_folders(arch: str, sysroot: Path | None) -> list[str]:
    text = _read(sysroot, f"/etc/ld-musl-{_MUSL_NAMES.get(arch, arch)}.path")
    return ["/lib", "/usr/local/lib", "/usr/lib"] if text is None else re.findall(r"[^:\n]+", text)


def _glibc_folders(arch: str, sysroot: Path | None) -> list[str]:
    # The glibc-hwcaps subfolders are left out on purpose: they hold builds for newer CPUs.
    abi = "gnueabihf" if arch == "armv7l" else "gnu"
    triplet = f"{triplet_cpu(arch)}-linux-{abi}"
    built_in = [f"{top}/{lib}" for lib in (f"lib/{triplet}", "lib64", "lib") for top in ("", "/usr")]
    return [*_configured(sysroot, "/etc/ld.so.conf", set()), *built_in]


def _configured(sysroot: Path | None, file: str, seen: set[str]) -> Iterator[str]:
    """The folders that ldconfig puts in the loader's cache."""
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
                    yield from _configured(sysroot, f"/{match}", seen)
        elif line.startswith("/"):
            yield line


def _read(sysroot: Path | None, file: str) -> str | None:
    try:
        with open(real_path(sysroot, rooted(sysroot, file)), encoding="utf-8", errors="replace") as opened:
            return opened.read()
    except OSError:
        return None
