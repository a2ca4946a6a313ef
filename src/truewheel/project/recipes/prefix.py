"""Finds what a recipe really installed, and where."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from truewheel.config.component import Component
from truewheel.config.recipes import Recipe
from truewheel.errors import problem

_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-*", "*/*/lib", "*/*/staticlib")
_SCRIPTS_FOLDER = "scripts"
_LIBRARY = r"(?:lib)?({name}\d*)\.(?:so|dylib|dll\.a|a|lib)"
_VERSION_FILES = (
    "lib*/pkgconfig/{}*.pc",
    "lib/*/pkgconfig/{}*.pc",
    "share/pkgconfig/{}*.pc",
    "lib*/cmake/{}*/*ersion.cmake",
    "lib/*/cmake/{}*/*ersion.cmake",
    "{}*ersion.cmake",
)
_VERSION = re.compile(r'^Version:\s*(\S+)|set\(\w*VERSION\s+"?(\d[\w.]*)', re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Prefix:
    """The folder that a recipe is installed in, with where its headers, libraries and programs are."""

    recipe: Recipe
    root: Path
    include: Path
    lib: Path
    bin: Path
    libs: tuple[str, ...]  # As the linker wants them.
    component: Component
    key: str  # Its cache key, which is part of the key of each recipe that needs it.

    @property
    def scripts(self) -> Path:
        """The folder for PATH in a cross build. It leaves out a built recipe's programs, which cannot run here."""
        return self.bin if self.recipe.source_kind == "prefix" else self.root.with_name(_SCRIPTS_FOLDER)

    def library_files(self) -> list[Path]:
        """Return the files of its `libs`, static and shared. If it declares none, its own name stands in."""
        names = "|".join(map(re.escape, self.recipe.libs or [self.recipe.name.removeprefix("lib")]))
        pattern = re.compile(rf"(lib)?({names})[-.\d]*\.(so[.\d]*|dylib|dll|dll\.a|a|lib)", re.IGNORECASE)
        paths = [path for folder in (self.lib, self.bin) for path in sorted(folder.glob("*"))]
        return [path for path in paths if pattern.fullmatch(path.name) and path.is_file()]

    def expand(self, template: str) -> str:
        """Fill in the placeholders {prefix}, {include}, {lib}, {bin} and {libs}."""
        values = {
            "prefix": self.root,
            "include": self.include,
            "lib": self.lib,
            "bin": self.bin,
            "libs": ",".join(self.libs),
        }
        return re.sub(r"\{(prefix|include|lib|bin|libs)\}", lambda match: str(values[match[1]]), template)


def inspect_prefix(recipe: Recipe, root: Path, component: Component, key: str) -> Prefix:
    """Locate a recipe's headers, libraries and programs under `root`. Each of its `libs` must be there."""
    folders = [folder for pattern in _LIBRARY_FOLDERS for folder in sorted(root.glob(pattern)) if folder.is_dir()]
    matches_by_name = {name: next(_link_names(folders, name), None) for name in recipe.libs}
    if absent := [name for name, match in matches_by_name.items() if not match]:
        cause = f"has no {', '.join(absent)} in {root}"
        raise problem("recipe", recipe.name, cause, "Check `libs` against its build options.")
    located = [match for match in matches_by_name.values() if match]
    lib = located[0][0] if located else next(iter(folders), root / "lib")
    # A versioned folder such as opencv4 is meant to be on the include path itself.
    versioned = [
        path
        for path in sorted(root.glob("include/*"))
        if re.fullmatch(rf"{re.escape(recipe.name)}-?\d[\d.]*", path.name, re.IGNORECASE)
    ]
    bin_folder = lib.parent / "bin" if (lib.parent / "bin").is_dir() else root / "bin"
    include = versioned[-1] if versioned and versioned[-1].is_dir() else root / "include"
    return Prefix(recipe, root, include, lib, bin_folder, tuple(name for _, name in located), component, key)


def link_scripts(root: Path) -> None:
    """Make `Prefix.scripts`, with a command for each script that was installed under `root`, such as xml2-config."""
    folder = root.with_name(_SCRIPTS_FOLDER)
    folder.mkdir()
    for path in filter(Path.is_file, root.glob("bin/*")):
        with path.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:  # Not a link, since it may find its prefix by its own path.
            (folder / path.name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(path))} "$@"\n'))
            (folder / path.name).chmod(0o755)


def installed_version(recipe: Recipe, root: Path) -> str:
    """Return the version that an existing prefix holds, which must not be below the recipe's minimum."""
    if not root.is_dir():
        raise problem("recipe", root, f"is not a folder, but is the prefix of {recipe.name}", "Correct `prefix`.")
    any_case = "".join(f"[{c.lower()}{c.upper()}]" for c in recipe.name)
    # Not tinyxml.pc for tiny.
    is_own = re.compile(rf"(lib)?{re.escape(recipe.name)}[-.\d]*(-?config)?(-?version)?", re.IGNORECASE)
    files = [
        file
        for pattern in _VERSION_FILES
        for start in ("", "lib")
        for file in sorted(root.glob(pattern.format(start + any_case)))
        if is_own.fullmatch(file.stem)
    ]
    matches = (match for file in files if (match := _VERSION.search(file.read_text("utf-8", "replace"))))
    version = next((match[1] or match[2] for match in matches), "")
    minimum = recipe.min_version or recipe.version
    try:
        if minimum and Version(version) < Version(minimum):
            cause = f"has {recipe.name} {version}, below the declared {minimum}"
            raise problem("recipe", root, cause, "Upgrade it, or build it from source.")
    except InvalidVersion:
        cause = f"has no pkg-config or CMake file that shows {recipe.name} to be {minimum} or later"
        raise problem("recipe", root, cause, "Check `prefix`, or leave out the version.") from None
    return version


def _link_names(folders: list[Path], name: str) -> Iterator[tuple[Path, str]]:
    """Yield the folder and the linker's name of each library called `name`, perhaps with a version number added."""
    pattern = re.compile(_LIBRARY.format(name=re.escape(name)))
    for folder in folders:
        matches = [match[1] for path in folder.iterdir() if (match := pattern.fullmatch(path.name))]
        yield from ((folder, match) for match in sorted(matches, key=len))
