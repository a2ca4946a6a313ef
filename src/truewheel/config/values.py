"""Reads pyproject.toml, and validates single values from it.

In each `*_value` function, `where` names the value in messages, and relative paths start from `base`.
"""

import os
import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from truewheel.errors import UsageError, usage_error
from truewheel.platforms.architectures import ARCHITECTURES, common_name
from truewheel.platforms.registry import SYSTEMS
from truewheel.util import limits
from truewheel.util.text import decode_utf8
from truewheel.util.versions import Version

_SIZE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def read_toml(file: Path) -> dict[str, Any]:
    """Parse a TOML file, or return an empty table if there is no such file."""
    try:
        if not file.is_file():
            return {}
        with file.open("rb") as opened:
            content = opened.read(limits.TEXT_FILE_BYTES + 1)
    except OSError as error:
        raise usage_error(file, f"cannot be read: {error.strerror}", "Check the file's permissions.") from None
    if len(content) > limits.TEXT_FILE_BYTES:
        raise usage_error(file, "is too large to be a project file", "Check that this is the project's pyproject.toml.")
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(decode_utf8(content))
    except UnicodeDecodeError:
        raise usage_error(file, "is not UTF-8 text", "Save it as UTF-8, as TOML requires.") from None
    except (ValueError, RecursionError) as error:
        raise usage_error(file, f"is not valid TOML: {error}", "Correct that line.") from None


def tool_table(document: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """Return another tool's [tool.NAME] table. A malformed one counts as empty, since that tool will report it."""
    tool = document.get("tool")
    table = tool.get(name) if isinstance(tool, dict) else None
    return table if isinstance(table, dict) else {}


def own_table(file: Path, document: Mapping[str, Any]) -> dict[str, object]:
    """Return the [tool.truewheel] table, which is empty if the document has none."""
    tool = document.get("tool", {})
    table = tool.get("truewheel", {}) if isinstance(tool, dict) else {}
    if not isinstance(table, dict):
        raise usage_error(file, "`tool.truewheel` is not a table", "Write it as `[tool.truewheel]`.")
    return table


def unknown_key(where: str, key: str, known: Collection[str], noun: str = "key") -> UsageError:
    """Make the error for a name that is not among `known`, suggesting the nearest one."""
    import difflib

    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(sorted(known))}."
    return usage_error(where, f"unknown {noun} '{key}'", hint)


def strings_value(value: object, where: str, base: Path) -> tuple[str, ...]:
    """Read a list of non-empty strings. A single string counts as a list of one."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) and item and "\0" not in str(item) for item in items):
        raise usage_error(where, f"expected a list of names, not {value!r}", 'Write it like `["one", "two"]`.')
    return tuple(map(str, items))


def string_value(value: object, where: str, base: Path) -> str:
    """Read a string."""
    if not isinstance(value, str) or "\0" in value:
        raise usage_error(where, f"expected a string, not {value!r}", "Put it in quotes.")
    return value


def libraries_value(value: object, where: str, base: Path) -> tuple[str, ...]:
    """Read a list of libraries. Bare names stay as they are, and paths are made absolute."""
    names = strings_value(value, where, base)
    return tuple(os.path.abspath(base / name) if os.path.dirname(name) else name for name in names)


def folders_value(value: object, where: str, base: Path) -> tuple[Path, ...]:
    """Read a list of existing folders, as absolute paths."""
    folders = tuple(base / name for name in strings_value(value, where, base))
    for folder in folders:
        if not os.path.isdir(folder):
            raise usage_error(where, f"{folder} is not a folder", "Name a folder that exists.")
    return tuple(folder.absolute() for folder in folders)


def folder_value(value: object, where: str, base: Path) -> Path:
    """Read one existing folder, as an absolute path."""
    if not isinstance(value, str | os.PathLike):
        raise usage_error(where, f"expected one folder, not {value!r}", "Give its path, in quotes.")
    return folders_value([value], where, base)[0]


def output_folder_value(value: object, where: str, base: Path) -> Path:
    """Read a folder to write into, which need not exist yet."""
    if not isinstance(value, str | os.PathLike) or not str(value).strip() or "\0" in str(value):
        raise usage_error(where, f"expected one folder, not {value!r}", "Give its path, in quotes.")
    folder = base / os.path.expanduser(value)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise usage_error(where, f"{str(folder)!r} is not a folder", "Name a folder, which is made if need be.")
    return folder


def support_value(value: object, where: str, base: Path) -> dict[str, Version]:
    """Read a `support` table, such as { glibc = "2.28" }, into a version for each key."""
    if not isinstance(value, Mapping):
        raise usage_error(where, f"expected a table, not {value!r}", 'Write it like `{ glibc = "2.28" }`.')
    known = {key: entry for system in SYSTEMS.values() for key, entry in system.support_keys.items()}
    floors = {}
    for key, version in value.items():
        if key not in known:
            raise unknown_key(where, str(key), known)
        # A TOML number will not do: 2.30 would arrive as 2.3.
        match = re.fullmatch(known[key].pattern, version.strip()) if isinstance(version, str) else None
        if not match:
            hint = f'Give it as a string, like `{key}="{known[key].example}"`.'
            raise usage_error(where, f"{version!r} is not a {key} version", hint)
        numbers = tuple(int(number or 0) for number in match.groups())
        floors[key] = numbers if numbers[-1] else numbers[:2]
    return floors


def size_value(value: object, where: str, base: Path) -> int:
    """Read a size such as "15 MB", as a number of bytes."""
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]*)\s*", str(value).lower())
    if not match or match[2] not in _SIZE_UNITS:
        raise usage_error(where, f"{value!r} is not a size", 'Write it like `"15 MB"` or `"100 MiB"`.')
    return round(float(match[1]) * _SIZE_UNITS[match[2]])


def strip_value(value: object, where: str, base: Path) -> str:
    """Read what to strip from binaries: "all" or "debug"."""
    if value not in ("all", "debug"):
        raise usage_error(where, f"{value!r} is not something to strip", "Give `all` or `debug`.")
    return str(value)


def boolean_value(value: object, where: str, base: Path) -> bool:
    """Read `true` or `false`."""
    if not isinstance(value, bool):
        raise usage_error(where, f"expected `true` or `false`, not {value!r}", "Write it without quotes.")
    return value


def count_value(value: object, where: str, base: Path) -> int:
    """Read a positive whole number."""
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise usage_error(where, f"{value!r} is not a positive whole number", "Give 1 or more.")
    return value


def architecture_table(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Return the entries of `table` whose keys are architectures, by each one's common name."""
    keys: dict[str, str] = {}
    for key in table:
        if key in ARCHITECTURES and (first := keys.setdefault(common_name(key), key)) != key:
            raise usage_error(where, f"'{first}' and '{key}' are the same architecture", "Keep one of them.")
    return {name: table[key] for name, key in keys.items()}


def table_value(value: object, where: str, known: Collection[str] | None = None) -> dict[str, Any]:
    """Read a table, and refuse any key that is not among `known`, if that is given."""
    if not isinstance(value, dict):
        hint = "Write it like `{ key = value }`, or under a `[heading]`."
        raise usage_error(where, f"expected a table, not {value!r}", hint)
    for key in value:
        if known is not None and key not in known:
            raise unknown_key(where, key, known)
    return value
