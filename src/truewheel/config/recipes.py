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
from truewheel.platforms.registry import BUILT_SYSTEMS

_SOURCES = ("git", "url", "pypi", "path", "prefix")
_BUILD_SYSTEMS = ("cmake", "meson", "configure")
_BUILD_KEYS = (*_BUILD_SYSTEMS, "commands", "tools")
_OVERRIDABLE = (*_SOURCES, *_BUILD_KEYS, "rev", "sha256", "subdirectory", "patches", "libs", "env")
TOOLS = ("cmake", "meson", "ninja")
RECIPE_KEYS = (*_OVERRIDABLE, *LICENSE_KEYS, *BUILT_SYSTEMS, "version", "min-version", "needs", "contains")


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
    patches: tuple[str, ...]
    build_system: str  # cmake, meson, configure or commands; empty if the source's files are to tell.
    tools: tuple[str, ...]
    cmake: Mapping[str, str]
    meson: Mapping[str, str]
    configure: tuple[str, ...]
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


def _build_system(shared: Table, override: Table) -> str:
    """Return the build system that a system's own table names, or else the shared one."""
    commands = (override if "commands" in override.values else shared).strings("commands")
    for table in (override, shared):
        named = [key for key in _BUILD_SYSTEMS if key in table.values]
        if commands:  # They have always come before `cmake`, in whichever table.
            named = [key for key in named if key != "cmake"]
            if "commands" in table.values:
                named.append("commands")
        if len(named) > 1:
            hint = "Keep one. A system's own table, such as `windows`, may name another."
            raise usage_error(table.where, f"has both `{named[0]}` and `{named[1]}`", hint)
        if named:
            return named[0]
    return ""


def _meson_options(table: Table) -> dict[str, str]:
    """Return a table of Meson's options, with each value as its command line spells it."""
    inner, options = table.table("meson"), {}
    for name, value in inner.values.items():
        if not re.fullmatch(r"\w[\w:.+-]*", name, re.ASCII):
            raise usage_error(inner.where, f"{name!r} cannot be an option's name", "Spell it as `meson setup` does.")
        if isinstance(value, int):
            options[name] = str(value).lower()  # True becomes "true".
        elif isinstance(value, list):
            options[name] = repr(list(inner.strings(name)))
        else:
            options[name] = inner.string(name)
    return options


def read_recipe(name: str, shared: Table, system: str, deps: Mapping[str, Table], bases: list[Path]) -> Recipe:
    """Read a dependency's table, with its subtable for `system` laid over it."""
    override = shared.table(system, _OVERRIDABLE)
    values = shared.values
    if override.values.keys() & _SOURCES:  # A system's own source replaces the shared one, of whatever kind.
        # A shared hash may be a mirror's too, but not that of a repository or a local file.
        replaced = _SOURCES if override.values.keys() & {"url", "pypi"} else (*_SOURCES, "sha256")
        values = {key: value for key, value in values.items() if key not in replaced}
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
    for tool in table.strings("tools"):
        if tool not in TOOLS:
            raise unknown_key(f"{table.where}.tools", tool, TOOLS, "tool")
    build_system = _build_system(shared, override)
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
        patches=tuple(_locate(patch, bases) for patch in table.strings("patches")),
        build_system=build_system,
        tools=table.strings("tools"),
        cmake={**shared.variables("cmake"), **override.variables("cmake")},
        meson={**_meson_options(shared), **_meson_options(override)} if build_system == "meson" else {},
        configure=table.strings("configure") if build_system == "configure" else (),
        commands=table.strings("commands") if build_system == "commands" else (),
        env={**shared.variables("env"), **override.variables("env")},
        licensing=table.licensing(),
        contains={part: t.licensing() for part, t in table.tables("contains", ("version", *LICENSE_KEYS)).items()},
    )
