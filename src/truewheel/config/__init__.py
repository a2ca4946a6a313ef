"""Settings: `[tool.truewheel]` from pyproject.toml, with the caller's options laid over it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from truewheel.config import values
from truewheel.config.component import Component
from truewheel.config.values import Version, unknown_key
from truewheel.errors import usage_error
from truewheel.util.parallel import core_count

__all__ = ["KEYS", "REPAIR_OPTIONS", "Settings", "Version", "dotted", "load_settings", "unknown_key"]

REPAIR_OPTIONS = (
    *("lib_path", "sysroot", "external", "include", "provided_by"),
    *("data", "no_rename", "support", "max_size", "strip"),
)
_PROJECT_KEYS = {"backend", "toolchain", "version", "library", "variants", "deps", "licenses"}


@dataclass(frozen=True)
class Settings:
    lib_path: tuple[Path, ...] = ()
    sysroot: Path | None = None
    external: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    provided_by: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    no_rename: tuple[str, ...] = ()
    support: Mapping[str, Version] = field(default_factory=dict)
    max_size: int | None = None
    strip: str | None = None
    ignore: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()  # Globs for the modules and members that `verify` leaves alone.
    test: str | None = None
    test_requires: tuple[str, ...] = ()
    licenses: Mapping[str, Component] = field(default_factory=dict)  # By a glob for the library's name.
    linked: tuple[Component, ...] = ()  # What the build put inside the wheel's own binaries.
    jobs: int = field(default_factory=core_count)
    several_releases: bool = False  # Whether a batch may hold more than one project or version.
    # What only the other tools' dialects can ask for.
    lib_suffix: str | None = None
    compression_level: int | None = None
    required_tag: str | None = None
    only_required_tag: bool = False
    searches_system: bool = True
    strips_own_binaries: bool = True
    namespace_packages: tuple[str, ...] = ()

    def is_data(self, member: str) -> bool:
        return any(fnmatchcase(member, glob) for glob in self.data)


def load_settings(project: str | os.PathLike[str] | None, **options: object) -> Settings:
    """Read `project`'s table, if there is one. An option that is neither None nor empty wins.

    Only the keys that `options` names are taken from the table: the others are for other commands.
    """
    settings = Settings()
    if project is not None:
        if not os.path.isdir(project):
            raise usage_error(project, "is not a folder", "Name the project's folder, which holds its pyproject.toml.")
        file = Path(project, "pyproject.toml")
        table = values.own_table(file, values.read_toml(file))
        values.table_value(table, f"{file}: tool.truewheel", {*_READERS, *_PROJECT_KEYS})
        if table.keys() & _PROJECT_KEYS:
            from truewheel.config.project import load_project

            # Read for every command, so that a misspelt key never waits for the release build to show.
            settings = replace(settings, licenses=load_project(project).licenses)
        for key, value in table.items():
            if key not in _READERS or key.replace("-", "_") not in options:
                continue  # It is for another command.
            settings = _with(settings, key, value, f"{file}: tool.truewheel.{key}", file.parent)
    for name, value in options.items():
        if value is not None and value not in ((), [], {}):
            key = name.replace("_", "-")
            settings = _with(settings, key, value, f"--{key}", Path())
    return settings


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _with(settings: Settings, key: str, value: object, where: str, base: Path) -> Settings:
    parsed = _READERS[key](value, where, base)
    if key == "support":
        parsed = {**settings.support, **parsed}
    return replace(settings, **{key.replace("-", "_"): parsed})


_READERS: Mapping[str, Callable[[object, str, Path], Any]] = {
    "lib-path": values.folders_value,
    "sysroot": values.folder_value,
    "external": values.texts_value,
    "include": values.libraries_value,
    "provided-by": values.texts_value,
    "data": values.texts_value,
    "no-rename": values.texts_value,
    "support": values.support_value,
    "max-size": values.size_value,
    "strip": values.strip_value,
    "ignore": values.texts_value,
    "skip": values.texts_value,
    "test": values.text_value,
    "test-requires": values.texts_value,
    "jobs": values.count_value,
}
KEYS = frozenset(_READERS)
