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
from truewheel.platforms.architectures import ARCHITECTURES, common_name
from truewheel.platforms.registry import SYSTEMS
from truewheel.util.parallel import core_count
from truewheel.util.versions import Version

__all__ = ["KEYS", "Command", "Settings", "load_settings", "unknown_key"]

Command = Literal["repair", "show", "check", "verify", "build", "develop", "env", "init", "publish", "diff"]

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
    backport: bool | None = None  # Unless it is set, only builds for a named target are backported.
    max_size: int | None = None
    strip: str | None = None
    debug_dir: Path | None = None
    # These two are None unless they were set, because the other tools' command lines have other defaults.
    rewrite_record: bool | None = None
    keep_metadata_version: bool | None = None
    ignore: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    test: str | None = None
    test_requires: tuple[str, ...] = ()
    seal: bool = True
    oldest: bool = False
    targets: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    licenses: Mapping[str, Component] = field(default_factory=dict)  # By a glob for the library's name.
    jobs: int = field(default_factory=core_count)
    # The tables for one system, by its name and "", and for one of its architectures, by that one's common name.
    # A value is the parsed one, or the error to raise if a wheel turns out to need it.
    overrides: Mapping[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    flags: frozenset[str] = frozenset()  # The keys that the caller gave, such as "external" and "support.glibc".

    def for_target(self, system: str, arch: str) -> "Settings":
        """Return the settings for one platform: these, then its system's table, then its architecture's.

        Lists are added to, `support` is merged and other values are replaced, except where a flag was given. The
        result has no tables left, so a second call changes nothing.
        """
        settings = replace(self, overrides={})
        for table in dict.fromkeys([(system, ""), (system, common_name(arch))]):
            for key, value in self.overrides.get(table, {}).items():
                if key in self.flags:
                    continue
                if isinstance(value, UsageError):
                    raise value
                if key == "support":
                    value = {name: floor for name, floor in value.items() if f"support.{name}" not in self.flags}
                elif isinstance(value, tuple):
                    value = tuple(dict.fromkeys((*getattr(settings, key.replace("-", "_")), *value)))
                settings = _with_parsed(settings, key, value)
        return settings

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
    "external": Key(values.strings_value, ("repair", "show", "check", "verify", "build", "develop", "publish", "diff")),
    "include": Key(values.libraries_value, ("repair", "show", "build")),
    "provided-by": Key(values.strings_value, ("repair", "show", "build")),
    "data": Key(values.strings_value, ("repair", "show", "check", "verify", "build", "publish", "diff")),
    "no-rename": Key(values.strings_value, ("repair", "build")),
    "support": Key(values.support_value, ("repair", "show", "check", "verify", "build", "develop", "env", "publish")),
    "backport": Key(values.boolean_value, ("repair", "show", "build")),
    "max-size": Key(values.size_value, ("repair", "check", "build", "publish")),
    "strip": Key(values.strip_value, ("repair", "build")),
    "debug-dir": Key(values.output_folder_value, ("repair", "build")),
    "rewrite-record": Key(values.boolean_value, ("repair", "show", "build")),
    "keep-metadata-version": Key(values.boolean_value, ("repair", "build")),
    "ignore": Key(values.strings_value, ("check", "build", "publish", "diff")),
    "skip": Key(values.strings_value, ("verify", "build", "publish")),
    "test": Key(values.string_value, ("verify", "build", "publish")),
    "test-requires": Key(values.strings_value, ("verify", "build", "publish")),
    "seal": Key(values.boolean_value, ("verify", "build", "publish")),
    "oldest": Key(values.boolean_value, ("verify", "build", "publish")),
    "targets": Key(values.strings_value, ("build",)),
    "pythons": Key(values.strings_value, ("build",)),
    "jobs": Key(
        values.count_value, ("repair", "show", "check", "verify", "build", "develop", "env", "publish", "diff")
    ),
}


_TARGET_KEYS = [key for key in KEYS if key not in ("jobs", "targets", "pythons")]
# Another system's folders need not exist on this machine.
_FOLDER_KEYS = ("lib-path", "sysroot")


def load_settings(project: str | os.PathLike[str] | None, command: Command, **flags: object) -> Settings:
    """Read the whole of `project`'s table, if there is one, and lay over it the flags that are not None or empty.

    A flag replaces its key in every table, except that `support` is merged system by system.
    """
    settings = Settings() if project is None else _read_table(project, command)
    for name, value in flags.items():
        if value is not None and value not in ((), [], {}):
            key = name.replace("_", "-")
            parsed = KEYS[key].read(value, f"--{key}", Path())
            given = [f"support.{name}" for name in parsed] if key == "support" else [key]
            settings = replace(_with_parsed(settings, key, parsed), flags=settings.flags.union(given))
    return settings


def _read_table(project: str | os.PathLike[str], command: Command) -> Settings:
    """Return the settings in a project's [tool.truewheel]."""
    if not os.path.isdir(project):
        raise usage_error(project, "is not a folder", "Name the project's folder, which holds its pyproject.toml.")
    file = Path(project, "pyproject.toml")
    table = values.own_table(file, values.read_toml(file))
    values.table_value(table, f"{file}: tool.truewheel", {*KEYS, *_PROJECT_KEYS, *SYSTEMS})
    settings = Settings()
    if table.keys() & _PROJECT_KEYS:
        from truewheel.config.project import load_project

        # Read for every command, so that a misspelt key never waits for the release build to show.
        settings = replace(settings, licenses=load_project(project).licenses)
    where = f"{file}: tool.truewheel"
    for key, parsed in _read_keys(table, where, file.parent, command).items():
        if isinstance(parsed, UsageError):
            raise parsed
        settings = _with_parsed(settings, key, parsed)
    overrides = {}
    for system in filter(table.__contains__, SYSTEMS):
        own = values.table_value(table[system], f"{where}.{system}", {*_TARGET_KEYS, *ARCHITECTURES})
        overrides[system, ""] = _read_override(own, system, f"{where}.{system}", file.parent, command)
        spelt = values.architecture_table({arch: arch for arch in own}, f"{where}.{system}")
        for name, arch in spelt.items():
            inner = values.table_value(own[arch], f"{where}.{system}.{arch}", _TARGET_KEYS)
            overrides[system, name] = _read_override(inner, system, f"{where}.{system}.{arch}", file.parent, command)
    return replace(settings, overrides=overrides)


def _read_override(
    table: Mapping[str, object], system: str, where: str, base: Path, command: Command
) -> dict[str, Any]:
    """Parse the table of a system, or of one of its architectures."""
    parsed = _read_keys(table, where, base, command)
    for key, value in parsed.items():
        if isinstance(value, UsageError) and key not in _FOLDER_KEYS:
            raise value
    if foreign := sorted(parsed.get("support", {}).keys() - SYSTEMS[system].support_keys.keys()):
        cause = f"'{foreign[0]}' says nothing about {SYSTEMS[system].title}"
        raise usage_error(f"{where}.support", cause, "Move it to its own system's table, or to `[tool.truewheel]`.")
    return parsed


def _read_keys(table: Mapping[str, object], where: str, base: Path, command: Command) -> dict[str, Any]:
    """Parse a table's keys. A bad value is returned as its error, or left out if `command` does not use it."""
    parsed: dict[str, Any] = {}
    for key in filter(KEYS.__contains__, table):
        try:
            parsed[key] = KEYS[key].read(table[key], f"{where}.{key}", base)
        except UsageError as error:
            # The machine that publishes has no `lib-path` folder.
            if command in KEYS[key].commands:
                parsed[key] = error
    return parsed


def _with_parsed(settings: Settings, key: str, parsed: Any) -> Settings:
    if key == "support":
        parsed = {**settings.support, **parsed}
    return replace(settings, **{key.replace("-", "_"): parsed})
