"""Turns the paths that a loader opens on each platform into the keys of a [tool.truewheel.library] table."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from truewheel.commands.init.own_loader import OwnLoader
from truewheel.commands.init.stand_ins import Platform

_ARCH = re.compile(r"(?<![a-z0-9])(x86[_-]64|amd64|x64|aarch64|arm64|armv8|universal2?)(?![a-z0-9])", re.IGNORECASE)
_OS = re.compile(r"(?<![a-z0-9])(linux|darwin|macosx?|osx|mac|windows|win(32|64)?)(?![a-z0-9])", re.IGNORECASE)
_USUAL_FILES = {"linux": "lib{}.so", "macos": "lib{}.dylib"}  # Windows has two customs, so its name is always stated.


class _Place(NamedTuple):
    """Where the library is on one platform, with the platform's names taken out."""

    folder: str
    file: str
    os_spelling: str
    arch_spelling: str


def library_tables(loader: OwnLoader, chosen: str | None) -> dict[str, dict[str, Any]]:
    """Return a table for each library, by its name. There are none if the keys cannot express the paths.

    `chosen` picks one of several libraries, or names the only one.
    """
    paths = loader.paths
    is_alone = all(len(opened) == 1 for opened in paths.values())
    names = [_library_name(path) for opened in paths.values() for path in opened]
    libraries: dict[str, dict[Platform, str]] = {}
    for platform, opened in paths.items():
        for path in opened:
            name = (chosen or names[0]) if is_alone else _library_name(path)
            if libraries.setdefault(name, {}).setdefault(platform, path) != path:
                return {}
    tables = {name: _table(name, places) for name, places in libraries.items() if chosen in (None, name)}
    if loader.override and is_alone:
        tables = {name: table and {**table, "env": loader.override} for name, table in tables.items()}
    return tables if all(tables) and all(tables.values()) else {}


def _library_name(path: str) -> str:
    stem = _OS.sub("", _ARCH.sub("", posixpath.basename(path).partition(".")[0]))
    stem = re.sub(r"-\d+$", "", stem)  # As in libusb-1.0.so.
    return stem.removeprefix("lib").strip("_-")


def _table(name: str, paths: Mapping[Platform, str]) -> dict[str, Any]:
    places = {platform: _place(path) for platform, path in paths.items()}
    folders = {place.folder for place in places.values()}
    files = {platform.name: place.file for platform, place in places.items()}
    os_names = {platform.name: place.os_spelling for platform, place in places.items()}
    for platform, place in places.items():
        template = f"{place.folder}/{files[platform.name]}"
        filled = template.replace("{os}", os_names[platform.name]).replace("{arch}", place.arch_spelling)
        if len(folders) > 1 or filled.removeprefix("./") != paths[platform]:
            return {}
    arch_names: dict[str, dict[str, str]] = {}
    for platform, place in places.items():
        if place.arch_spelling not in ("", platform.arch):
            arch_names.setdefault(platform.name, {})[platform.arch] = place.arch_spelling
    usual_os = {platform.name: platform.system.lower() for platform in places}
    table = {
        "into": folders.pop(),
        "file": {system: file for system, file in files.items() if file != _USUAL_FILES.get(system, "").format(name)},
        "os-names": {system: word for system, word in os_names.items() if word not in ("", usual_os[system])},
        "arch-names": arch_names,
    }
    return {key: value for key, value in table.items() if value}


def _place(path: str) -> _Place:
    top, slash, rest = path.partition("/")  # The package's name is the same everywhere, whatever words it has.
    if not slash:
        top, rest = ".", path
    system, arch = _OS.search(rest), _ARCH.search(rest)
    folder, file = posixpath.split(f"{top}/{_OS.sub('{os}', _ARCH.sub('{arch}', rest))}")
    return _Place(folder, file, system[0] if system else "", arch[0] if arch else "")
