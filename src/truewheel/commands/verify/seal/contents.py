"""Chooses what the seal shows: what every Linux has, the interpreter, the tag's system libraries and the externals."""

import functools
import glob
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from truewheel.binary import read_images
from truewheel.commands.verify.seal import Contents
from truewheel.errors import FormatError
from truewheel.util.files import map_file

PROGRAM_FOLDERS = ("/usr/bin", "/bin", "/usr/sbin", "/sbin")

_SHELL = "/bin/sh"
# Imports run these to learn about the machine. Even Debian's slimmest image has them.
_PROGRAMS = """
    sh bash env awk basename cat chmod cp cut date df dirname echo expr false getconf grep gzip head id ldd ln ls mkdir
    mktemp mv nproc printf pwd readlink realpath rm sed sleep sort stat tail tar test touch tr true uname wc whoami
"""
_BASICS = """
    /dev /proc /sys
    /etc/group /etc/host.conf /etc/hostname /etc/hosts /etc/localtime /etc/machine-id /etc/nsswitch.conf
    /etc/os-release /etc/passwd /etc/protocols /etc/resolv.conf /etc/services
    /etc/pki /etc/ssl /usr/lib/ssl /usr/share/ca-certificates
    /usr/lib/locale /usr/share/zoneinfo /lib/terminfo /usr/share/terminfo
"""
# What parts of the standard library read, below the interpreter's prefix.
_PYTHON_DATA = ("ssl", "lib/ossl-modules", "lib/tcl*", "lib/tk*", "share/tcltk", "share/terminfo", "share/zoneinfo")
# glibc opens these itself, to look up users and hosts.
_NAME_SERVICES = ("libnss_files.so.2", "libnss_dns.so.2")
_CACHE_LINE = re.compile(r"^\t(\S+) \((.*)\) => (/.*)$", re.MULTILINE)
_TRACE_LINE = re.compile(r"^\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


class CacheEntry(NamedTuple):
    """A line of `ldconfig -p`."""

    name: str
    kind: str  # Such as "libc6,x86-64".
    path: str


def every_linux(variables: Mapping[str, str]) -> Contents:
    """Return a shell with the basic programs, the kernel's folders, the basics of /etc, and a home to write to."""
    search = os.pathsep.join(PROGRAM_FOLDERS)
    programs = [path for name in _PROGRAMS.split() if (path := shutil.which(name, path=search))]
    needs = {name for program in programs for name in _needs(program)}
    writable = [variables.get(name, "") for name in ("HOME", "TMPDIR", "XDG_RUNTIME_DIR")]
    return Contents(
        shown=(*_BASICS.split(), _SHELL, *programs, *_trace(_SHELL, needs).values()),
        folders=("/tmp", "/var/tmp", "/run", *PROGRAM_FOLDERS, *filter(os.path.isabs, writable)),
    )


def program(path: str, plugins: Iterable[str] = ()) -> Contents:
    """Return a program of this machine, with the libraries that it and its `plugins` need."""
    return Contents(shown=(path, *_trace(path, plugins).values()))


def python(executable: str, prefix: str, standard_folders: Sequence[str]) -> Contents:
    """Return an interpreter of this machine with its standard library, and nothing else of its prefix."""
    modules = [path for folder in standard_folders for path in glob.glob(f"{glob.escape(folder)}/*.so")]
    data = [path for pattern in _PYTHON_DATA for path in glob.glob(f"{glob.escape(prefix)}/{pattern}")]
    return program(executable, modules) | Contents(shown=(*standard_folders, *data))


def system_libraries(is_allowed: Callable[[str], bool], external_folders: Sequence[Path], shown: Contents) -> Contents:
    """Return this machine's libraries whose names are allowed, and the `external_folders`, with all that they need.

    The seal has no ld.so.cache. So whatever was found through it, here or in `shown`, gets a symlink beside libc.
    """
    in_folders = [str(path) for folder in external_folders for path in folder.glob("*.so*") if is_allowed(path.name)]
    cache = _loader_cache()
    libc_folder = _libc_folder()
    names = {entry.name for entry in cache} or set(os.listdir(libc_folder))
    allowed = {*filter(is_allowed, (name for name in names if not name.startswith("libnss_"))), *_NAME_SERVICES}
    found = _trace(_SHELL, [*sorted(allowed), *in_folders], external_folders)
    paths = {*found.values(), *shown.shown}
    return (
        Contents(shown=(*map(str, external_folders), f"{libc_folder}/gconv"))
        | libraries(paths, cache)
        | ldconfig(entry for entry in cache if entry.name in allowed and entry.path in paths)
    )


def libraries(paths: Collection[str], cache: Sequence[CacheEntry] = ()) -> Contents:
    """Return libraries of this machine, in such a way that those in its ld.so.cache are still found by name."""
    folder = _libc_folder()
    cached = {f"{folder}/{entry.name}": entry.path for entry in cache or _loader_cache() if entry.path in paths}
    symlinks = {link: path for link, path in cached.items() if not os.path.lexists(link)}
    return Contents(shown=sorted(paths), symlinks=symlinks)


def ldconfig(entries: Iterable[CacheEntry]) -> Contents:
    """Return an ldconfig that lists only `entries`. `ctypes.util.find_library` asks it what the machine has."""
    lines = "".join(f"\t{entry.name} ({entry.kind}) => {entry.path}\n" for entry in entries)
    return Contents(scripts={"/sbin/ldconfig": f"#!{_SHELL}\nprintf %s {shlex.quote(lines)}\n"})


def loader_of(path: str) -> str | None:
    """Return the dynamic loader that a program of this machine names, or None if it has none."""
    with suppress(OSError, FormatError):
        return getattr(read_images(map_file(path))[0], "interpreter", None)
    return None


def traced_files(listing: str) -> dict[str, str]:
    """Return the files in a loader's listing, as `ldd` prints it, by name."""
    return {name or file: file for name, file in _TRACE_LINE.findall(listing)}


@functools.cache
def _libc_folder() -> str:
    return next((os.path.dirname(path) for name, path in _trace(_SHELL).items() if "libc." in name), "/lib")


def _needs(path: str) -> list[str]:
    with suppress(OSError, FormatError):
        return [need.name for image in read_images(map_file(path)) for need in image.needs]
    return []


def _loader_cache() -> list[CacheEntry]:
    return [CacheEntry(*fields) for fields in _CACHE_LINE.findall(_output(["/sbin/ldconfig", "-p"], {}))]


def _trace(path: str, preloaded: Iterable[str] = (), folders: Sequence[Path] = ()) -> dict[str, str]:
    """Ask the real loader for the files of a program and of the `preloaded` libraries, by name. No code is run."""
    if not (loader := loader_of(path)):
        return {}
    # LD_PRELOAD cannot hold a space, so such a file is named alone, and found through its folder.
    awkward = [library for library in preloaded if " " in library]
    search = dict.fromkeys([*map(str, folders), *map(os.path.dirname, awkward)])
    variables = {
        "LD_PRELOAD": " ".join(os.path.basename(library) if " " in library else library for library in preloaded),
        "LD_LIBRARY_PATH": os.pathsep.join(search),
        # Unlike glibc's --list, this goes on after a library that is missing.
        "LD_TRACE_LOADED_OBJECTS": "1",
    }
    listing = _output([loader, *(["--list"] if "musl" in loader else []), os.path.realpath(path)], variables)
    return {loader: loader} | traced_files(listing)


def _output(command: Sequence[str], variables: Mapping[str, str]) -> str:
    try:
        return os.fsdecode(subprocess.run(command, env=variables, capture_output=True, check=False).stdout)
    except OSError:
        return ""
