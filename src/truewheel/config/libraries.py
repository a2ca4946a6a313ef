"""Reads [tool.truewheel.library] and [tool.truewheel.variants]: the libraries that a ctypes wrapper loads."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from truewheel.config.table import LICENSE_KEYS, Licensing, Table
from truewheel.config.values import architecture_table, unknown_key
from truewheel.errors import usage_error
from truewheel.platforms.architectures import ARCHITECTURES
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.registry import BUILT_SYSTEMS

_NAMING_KEYS = ("into", "file", "arch-names", "os-names")
LIBRARY_KEYS = (*_NAMING_KEYS, "env", "version-function", "version-struct", "recipe", *LICENSE_KEYS)
VARIANT_KEYS = ("external", "hint", "dependencies", "cmake")
TOP_LEVEL = "."  # As `into`: beside the project's modules.

# The names of ctypes's whole-number types, less their `c_`.
_FIELD_TYPES = [
    sign + kind for kind in ("int", "short", "long", "int8", "int16", "int32", "int64") for sign in ("", "u")
]
_FILE_NAME = re.compile(r"\w[\w.+-]*")


@dataclass(frozen=True)
class LibraryConfig:
    """A shared library that the project loads with ctypes: one [tool.truewheel.library.NAME] table."""

    name: str
    into: str
    files: Mapping[str, str]  # By system, the template of the shipped file's name, where it is not the usual one.
    arch_names: Mapping[str, Mapping[str, str]]  # By system, then by the architecture's common name.
    os_names: Mapping[str, str]  # By system.
    env: str
    version_function: str
    version_struct: tuple[str, ...]  # The types of the numbers that the function fills in; none if it returns a string.
    recipe: str
    licensing: Licensing

    def folder_for(self, target: BuildTarget) -> str:
        """Return the folder in the wheel that the library ships in."""
        return self._filled(self.into, target)

    def file_for(self, target: BuildTarget) -> str | None:
        """Return the file name that `file` gives the library, or None if it keeps the usual one."""
        template = self.files.get(target.system.name)
        return self._filled(template, target) if template else None

    def _filled(self, template: str, target: BuildTarget) -> str:
        usual, system = target.folder_names, target.system.name
        arch = self.arch_names[system].get(usual["arch"], usual["arch"])
        return template.format(os=self.os_names.get(system, usual["os"]), arch=arch)


@dataclass(frozen=True)
class Variant:
    """A build of the wrapper under another name, such as for a GPU: one [tool.truewheel.variants.NAME] table."""

    name: str
    external: tuple[str, ...] = ()
    hint: str = ""
    dependencies: tuple[str, ...] = ()
    cmake: Mapping[str, str] = field(default_factory=dict)


def read_variant(name: str, table: Table) -> Variant:
    """Read one variant's table."""
    return Variant(
        name, table.strings("external"), table.string("hint"), _requirements(table), table.variables("cmake")
    )


def _requirements(table: Table) -> tuple[str, ...]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return tuple(str(Requirement(requirement)) for requirement in table.strings("dependencies"))
    except InvalidRequirement as error:
        cause = str(error).splitlines()[0]
        raise usage_error(f"{table.where}.dependencies", cause, "Write each as pip would take it.") from None


def read_library(name: str, table: Table, deps: Mapping[str, Table]) -> LibraryConfig:
    """Read one library's table. `deps` are the recipes that it may name."""
    if (recipe := table.string("recipe")) and recipe not in deps:
        raise unknown_key(f"{table.where}.recipe", recipe, deps, "dependency")
    os_names = table.table("os-names", tuple(BUILT_SYSTEMS))
    return LibraryConfig(
        name=name,
        into=_into(name, table),
        files=_files(table),
        arch_names=_arch_names(table),
        os_names={system: _spelling(os_names, system) for system in os_names.values},
        env=table.string("env") or re.sub(r"\W", "_", name.upper()) + "_LIBRARY_PATH",
        version_function=table.string("version-function"),
        version_struct=_version_struct(table),
        recipe=recipe,
        licensing=table.licensing(),
    )


def _into(name: str, table: Table) -> str:
    written = table.string("into")
    into = posixpath.normpath(written.replace("\\", "/"))
    if not (written and into == TOP_LEVEL) and re.search(r"^[./]|[{}:]", _without_placeholders(into)):
        hint = f'Give a folder inside the package, like `into = "{name.lower()}/libs/{{os}}/{{arch}}"`, or `"."`.'
        raise usage_error(f"{table.where}.into", f"{written!r} is not a folder in the wheel", hint)
    return into


def _files(table: Table) -> dict[str, str]:
    """Read `file`, which is one template for all systems or a table of them by system."""
    if "file" not in table.values:
        return {}
    if isinstance(table.values["file"], dict):
        by_system = table.table("file", tuple(BUILT_SYSTEMS))
        files = {system: by_system.string(system) for system in by_system.values}
    else:
        files = dict.fromkeys(BUILT_SYSTEMS, table.string("file"))
    for template in files.values():
        if not _FILE_NAME.fullmatch(_without_placeholders(template)):
            hint = "Give a name like `libfoo_{arch}.so`. It may hold `{os}` and `{arch}`; its folder goes in `into`."
            raise usage_error(f"{table.where}.file", f"{template!r} is not a file's name", hint)
    return files


def _arch_names(table: Table) -> dict[str, dict[str, str]]:
    """Read `arch-names` for each system, whose own subtable is laid over the shared entries."""
    shared = table.table("arch-names", (*ARCHITECTURES, *BUILT_SYSTEMS))
    return {system: _spellings(shared) | _spellings(shared.table(system, ARCHITECTURES)) for system in BUILT_SYSTEMS}


def _spellings(table: Table) -> dict[str, str]:
    return architecture_table(
        {key: _spelling(table, key) for key in table.values if key not in BUILT_SYSTEMS}, table.where
    )


def _spelling(table: Table, key: str) -> str:
    if not _FILE_NAME.fullmatch(spelling := table.string(key)):
        hint = "Use letters, digits, dots, dashes and underscores."
        raise usage_error(f"{table.where}.{key}", f"{spelling!r} cannot be part of a file's name", hint)
    return spelling


def _version_struct(table: Table) -> tuple[str, ...]:
    where, fields = f"{table.where}.version-struct", table.strings("version-struct")
    for kind in fields:
        if kind not in _FIELD_TYPES:
            hint = f'List the types of the numbers, like `["int", "int", "int"]`, from: {", ".join(_FIELD_TYPES)}.'
            raise usage_error(where, f"{kind!r} is not a type of whole number", hint)
    if fields and not table.string("version-function"):
        raise usage_error(where, "no function is named to fill it", "Name it in `version-function`.")
    return fields


def _without_placeholders(template: str) -> str:
    return template.replace("{os}", "os").replace("{arch}", "arch")
