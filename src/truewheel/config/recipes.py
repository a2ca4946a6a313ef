"""Reads [tool.truewheel.deps]: how to get and build each native dependency."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from truewheel.config.table import LICENSE_KEYS, Licensing, Table
from truewheel.config.values import (
    unknown_key,
)
from truewheel.errors import usage_error
from truewheel.platforms.registry import SYSTEMS

_SOURCES = ("git", "url", "pypi", "path", "prefix")
_OVERRIDABLE = (*_SOURCES, "rev", "sha256", "subdirectory", "libs", "cmake", "commands", "env")
RECIPE_KEYS = (*_OVERRIDABLE, *LICENSE_KEYS, *SYSTEMS, "version", "min-version", "needs", "contains")


@dataclass(frozen=True)
class Recipe:
    """How to get and build a native dependency on one system: one [tool.truewheel.deps.NAME] table."""

    name: str
    version: str
    min_version: str
    source_kind: str  # git, url, pypi, path or prefix.
    source: str
    rev: str
    sha256: str
    subdirectory: str
    needs: tuple[str, ...]
    libs: tuple[str, ...]
    cmake: Mapping[str, str]
    commands: tuple[str, ...]
    env: Mapping[str, str]
    licensing: Licensing
    contains: Mapping[str, Licensing]

    @property
    def license_files(self) -> list[str]:
        """Return the names of its licence files, and of those of the software that it contains."""
        return [file for licensing in (self.licensing, *self.contains.values()) for file in licensing.files]


def _locate(path: str, bases: list[Path]) -> str:
    candidates = [os.path.normpath(base / os.path.expanduser(path)) for base in bases]
    return next(filter(os.path.exists, candidates), candidates[-1])


def read_recipe(name: str, shared: Table, system: str, deps: Mapping[str, Table], bases: list[Path]) -> Recipe:
    """Read a dependency's table, with its subtable for `system` laid over it."""
    override = shared.table(system, _OVERRIDABLE)
    values = shared.values
    if override.values.keys() & _SOURCES:  # A system's own source replaces the shared one, of whatever kind.
        values = {key: value for key, value in values.items() if key not in _SOURCES}
    table = Table({**values, **override.values}, shared.where)
    kinds = [kind for kind in _SOURCES if kind in table.values]
    if len(kinds) != 1:
        keys = ", ".join(f"`{key}`" for key in _SOURCES)
        raise usage_error(table.where, f"has {len(kinds)} sources for {system}", f"Give exactly one of {keys}.")
    kind, source = kinds[0], table.string(kinds[0])
    if kind in ("url", "pypi") and not re.fullmatch(r"[0-9a-fA-F]{64}", table.string("sha256")):
        hint = "Add the archive's hash as `sha256`, in 64 hex digits."
        raise usage_error(table.where, "has a download that no sha256 pins", hint)
    if kind == "git" and not table.string("rev"):
        raise usage_error(table.where, "has a git source with no `rev`", "Set `rev` to the tag or the commit to build.")
    for need in table.strings("needs"):
        if need not in deps:
            raise unknown_key(f"{table.where}.needs", need, deps, "dependency")
    return Recipe(
        name=name,
        version=table.string("version"),
        min_version=table.string("min-version"),
        source_kind=kind,
        source=_locate(source, bases) if kind in ("path", "prefix") else source,
        rev=table.string("rev"),
        sha256=table.string("sha256").lower(),
        subdirectory=table.string("subdirectory"),
        needs=table.strings("needs"),
        libs=table.strings("libs"),
        cmake={**shared.variables("cmake"), **override.variables("cmake")},
        commands=table.strings("commands"),
        env={**shared.variables("env"), **override.variables("env")},
        licensing=table.licensing(),
        contains={part: t.licensing() for part, t in table.tables("contains", ("version", *LICENSE_KEYS)).items()},
    )
