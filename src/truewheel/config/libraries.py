"""Reads [tool.truewheel.library] and [tool.truewheel.variants]: the libraries that a ctypes wrapper loads."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from truewheel.config.table import LICENSE_KEYS, Licensing, Table
from truewheel.config.values import (
    unknown_key,
)
from truewheel.errors import usage_error

LIBRARY_KEYS = ("into", "env", "version-function", "recipe", *LICENSE_KEYS)
VARIANT_KEYS = ("external", "hint", "dependencies", "cmake")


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
    into = posixpath.normpath(table.string("into").replace("\\", "/"))
    if re.search(r"^[./]|[{}:]", into.replace("{os}", "os").replace("{arch}", "arch")):
        hint = f'Give a folder inside the package, like `into = "{name.lower()}/libs/{{os}}/{{arch}}"`.'
        raise usage_error(f"{table.where}.into", f"{table.string('into')!r} is not a folder in the wheel", hint)
    if (recipe := table.string("recipe")) and recipe not in deps:
        raise unknown_key(f"{table.where}.recipe", recipe, deps, "dependency")
    env = table.string("env") or re.sub(r"\W", "_", name.upper()) + "_LIBRARY_PATH"
    return LibraryConfig(name, into, env, table.string("version-function"), recipe, table.licensing())
