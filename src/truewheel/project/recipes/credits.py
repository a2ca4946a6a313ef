"""Decides which recipes a wheel credits, with which texts, and which bundled libraries are theirs."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.config.component import Component, purl
from truewheel.config.recipes import Recipe
from truewheel.config.table import component_from
from truewheel.project.recipes.prefix import Prefix
from truewheel.provenance.owners import owner_of_file
from truewheel.provenance.reading import license_texts

_LICENSE_FILE = re.compile(r"(LICEN[CS]E|COPYING|COPYRIGHT|NOTICE)([._-].*)?", re.IGNORECASE)
_SHARED_PREFIXES = ("/", "/usr", "/usr/local", "/opt/homebrew", "/opt/local", "~", "~/.local")
_PACKAGE_MANAGER_FOLDERS = ("conda-meta", "Cellar", "../vcpkg")


def recipe_component(recipe: Recipe, in_source: list[Path], elsewhere: list[Path], sha256: str) -> Component:
    """Describe a recipe from its licence keys.

    Files are looked for `in_source`, from its `subdirectory` up, or in its existing prefix; and only then `elsewhere`.
    """
    where, folders = f"tool.truewheel.deps.{recipe.name}", [*in_source, *elsewhere]
    own = component_from(recipe.name, recipe.licensing, folders, where)
    if not own.texts and recipe.source_kind != "prefix":
        own = replace(own, texts=license_texts(next(filter(None, map(_license_files_in, in_source)), [])))
    parts = tuple(
        component_from(name, licensing, folders, f"{where}.contains.{name}")
        for name, licensing in recipe.contains.items()
    )
    checksum = f"sha256:{sha256}" if sha256 else ""
    return replace(own, purl=purl("generic", own.name, own.version, checksum=checksum), contains=parts)


def with_installed_owner(prefix: Prefix) -> Prefix:
    """Credit an existing prefix that declares no licence text to the package that installed its libraries."""
    if prefix.component.texts:
        return prefix
    owner = next(filter(None, map(owner_of_file, prefix.library_files())), None)
    if not owner:
        return prefix
    return replace(prefix, component=replace(owner, contains=(*owner.contains, *prefix.component.contains)))


def is_linked(prefix: Prefix) -> bool:
    """Return whether a recipe's code may be in the wheel even if none of its files is. A mere build tool's is not."""
    recipe = prefix.recipe
    if recipe.libs or recipe.licensing.expression or recipe.licensing.files or recipe.contains:
        return True
    if recipe.source_kind == "prefix":  # It may hold other packages too.
        return any(file.suffix in (".a", ".lib") for file in prefix.library_files())
    if any(prefix.lib.glob("*.a")) or any(prefix.lib.glob("*.lib")):
        return True
    # Headers alone are compiled in, unless they only go with a program.
    return any(prefix.include.glob("*")) and not any(prefix.bin.glob("*"))


def owners_by_path(prefixes: Sequence[Prefix], project_root: Path) -> dict[str, Component]:
    """Return the owners of existing prefixes' files, by glob. A prefix that truewheel built has a marker instead."""
    existing = [prefix for prefix in prefixes if prefix.recipe.source_kind == "prefix" and is_linked(prefix)]
    owners: dict[str, Component] = {}
    for prefix in existing:
        owners |= {glob.escape(os.path.realpath(file)): prefix.component for file in prefix.library_files()}
    for prefix in existing:
        root = prefix.root.resolve()
        others = [project_root, *(other.root for other in prefixes if other is not prefix)]
        if not is_shared(root) and not any(other.resolve().is_relative_to(root) for other in others):
            owners[os.path.join(glob.escape(str(root)), "*")] = prefix.component
    return owners


def _license_files_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if _LICENSE_FILE.fullmatch(path.name)]


def is_shared(root: Path) -> bool:
    """Return whether a prefix is one that many packages are installed into."""
    is_usual = any(root == Path(os.path.expanduser(folder)) for folder in _SHARED_PREFIXES)
    return is_usual or any(os.path.isdir(root / folder) for folder in _PACKAGE_MANAGER_FOLDERS)
