"""The order in which glibc's and musl's loaders look for a library."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from functools import cached_property

from truewheel.binary.image import Need
from truewheel.graph import Node
from truewheel.platforms.base import Chain, Target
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
        self._settings = target.settings
        self._target = target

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

    def on_host(self, need: Need, chain: Chain) -> Iterator[str]:
        name = need.name.rpartition("/")[2]
        if name != need.name:
            yield from self._expand([(chain[0][0], need.name)])
        for folder in self._folders(chain):
            yield os.path.join(folder, name)

    def _folders(self, chain: Chain) -> Iterator[str]:
        early, late = self._run_paths(chain)
        yield from map(str, self._settings.lib_path)
        yield from self._expand(early)
        if (variable := os.environ.get("LD_LIBRARY_PATH")) and self._settings.searches_system:
            yield from variable.split(os.pathsep)
        yield from self._expand(late)
        if self._settings.searches_system and not as_elf(chain[0][1]).skips_default_folders:
            yield from self._system_folders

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

    def _expand(self, entries: RunPath) -> Iterator[str]:
        for owner, entry in entries:
            if (rest := after_origin(entry)) is not None:
                if not owner.in_wheel:
                    yield owner.folder + rest
            elif "$" not in entry:
                # A cross-linker may have recorded either the target's path or this machine's.
                if self._settings.sysroot and entry.startswith("/"):
                    yield rooted(self._settings.sysroot, entry)
                yield entry

    @cached_property
    def _system_folders(self) -> list[str]:
        sysroot = self._settings.sysroot
        if not sysroot and sys.platform != "linux":
            return []
        folders = self._musl_folders() if self._libc == "musl" else self._glibc_folders()
        paths = (rooted(sysroot, folder) for folder in dict.fromkeys(folders))
        return [path for path in paths if os.path.isdir(real_path(sysroot, path))]

    def _musl_folders(self) -> list[str]:
        text = self._read(f"/etc/ld-musl-{_MUSL_NAMES.get(self._arch, self._arch)}.path")
        return ["/lib", "/usr/local/lib", "/usr/lib"] if text is None else re.findall(r"[^:\n]+", text)

    def _glibc_folders(self) -> list[str]:
        # The glibc-hwcaps subfolders are left out on purpose: they hold builds for newer CPUs.
        abi = "gnueabihf" if self._arch == "armv7l" else "gnu"
        triplet = f"{triplet_cpu(self._arch)}-linux-{abi}"
        built_in = [f"{top}/{lib}" for lib in (f"lib/{triplet}", "lib64", "lib") for top in ("", "/usr")]
        return [*self._configured("/etc/ld.so.conf", set()), *built_in]

    def _configured(self, file: str, seen: set[str]) -> Iterator[str]:
        """The folders that ldconfig puts in the loader's cache."""
        if file in seen:
            return
        seen.add(file)
        for line in (self._read(file) or "").splitlines():
            line = line.partition("#")[0].strip()
            if line.startswith(("include ", "include\t")):
                root = str(self._settings.sysroot or "/")
                for pattern in line.split()[1:]:
                    absolute = os.path.normpath(os.path.join(os.path.dirname(file), pattern))
                    for match in sorted(glob.glob(absolute.lstrip("/\\"), root_dir=root)):
                        yield from self._configured(f"/{match}", seen)
            elif line.startswith("/"):
                yield line

    def _read(self, file: str) -> str | None:
        sysroot = self._settings.sysroot
        try:
            with open(real_path(sysroot, rooted(sysroot, file)), encoding="utf-8", errors="replace") as opened:
                return opened.read()
        except OSError:
            return None
