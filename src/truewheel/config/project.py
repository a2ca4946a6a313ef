"""Reads the tables that describe a project's native parts: libraries, variants and dependencies."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truewheel.config.component import Component
from truewheel.config.libraries import LIBRARY_KEYS, VARIANT_KEYS, LibraryConfig, Variant, read_library, read_variant
from truewheel.config.recipes import RECIPE_KEYS, Recipe, read_recipe
from truewheel.config.table import LICENSE_KEYS, Table, component_from
from truewheel.config.values import (
    own_table,
    read_toml,
    tool_table,
    unknown_key,
)
from truewheel.errors import usage_error
from truewheel.platforms.registry import BUILT_SYSTEMS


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


def load_project(folder: str | os.PathLike[str], *, use_config: bool = True) -> Project:
    """Read and validate the project in `folder`. Without `use_config`, [tool.truewheel] is ignored."""
    root = Path(folder).absolute()
    file = Path(folder, "pyproject.toml")
    document = read_toml(file)
    top = Table(own_table(file, document) if use_config else {}, f"{file}: tool.truewheel")
    version = top.table("version", ("sdk-file", "suffix-file"))
    deps = top.tables("deps", RECIPE_KEYS)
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
        libraries=tuple(read_library(name, table, deps) for name, table in top.tables("library", LIBRARY_KEYS).items()),
        variants={name: read_variant(name, table) for name, table in top.tables("variants", VARIANT_KEYS).items()},
        recipes={
            system: {name: read_recipe(name, table, system, deps, bases) for name, table in deps.items()}
            for system in BUILT_SYSTEMS
        },
        licenses={
            glob: _declared_owner(licenses.table(glob, ("name", "version", *LICENSE_KEYS)), glob, bases)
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


def _declared_owner(table: Table, glob: str, bases: list[Path]) -> Component:
    name = table.string("name") or re.split(r"[.*?\[]", glob)[0] or glob
    return component_from(name, table.licensing(), bases, table.where)
