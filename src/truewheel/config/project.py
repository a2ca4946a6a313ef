"""The tables that describe a project's native parts: libraries, variants and dependencies."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truewheel.config.component import Component, purl
from truewheel.config.values import own_table, read_toml, table_value, text_value, texts_value, tool_table, unknown_key
from truewheel.errors import usage_error
from truewheel.platforms.registry import SYSTEMS

_LICENSE_KEYS = ("license", "license-files")
_SOURCES = ("git", "url", "pypi", "path", "prefix")
_OVERRIDABLE = (*_SOURCES, "rev", "sha256", "subdirectory", "libs", "cmake", "commands", "env")
_RECIPE_KEYS = (*_OVERRIDABLE, *_LICENSE_KEYS, *SYSTEMS, "version", "min-version", "needs", "contains")
_NAME = re.compile(r"[A-Za-z0-9](?:[\w.+-]*[\w+])?", re.ASCII)


@dataclass(frozen=True)
class Licensing:
    expression: str = ""
    files: tuple[str, ...] = ()
    version: str = ""


@dataclass(frozen=True)
class LibraryConfig:
    name: str
    into: str
    env: str
    version_function: str
    recipe: str
    licensing: Licensing


@dataclass(frozen=True)
class Variant:
    name: str
    external: tuple[str, ...] = ()
    hint: str = ""
    dependencies: tuple[str, ...] = ()
    cmake: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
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
        return [file for licensing in (self.licensing, *self.contains.values()) for file in licensing.files]


@dataclass(frozen=True)
class Project:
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
        return self.root / "pyproject.toml"

    @property
    def has_recipes(self) -> bool:
        return any(self.recipes.values())

    def variant(self, name: str | None) -> Variant | None:
        if name is not None and not self.variants:
            raise usage_error("--variant", "the project has no variants", f"Add [tool.truewheel.variants.{name}].")
        if name is not None and name not in self.variants:
            raise unknown_key("--variant", name, self.variants, "variant")
        return None if name is None else self.variants[name]


class _Table:
    """A table that knows its own name, for messages."""

    def __init__(self, value: object, where: str, known: tuple[str, ...] | None) -> None:
        self.where = where
        self.values = table_value(value, where, known)

    def text(self, key: str) -> str:
        return text_value(self.values.get(key, ""), f"{self.where}.{key}", Path())

    def texts(self, key: str) -> tuple[str, ...]:
        return texts_value(self.values.get(key, []), f"{self.where}.{key}", Path())

    def table(self, key: str, known: tuple[str, ...] | None = None) -> "_Table":
        return _Table(self.values.get(key, {}), f"{self.where}.{key}", known)

    def tables(self, key: str, known: tuple[str, ...]) -> dict[str, "_Table"]:
        outer = self.table(key)
        for name in outer.values:
            if not _NAME.fullmatch(name):
                raise usage_error(
                    outer.where, f"{name!r} cannot be a name", "Use letters, digits, dots, dashes and underscores."
                )
        return {name: outer.table(name, known) for name in outer.values}

    def variables(self, key: str) -> dict[str, str]:
        inner = self.table(key)
        for name in inner.values:
            if not re.fullmatch(r"[A-Za-z_][\w:.+-]*" if key == "cmake" else r"[A-Za-z_]\w*", name, re.ASCII):
                raise usage_error(
                    inner.where, f"{name!r} cannot be a variable's name", "Use letters, digits and underscores."
                )
        return {
            name: ("OFF", "ON")[value]
            if isinstance(value, bool)
            else str(value)
            if isinstance(value, int)
            else inner.text(name)
            for name, value in inner.values.items()
        }

    def licensing(self) -> Licensing:
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        try:
            expression = canonicalize_license_expression(self.text("license")) if self.text("license") else ""
        except InvalidLicenseExpression as error:
            hint = "Use an SPDX expression, such as Apache-2.0, or LicenseRef-NAME for one of your own."
            raise usage_error(f"{self.where}.license", str(error), hint) from None
        return Licensing(expression, self.texts("license-files"), self.text("version"))


def load_project(folder: str | os.PathLike[str], *, use_config: bool = True) -> Project:
    root = Path(folder).absolute()
    file = Path(folder, "pyproject.toml")
    document = read_toml(file)
    top = _Table(own_table(file, document) if use_config else {}, f"{file}: tool.truewheel", None)
    version = top.table("version", ("sdk-file", "suffix-file"))
    deps = top.tables("deps", _RECIPE_KEYS)
    if top.text("toolchain") not in ("", "conda"):
        raise usage_error(
            f"{top.where}.toolchain", f"{top.text('toolchain')!r} is not known", 'The only one is "conda".'
        )
    licenses, homes = top.table("licenses"), _home_folders(root, document)
    return Project(
        root=root,
        document=document,
        backend=top.text("backend"),
        toolchain=top.text("toolchain"),
        sdk_version_file=version.text("sdk-file"),
        suffix_file=version.text("suffix-file"),
        libraries=tuple(
            _library(name, table, deps)
            for name, table in top.tables(
                "library", ("into", "env", "version-function", "recipe", *_LICENSE_KEYS)
            ).items()
        ),
        variants={
            name: Variant(name, t.texts("external"), t.text("hint"), _requirements(t), t.variables("cmake"))
            for name, t in top.tables("variants", ("external", "hint", "dependencies", "cmake")).items()
        },
        recipes={
            system: {name: _recipe(name, t, system, deps, homes) for name, t in deps.items()} for system in SYSTEMS
        },
        licenses={
            glob: _declared(licenses.table(glob, ("name", "version", *_LICENSE_KEYS)), glob, homes)
            for glob in licenses.values
        },
    )


def _home_folders(root: Path, document: Mapping[str, Any]) -> list[Path]:
    """What relative paths count from. In an sdist, maturin may have lifted pyproject.toml out of its crate."""
    manifest = tool_table(document, "maturin").get("manifest-path")
    return [(root / manifest).parent, root] if isinstance(manifest, str) and (root / "PKG-INFO").is_file() else [root]


def _locate(path: str, homes: list[Path]) -> str:
    candidates = [os.path.normpath(home / os.path.expanduser(path)) for home in homes]
    return next(filter(os.path.exists, candidates), candidates[-1])


def component_from(name: str, licensing: Licensing, folders: list[Path], where: str) -> Component:
    """Each licence file is taken from the first of `folders` that has it."""
    texts = []
    for file in licensing.files:
        path = next((folder / file for folder in folders if (folder / file).is_file()), None)
        if path is None:
            raise usage_error(where, f"the licence file {file} is not in {folders[0]}", "Correct license-files.")
        texts.append((Path(file).name, path.read_bytes()))
    return Component(
        name, licensing.version, licensing.expression, tuple(texts), purl("generic", name, licensing.version)
    )


def _declared(table: _Table, glob: str, homes: list[Path]) -> Component:
    name = table.text("name") or re.split(r"[.*?\[]", glob)[0] or glob
    return component_from(name, table.licensing(), homes, table.where)


def _requirements(table: _Table) -> tuple[str, ...]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return tuple(str(Requirement(text)) for text in table.texts("dependencies"))
    except InvalidRequirement as error:
        raise usage_error(
            f"{table.where}.dependencies", str(error).splitlines()[0], "Write each as pip would take it."
        ) from None


def _library(name: str, table: _Table, deps: Mapping[str, _Table]) -> LibraryConfig:
    into = posixpath.normpath(table.text("into").replace("\\", "/"))
    if re.search(r"^[./]|[{}:]", into.replace("{os}", "os").replace("{arch}", "arch")):
        hint = f'Give a folder inside the package, like into = "{name.lower()}/libs/{{os}}/{{arch}}".'
        raise usage_error(f"{table.where}.into", f"{table.text('into')!r} is not a folder in the wheel", hint)
    if (recipe := table.text("recipe")) and recipe not in deps:
        raise unknown_key(f"{table.where}.recipe", recipe, deps, "dependency")
    env = table.text("env") or re.sub(r"\W", "_", name.upper()) + "_LIBRARY_PATH"
    return LibraryConfig(name, into, env, table.text("version-function"), recipe, table.licensing())


def _recipe(name: str, shared: _Table, system: str, deps: Mapping[str, _Table], homes: list[Path]) -> Recipe:
    override = shared.table(system, _OVERRIDABLE)
    values = {
        key: value
        for key, value in shared.values.items()
        if key not in _SOURCES or not override.values.keys() & _SOURCES
    }
    table = _Table({**values, **override.values}, shared.where, None)
    kinds = [kind for kind in _SOURCES if kind in table.values]
    if len(kinds) != 1:
        raise usage_error(
            table.where, f"has {len(kinds)} sources for {system}", f"Give exactly one of {', '.join(_SOURCES)}."
        )
    kind, source = kinds[0], table.text(kinds[0])
    if kind in ("url", "pypi") and not re.fullmatch(r"[0-9a-fA-F]{64}", table.text("sha256")):
        raise usage_error(
            table.where, "has a download that no sha256 pins", "Add the archive's sha256, as 64 hex digits."
        )
    if kind == "git" and not table.text("rev"):
        raise usage_error(table.where, "has a git source with no rev", "Add the tag or the commit to build.")
    for need in table.texts("needs"):
        if need not in deps:
            raise unknown_key(f"{table.where}.needs", need, deps, "dependency")
    return Recipe(
        name=name,
        version=table.text("version"),
        min_version=table.text("min-version"),
        source_kind=kind,
        source=_locate(source, homes) if kind in ("path", "prefix") else source,
        rev=table.text("rev"),
        sha256=table.text("sha256").lower(),
        subdirectory=table.text("subdirectory"),
        needs=table.texts("needs"),
        libs=table.texts("libs"),
        cmake={**shared.variables("cmake"), **override.variables("cmake")},
        commands=table.texts("commands"),
        env={**shared.variables("env"), **override.variables("env")},
        licensing=table.licensing(),
        contains={part: t.licensing() for part, t in table.tables("contains", ("version", *_LICENSE_KEYS)).items()},
    )
