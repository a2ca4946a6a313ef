"""Reads the tables that describe a project's native parts: libraries, variants and dependencies."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truewheel.config.component import Component, purl
from truewheel.config.values import (
    own_table,
    read_toml,
    string_value,
    strings_value,
    table_value,
    tool_table,
    unknown_key,
)
from truewheel.errors import usage_error
from truewheel.platforms.registry import SYSTEMS

_LICENSE_KEYS = ("license", "license-files")
_LIBRARY_KEYS = ("into", "env", "version-function", "recipe", *_LICENSE_KEYS)
_VARIANT_KEYS = ("external", "hint", "dependencies", "cmake")
_SOURCES = ("git", "url", "pypi", "path", "prefix")
_OVERRIDABLE = (*_SOURCES, "rev", "sha256", "subdirectory", "libs", "cmake", "commands", "env")
_RECIPE_KEYS = (*_OVERRIDABLE, *_LICENSE_KEYS, *SYSTEMS, "version", "min-version", "needs", "contains")
_NAME = re.compile(r"[A-Za-z0-9](?:[\w.+-]*[\w+])?", re.ASCII)


@dataclass(frozen=True)
class Licensing:
    """The licence and the version that the configuration declares for a piece of software."""

    expression: str = ""
    files: tuple[str, ...] = ()
    version: str = ""


@dataclass(frozen=True)
class LibraryConfig:
    """A shared library that the project loads with ctypes: one [tool.truewheel.library.NAME] table."""

    name: str
    into: str
    env: str
    version_function: str
    recipe: str
    licensing: Licensing


@dataclass(frozen=True)
class Variant:
    """A build of the wrapper under another name, such as for a GPU: one [tool.truewheel.variants.NAME] table."""

    name: str
    external: tuple[str, ...] = ()
    hint: str = ""
    dependencies: tuple[str, ...] = ()
    cmake: Mapping[str, str] = field(default_factory=dict)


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


@dataclass(frozen=True)
class Project:
    """A Python project's folder, and what its pyproject.toml says about its native parts."""

    root: Path
    document: Mapping[str, Any]  # All of pyproject.toml.
    backend: str
    toolchain: str
    sdk_version_file: str
    suffix_file: str
    libraries: tuple[LibraryConfig, ...]
    variants: Mapping[str, Variant]
    recipes: Mapping[str, Mapping[str, Recipe]]  # By system, then by name.
    licenses: Mapping[str, Component]

    @property
    def file(self) -> Path:
        """Return the path of pyproject.toml, which need not exist."""
        return self.root / "pyproject.toml"

    @property
    def has_recipes(self) -> bool:
        """Return whether the project declares any native dependency."""
        return any(self.recipes.values())

    def variant(self, name: str | None) -> Variant | None:
        """Return the variant that `--variant` names, or None if it was not given."""
        if name is None:
            return None
        if not self.variants:
            raise usage_error("--variant", "the project has no variants", f"Add `[tool.truewheel.variants.{name}]`.")
        if name not in self.variants:
            raise unknown_key("--variant", name, self.variants, "variant")
        return self.variants[name]


class _Table:
    """A table that knows its own name, for messages."""

    def __init__(self, value: object, where: str, known: tuple[str, ...] | None = None) -> None:
        self.where = where
        self.values = table_value(value, where, known)

    def string(self, key: str) -> str:
        return string_value(self.values.get(key, ""), f"{self.where}.{key}", Path())

    def strings(self, key: str) -> tuple[str, ...]:
        return strings_value(self.values.get(key, []), f"{self.where}.{key}", Path())

    def table(self, key: str, known: tuple[str, ...] | None = None) -> "_Table":
        return _Table(self.values.get(key, {}), f"{self.where}.{key}", known)

    def tables(self, key: str, known: tuple[str, ...]) -> dict[str, "_Table"]:
        """Return the subtables of `key` by name, each of which may have only the `known` keys."""
        outer = self.table(key)
        for name in outer.values:
            if not _NAME.fullmatch(name):
                hint = "Use letters, digits, dots, dashes and underscores."
                raise usage_error(outer.where, f"{name!r} cannot be a name", hint)
        return {name: outer.table(name, known) for name in outer.values}

    def variables(self, key: str) -> dict[str, str]:
        """Return a table of CMake or environment variables, with each value as a string."""
        inner = self.table(key)
        pattern = r"[A-Za-z_][\w:.+-]*" if key == "cmake" else r"[A-Za-z_]\w*"
        for name in inner.values:
            if not re.fullmatch(pattern, name, re.ASCII):
                hint = "Use letters, digits and underscores."
                raise usage_error(inner.where, f"{name!r} cannot be a variable's name", hint)
        return {name: inner._variable(name) for name in inner.values}

    def _variable(self, name: str) -> str:
        value = self.values[name]
        if isinstance(value, bool):
            return "ON" if value else "OFF"
        if isinstance(value, int):
            return str(value)
        return self.string(name)

    def licensing(self) -> Licensing:
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        try:
            expression = canonicalize_license_expression(self.string("license")) if self.string("license") else ""
        except InvalidLicenseExpression as error:
            hint = "Use an SPDX expression, such as `Apache-2.0`, or `LicenseRef-NAME` for one of your own."
            raise usage_error(f"{self.where}.license", str(error), hint) from None
        return Licensing(expression, self.strings("license-files"), self.string("version"))


def load_project(folder: str | os.PathLike[str], *, use_config: bool = True) -> Project:
    """Read and validate the project in `folder`. Without `use_config`, [tool.truewheel] is ignored."""
    root = Path(folder).absolute()
    file = Path(folder, "pyproject.toml")
    document = read_toml(file)
    top = _Table(own_table(file, document) if use_config else {}, f"{file}: tool.truewheel")
    version = top.table("version", ("sdk-file", "suffix-file"))
    deps = top.tables("deps", _RECIPE_KEYS)
    if top.string("toolchain") not in ("", "conda"):
        cause = f"{top.string('toolchain')!r} is not a known toolchain"
        raise usage_error(f"{top.where}.toolchain", cause, 'The only one is `"conda"`.')
    licenses, bases = top.table("licenses"), _base_folders(root, document)
    return Project(
        root=root,
        document=document,
        backend=top.string("backend"),
        toolchain=top.string("toolchain"),
        sdk_version_file=version.string("sdk-file"),
        suffix_file=version.string("suffix-file"),
        libraries=tuple(_library(name, table, deps) for name, table in top.tables("library", _LIBRARY_KEYS).items()),
        variants={name: _variant(name, table) for name, table in top.tables("variants", _VARIANT_KEYS).items()},
        recipes={
            system: {name: _recipe(name, table, system, deps, bases) for name, table in deps.items()}
            for system in SYSTEMS
        },
        licenses={
            glob: _declared_owner(licenses.table(glob, ("name", "version", *_LICENSE_KEYS)), glob, bases)
            for glob in licenses.values
        },
    )


def _base_folders(root: Path, document: Mapping[str, Any]) -> list[Path]:
    """Return the folders that relative paths start from.

    In an sdist, maturin may have lifted pyproject.toml out of its crate.
    """
    manifest = tool_table(document, "maturin").get("manifest-path")
    if isinstance(manifest, str) and (root / "PKG-INFO").is_file():
        return [(root / manifest).parent, root]
    return [root]


def _locate(path: str, bases: list[Path]) -> str:
    candidates = [os.path.normpath(base / os.path.expanduser(path)) for base in bases]
    return next(filter(os.path.exists, candidates), candidates[-1])


def component_from(name: str, licensing: Licensing, folders: list[Path], where: str) -> Component:
    """Make a component from a declared licence, reading each file from the first of `folders` that has it."""
    texts = []
    for file in licensing.files:
        path = next((folder / file for folder in folders if (folder / file).is_file()), None)
        if path is None:
            raise usage_error(where, f"the licence file {file} is not in {folders[0]}", "Correct `license-files`.")
        texts.append((Path(file).name, path.read_bytes()))
    return Component(
        name, licensing.version, licensing.expression, tuple(texts), purl("generic", name, licensing.version)
    )


def _declared_owner(table: _Table, glob: str, bases: list[Path]) -> Component:
    name = table.string("name") or re.split(r"[.*?\[]", glob)[0] or glob
    return component_from(name, table.licensing(), bases, table.where)


def _variant(name: str, table: _Table) -> Variant:
    return Variant(
        name, table.strings("external"), table.string("hint"), _requirements(table), table.variables("cmake")
    )


def _requirements(table: _Table) -> tuple[str, ...]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return tuple(str(Requirement(requirement)) for requirement in table.strings("dependencies"))
    except InvalidRequirement as error:
        cause = str(error).splitlines()[0]
        raise usage_error(f"{table.where}.dependencies", cause, "Write each as pip would take it.") from None


def _library(name: str, table: _Table, deps: Mapping[str, _Table]) -> LibraryConfig:
    into = posixpath.normpath(table.string("into").replace("\\", "/"))
    if re.search(r"^[./]|[{}:]", into.replace("{os}", "os").replace("{arch}", "arch")):
        hint = f'Give a folder inside the package, like `into = "{name.lower()}/libs/{{os}}/{{arch}}"`.'
        raise usage_error(f"{table.where}.into", f"{table.string('into')!r} is not a folder in the wheel", hint)
    if (recipe := table.string("recipe")) and recipe not in deps:
        raise unknown_key(f"{table.where}.recipe", recipe, deps, "dependency")
    env = table.string("env") or re.sub(r"\W", "_", name.upper()) + "_LIBRARY_PATH"
    return LibraryConfig(name, into, env, table.string("version-function"), recipe, table.licensing())


def _recipe(name: str, shared: _Table, system: str, deps: Mapping[str, _Table], bases: list[Path]) -> Recipe:
    """Read a dependency's table, with its subtable for `system` laid over it."""
    override = shared.table(system, _OVERRIDABLE)
    values = shared.values
    if override.values.keys() & _SOURCES:  # A system's own source replaces the shared one, of whatever kind.
        values = {key: value for key, value in values.items() if key not in _SOURCES}
    table = _Table({**values, **override.values}, shared.where)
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
        contains={part: t.licensing() for part, t in table.tables("contains", ("version", *_LICENSE_KEYS)).items()},
    )
