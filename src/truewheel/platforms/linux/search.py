"""Lists where glibc's and musl's loaders look for a library, in their order.

glibc follows ld.so(8), https://man7.org/linux/man-pages/man8/ld.so.8.html: the RPATH of each file in the chain,
LD_LIBRARY_PATH, the file's own RUNPATH, then the system's folders. A file with a RUNPATH uses no RPATH.

musl follows ldso/dynlink.c, https://git.musl-libc.org/cgit/musl/tree/ldso/dynlink.c: LD_LIBRARY_PATH, the run path of
each file in the chain, of either kind, then the system's folders.
"""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from truewheel.binary.elf.identity import is_same_build
from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.image import Need
from truewheel.errors import FormatError
from truewheel.graph import Node
from truewheel.platforms.base import Chain, HostSearch, Target
from truewheel.platforms.linux.libc import Libc, as_elf
from truewheel.platforms.linux.system_libraries import SystemLibraries, lib_folders
from truewheel.platforms.sysroot import rooted
from truewheel.wheel import places
from truewheel.wheel.archive import Member

_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")
_PLATFORMS = {"x86_64": ("x86_64", "haswell")}

RunPath = list[tuple[Node, str]]  # Entries, each with the file that its $ORIGIN refers to.


def after_origin(entry: str) -> str | None:
    """Return what follows $ORIGIN in a path, or None if it does not start with that."""
    match = _ORIGIN.match(entry)
    return entry[match.end() :] if match else None


def origin_folders(node: Node, image: ElfImage) -> list[str]:
    """Return the folders that a file's own run path leads to from $ORIGIN."""
    routes = map(after_origin, image.runpath or image.rpath or ())
    return [places.follow(node.folder, route) for route in routes if route is not None]


def is_ignored_run_path(entries: tuple[str, ...], libc: Libc) -> bool:
    """Return whether the loader ignores this whole run path, as musl does if it has any variable but $ORIGIN."""
    return libc == "musl" and any("$" in _ORIGIN.sub("", entry) for entry in entries)


class Search:
    """The library search of one C library's loader, on one architecture."""

    def __init__(self, libc: Libc, target: Target) -> None:
        self._libc = libc
        self._arch = target.architectures[0]
        self._target = target
        self._systems: dict[Path | None, SystemLibraries] = {}  # By sysroot.
        self._compared: dict[tuple[str, str], bool] = {}

    def in_wheel(self, need: Need, chain: Chain) -> Iterator[str]:
        """Yield the places in the installed wheel that the loader tries. Only $ORIGIN can lead there."""
        node, _ = chain[0]
        if "/" in need.name:
            if node.in_wheel and self._libc == "glibc" and (rest := after_origin(need.name)):
                yield places.follow(node.folder, rest)
            return
        early, late = self._run_paths(chain)
        for_one_python = None  # The place of a file that an entry such as lib/python3.12 leads to.
        for owner, entry in early + late:
            if not owner.in_wheel or (rest := after_origin(entry)) is None:
                continue
            place = places.follow(owner.folder, f"{rest}/{need.name}")
            if self._target.can_follow(owner.folder, rest):
                if for_one_python and place in self._members and self._are_other_builds(for_one_python, place):
                    return  # The other Pythons would get another library than that one does.
                yield place
            elif not for_one_python and places.python_in(owner.folder, rest) and place in self._members:
                for_one_python = place

    def on_host(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        """Yield the paths to try on this machine: a need that is a path, then `-L`, then the loader's own order."""
        name = need.name.rpartition("/")[2]
        if name != need.name:
            yield from _expand([(chain[0][0], need.name)], host.sysroot)
        early, late = self._run_paths(chain)
        folders = [*map(str, host.lib_path), *_expand(self._with_variables(early), host.sysroot)]
        if (variable := os.environ.get("LD_LIBRARY_PATH")) and host.uses_system_folders:
            folders += variable.split(os.pathsep)
        folders += _expand(self._with_variables(late), host.sysroot)
        yield from (os.path.join(folder, name) for folder in folders)
        if host.uses_system_folders and not as_elf(chain[0][1]).skips_default_folders:
            if host.sysroot not in self._systems:
                self._systems[host.sysroot] = SystemLibraries(self._libc, self._arch, host.sysroot)
            yield from self._systems[host.sysroot].candidates(name)

    def before_inherited(self, need: Need, chain: Chain, host: HostSearch) -> Iterator[str]:
        """Yield the paths on this machine that a file's own run path leads to, before any that it inherits."""
        early, late = self._run_paths(chain[:1])
        yield from (os.path.join(folder, need.name) for folder in _expand(early + late, host.sysroot))

    def inherited(self, chain: Chain) -> frozenset[str]:
        """Return the folders that the files of `chain` make the libraries that they load search."""
        folders = set()
        for owner, entry in self._passed_on(chain):
            rest = after_origin(entry)
            folders.add(entry if rest is None else places.follow(owner.folder, rest))
        return frozenset(folders)

    @cached_property
    def _members(self) -> dict[str, Member]:
        """The wheel's files, by place."""
        wheel = self._target.wheel
        return {wheel.place_of(name): member for name, member in wheel.archive.members.items()} if wheel else {}

    def _are_other_builds(self, one: str, other: str) -> bool:
        """Return whether two places hold different libraries. A copy with other run paths, as repair makes, is not."""
        if (one, other) not in self._compared:
            assert self._target.wheel
            read = self._target.wheel.archive.read
            try:
                self._compared[one, other] = not is_same_build(read(self._members[one]), read(self._members[other]))
            except FormatError:
                self._compared[one, other] = True
        return self._compared[one, other]

    def _with_variables(self, entries: RunPath) -> RunPath:
        """Return `entries` with each value that glibc may give $LIB and $PLATFORM, which differs between systems."""
        values = {"LIB": lib_folders(self._arch), "PLATFORM": _PLATFORMS.get(self._arch, (self._arch,))}
        for name, choices in values.items():
            variable = re.compile(rf"\${name}\b|\$\{{{name}\}}")
            if self._libc == "glibc" and any("$" in entry and variable.search(entry) for _, entry in entries):
                entries = [
                    *dict.fromkeys((node, variable.sub(value, entry)) for node, entry in entries for value in choices)
                ]
        return entries

    def _run_paths(self, chain: Chain) -> tuple[RunPath, RunPath]:
        """Return the run path entries that come before LD_LIBRARY_PATH, and those that come after it."""
        node, image = chain[0][0], as_elf(chain[0][1])
        if self._libc == "musl":
            return [], self._passed_on(chain)
        if image.runpath is not None:
            return [], [(node, entry) for entry in image.runpath]
        return self._passed_on(chain), []

    def _passed_on(self, chain: Chain) -> RunPath:
        """Return the run path entries of the files in `chain` that also serve the libraries that those load."""
        inherited: RunPath = []
        for node, image in ((node, as_elf(image)) for node, image in chain):
            if self._libc == "musl":
                entries = image.runpath or image.rpath or ()
                if not is_ignored_run_path(entries, "musl"):
                    inherited += [(node, entry) for entry in entries]
            elif image.runpath is None and image.rpath:
                inherited += [(node, entry) for entry in image.rpath]
        return inherited


def _expand(entries: RunPath, sysroot: Path | None) -> Iterator[str]:
    """Yield the paths on this machine that run path entries stand for."""
    for owner, entry in entries:
        if (rest := after_origin(entry)) is not None:
            if not owner.in_wheel:
                yield owner.folder + rest
        elif "$" not in entry:
            # A cross-linker may have recorded either the target's path or this machine's.
            if sysroot and entry.startswith("/"):
                yield rooted(sysroot, entry)
            yield entry
