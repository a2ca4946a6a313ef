"""Loads the settings: `[tool.truewheel]` from pyproject.toml, with the caller's flags laid over it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from truewheel.config import values
from truewheel.config.component import Component
from truewheel.config.values import unknown_key
from truewheel.errors import UsageError, usage_error
from truewheel.util.parallel import core_count
from truewheel.util.versions import Version

__all__ = ["KEYS", "Command", "Settings", "load_settings", "unknown_key"]

Command = Literal["repair", "show", "check", "verify", "build", "develop", "env", "init", "publish"]

# The tables that config/project.py reads.
_PROJECT_KEYS = {"backend", "toolchain", "version", "library", "variants", "deps", "licenses"}


@dataclass(frozen=True)
class Settings:
    """The options that are both keys of [tool.truewheel] and flags. docs/reference.md describes each."""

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
    skip: tuple[str, ...] = ()
    test: str | None = None
    test_requires: tuple[str, ...] = ()
    licenses: Mapping[str, Component] = field(default_factory=dict)  # By a glob for the library's name.
    jobs: int = field(default_factory=core_count)

    def is_data(self, member: str) -> bool:
        """Return whether `data` marks a member as payload."""
        return any(fnmatchcase(member, glob) for glob in self.data)


class Key(NamedTuple):
    """How to read one key's value, and the commands that depend on it."""

    read: Callable[[object, str, Path], Any]
    commands: tuple[Command, ...]


KEYS = {
    "lib-path": Key(values.folders_value, ("repair", "show", "build", "develop")),
    "sysroot": Key(values.folder_value, ("repair", "show", "build")),
    "external": Key(values.strings_value, ("repair", "show", "check", "verify", "build", "develop", "publish")),
    "include": Key(values.libraries_value, ("repair", "show", "build")),
    "provided-by": Key(values.strings_value, ("repair", "show", "build")),
    "data": Key(values.strings_value, ("repair", "show", "check", "verify", "build", "publish")),
    "no-rename": Key(values.strings_value, ("repair", "build")),
    "support": Key(values.support_value, ("repair", "show", "check", "build", "develop", "env", "publish")),
    "max-size": Key(values.size_value, ("repair", "check", "build", "publish")),
    "strip": Key(values.strip_value, ("repair", "build")),
    "ignore": Key(values.strings_value, ("check", "build", "publish")),
    "skip": Key(values.strings_value, ("verify", "build", "publish")),
    "test": Key(values.string_value, ("verify", "build", "publish")),
    "test-requires": Key(values.strings_value, ("verify", "build", "publish")),
    "jobs": Key(values.count_value, ("repair", "show", "check", "verify", "build", "develop", "env", "publish")),
}


def load_settings(project: str | os.PathLike[str] | None, command: Command, **flags: object) -> Settings:
    """Read the whole of `project`'s table, if there is one, and lay over it the flags that are not None or empty.

    A flag replaces its key, except that `support` is merged system by system.
    """
    settings = Settings() if project is None else _read_table(project, command)
    for name, value in flags.items():
        if value is not None and value not in ((), [], {}):
            key = name.replace("_", "-")
            settings = _with_value(settings, key, value, f"--{key}", Path())
    return settings


def _read_table(project: str | os.PathLike[str], command: Command) -> Settings:
    """Return the settings in a project's [tool.truewheel]."""
    if not os.path.isdir(project):
        raise usage_error(project, "is not a folder", "Name the project's folder, which holds its pyproject.toml.")
    file = Path(project, "pyproject.toml")
    table = values.own_table(file, values.read_toml(file))
    values.table_value(table, f"{file}: tool.truewheel", {*KEYS, *_PROJECT_KEYS})
    settings = Settings()
    if table.keys() & _PROJECT_KEYS:
        from truewheel.config.project import load_project

        # Read for every command, so that a misspelt key never waits for the release build to show.
        settings = replace(settings, licenses=load_project(project).licenses)
    for key, value in table.items():
        if key in _PROJECT_KEYS:
            continue
        try:
            settings = _with_value(settings, key, value, f"{file}: tool.truewheel.{key}", file.parent)
        except UsageError:
            # A bad value stops only the commands that use it: the machine that publishes has no `lib-path` folder.
            if command in KEYS[key].commands:
                raise
    return settings


def _with_value(settings: Settings, key: str, value: object, where: str, base: Path) -> Settings:
    parsed = KEYS[key].read(value, where, base)
    if key == "support":
        parsed = {**settings.support, **parsed}
    return replace(settings, **{key.replace("-", "_"): parsed})
